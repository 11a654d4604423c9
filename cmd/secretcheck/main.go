// Secretcheck looks for Secret bugs in an operator's binary, in any language and
// with no test code. It runs the binary on a simulated cluster, through edits,
// faults and restarts, and checks the rules of package secrettest.
//
//	secretcheck [flags] MANIFEST... -- COMMAND [ARG...]
//
// Each MANIFEST is a YAML file or a folder: the CRDs, sample resources, and whatever
// else exists beforehand. The exit code is 0 if it found nothing, 1 if it has
// findings, and 2 if it could not check. "secretcheck --help" lists the flags.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/secretkit/secretkit/internal/harness"
)

const (
	exitClean     = 0
	exitFindings  = 1
	exitUnchecked = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // A second signal ends it at once.
	// A closed pipe is then an error of the write, after which it can still clean up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parse(args)
	switch {
	case errors.Is(err, flag.ErrHelp):
		fmt.Fprint(stdout, usage())
		return exitClean
	case o.version:
		fmt.Fprintln(stdout, "secretcheck", version())
		return exitClean
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	out := newPrinter(stdout, stderr, o, stop)
	var result harness.Result
	if err == nil {
		result, err = check(ctx, o, out)
	} else {
		err = fmt.Errorf("%w\n\n%s\nFor the flags: secretcheck --help", err, synopsis)
	}
	summary := summarize(o, result, err)
	out.finish(summary)
	return summary.exitCode()
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
