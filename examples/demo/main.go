// Demo runs an example operator on a real etcd and kube-apiserver, and narrates
// what the API shows. It fails if something that it expects does not happen.
// Run it through "make demo", which builds and installs what it needs.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// stories has one story for each example, by the name of its folder.
var stories = map[string]func(*stage){
	"settings": settingsStory,
	"bundle":   bundleStory,
	"apply":    applyStory,
	"shadow":   shadowStory,
	"pki":      pkiStory,
	"push":     pushStory,
	"database": databaseStory,
}

func main() {
	programs := flag.String("programs", "", "Folder that holds the built operators.")
	examples := flag.String("examples", ".", "Folder that holds the examples.")
	flag.Parse()
	story, known := stories[flag.Arg(0)]
	if !known || flag.NArg() != 1 || *programs == "" {
		fmt.Fprintf(os.Stderr, "usage: demo -programs DIR [-examples DIR] NAME, where NAME is one of %v\n", slices.Sorted(maps.Keys(stories)))
		os.Exit(2)
	}
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	// No signal may end the demo before it has cleaned up, not even a closed pipe.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := (&stage{ctx: ctx, name: flag.Arg(0), programs: *programs, examples: *examples}).play(story)
	interrupted := ctx.Err() != nil
	stop()

	switch {
	case interrupted:
		fmt.Fprintln(os.Stderr, "Interrupted.")
		os.Exit(130)
	case err != nil:
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
	fmt.Println("Everything above happened as told.")
}
