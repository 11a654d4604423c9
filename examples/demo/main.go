// Demo runs an example operator on a real API server or the simulated cluster, and
// prints what the API shows. It fails if something that it expects does not happen.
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

// demos has the steps for each example, by the name of its folder.
var demos = map[string]func(*demo){
	"settings": settingsSteps,
	"bundle":   bundleSteps,
	"apply":    applySteps,
	"shadow":   shadowSteps,
	"pki":      pkiSteps,
	"push":     pushSteps,
	"database": databaseSteps,
}

func main() {
	binDir := flag.String("bin", "", "Folder that holds the built operators.")
	examples := flag.String("examples", ".", "Folder that holds the examples.")
	simulated := flag.Bool("simulated", false, "Use the simulated cluster in place of etcd and kube-apiserver.")
	brief := flag.Bool("brief", false, "Cut the database demo down to a few rotations, with no comparison.")
	flag.Parse()
	steps, known := demos[flag.Arg(0)]
	if !known || flag.NArg() != 1 || *binDir == "" {
		fmt.Fprintf(os.Stderr, "usage: demo -bin DIR [-simulated] [-examples DIR] [-brief] NAME, where NAME is one of %v\n", slices.Sorted(maps.Keys(demos)))
		os.Exit(2)
	}
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	// No signal may end the demo before it has cleaned up, not even a closed pipe.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	err := (&demo{ctx: ctx, name: flag.Arg(0), binDir: *binDir, examples: *examples, simulated: *simulated, brief: *brief}).run(steps)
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
	cluster := "a real API server"
	if *simulated {
		cluster = "the simulated cluster"
	}
	fmt.Printf("Every step passed, on %s.\n", cluster)
}
