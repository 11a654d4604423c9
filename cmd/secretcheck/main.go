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
	"syscall"
)

const (
	exitClean     = 0
	exitFindings  = 1
	exitUnchecked = 2
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // A second signal ends it at once.
	os.Exit(run(ctx, os.Args[1:], os.Stdout, os.Stderr))
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	o, err := parse(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Fprint(stdout, usage())
		return exitClean
	}
	if err != nil {
		fmt.Fprintf(stderr, "secretcheck: %v\n\n%s\nRun secretcheck --help for the flags.\n", err, synopsis)
		return exitUnchecked
	}
	out := newPrinter(stdout, stderr, o.json)
	result, err := check(ctx, o, out)
	summary := summarize(o, result, err)
	out.finish(summary)
	return summary.exitCode()
}
