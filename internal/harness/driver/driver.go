// Package driver starts, steps and stops the code under test. That is either a
// reconciler that is called directly, or a whole operator under a real
// controller-runtime manager.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Abilities is what the drivers of this package can do. They run in the operator's process.
const Abilities = schedule.MoveClock | schedule.SeeReconciles | schedule.SeeErrors

// A Driver runs the operator one reconcile at a time. It is not safe for concurrent
// use.
type Driver interface {
	// Start starts a new instance of the operator, with no state from earlier ones,
	// and returns what that instance was given.
	Start() (Env, error)
	// Stop stops the running instance, if there is one.
	Stop() error
	// Tasks returns the reconciles that could run now.
	Tasks() []Task
	// Queued returns the reconciles that the operator itself has enqueued. It waits
	// up to maxWait for the first one.
	Queued(maxWait time.Duration) []Task
	// Run runs one task. Cancelling ctx cancels the reconcile's context.
	Run(ctx context.Context, task Task) (Result, error)
	// Pass advances time without reconciling. If the operator has to be stopped for
	// that span, it does nothing and returns false.
	Pass(time.Duration) bool
}

// A Task is one reconcile.
type Task struct {
	Controller int // its index, in the order in which controllers were added
	Request    reconcile.Request
}

// Compare orders tasks by controller and request.
func (t Task) Compare(other Task) int {
	return cmp.Or(cmp.Compare(t.Controller, other.Controller), cmp.Compare(t.Request.String(), other.Request.String()))
}

// A Result is the outcome of a reconcile.
type Result struct {
	reconcile.Result
	Err   error
	Panic *trace.Panic
}

// Retries reports whether a manager would run the reconcile again, after a backoff.
func (r Result) Retries() bool {
	return r.Panic != nil || r.Err != nil && !errors.Is(r.Err, reconcile.TerminalError(nil))
}

// Requeues reports whether the reconciler asked to be called again soon.
func (r Result) Requeues() bool {
	return r.Err == nil && r.RequeueAfter == 0 && r.Requeue //nolint:staticcheck // Reconcilers still set the deprecated field.
}

// Call runs the operator's code, and returns any panic in the Result.
func Call(code func() (reconcile.Result, error)) (out Result) {
	defer func() {
		if p := recover(); p != nil {
			out = Result{Panic: &trace.Panic{Value: fmt.Sprint(p), Stack: panicStack()}}
		}
	}()
	out.Result, out.Err = code()
	return out
}

// Try runs a function of the Subject, and returns any panic as an error.
func Try(code func() error) error {
	out := Call(func() (reconcile.Result, error) { return reconcile.Result{}, code() })
	if out.Panic != nil {
		return fmt.Errorf("panic: %s\n%s", out.Panic.Value, out.Panic.Stack)
	}
	return out.Err
}

// panicStack returns the frames between a panic and the harness. It leaves out
// their arguments, which may be secret.
func panicStack() []trace.Frame {
	callers := make([]uintptr, 48)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	var stack []trace.Frame
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		if strings.Contains(frame.Function, "/internal/harness/") && len(stack) > 0 {
			break
		}
		if frame.Function == "runtime.gopanic" { // The frames so far recovered a panic and raised it again.
			stack = nil
		}
		if !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			stack = append(stack, trace.Frame{Function: frame.Function, File: frame.File, Line: frame.Line})
		}
	}
	return stack
}
