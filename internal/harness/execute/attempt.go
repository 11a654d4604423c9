package execute

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// podsStartAfter is how long a reconcile has to block before workloads roll out.
const podsStartAfter = 3 * time.Second

// An outcome is how one attempt ended.
type outcome struct {
	driver.Result
	schedule.Reconciled
	refused *trace.Failed // the last write that the API server rejected
	crashed bool
}

// reconcileOnce executes a Reconcile or Background step.
func (r *run) reconcileOnce(st schedule.Step) {
	if st.Fault.Kind == schedule.RaceSource {
		r.Cluster.CatchUp() // A lagging cache would hide the edit.
	}
	if st.Op == schedule.Background {
		r.runBackground(st)
		r.Record.EndLine("run the background job")
		return
	}
	tasks := r.driver.Tasks()
	if p := r.pending(); len(tasks) == 0 && (p.retry != nil || p.requeue || p.after > 0) {
		tasks = r.driver.Queued(time.Minute)
	}
	if len(tasks) == 0 && r.Clock.Real { // An event may not have been delivered yet.
		tasks = r.driver.Queued(grace)
	}
	if len(tasks) == 0 {
		return
	}
	// Prefer the owner that the step names, if a reconcile is queued for it.
	named := slices.IndexFunc(tasks, func(task driver.Task) bool { return r.ownerOf(task) == st.Owner })
	r.reconcile(tasks[max(0, named)], st)
	r.Record.EndLine("reconcile")
}

func (r *run) reconcile(task driver.Task, st schedule.Step) outcome {
	out := r.attempt(st, func(ctx context.Context) driver.Result {
		result, err := r.driver.Run(ctx, task)
		r.must(err)
		return result
	})
	out.Owner = r.ownerOf(task)
	var failure string
	if out.Err != nil && !out.crashed {
		failure = out.Err.Error()
	}
	r.Record.Add(trace.Reconciled{
		Err:       failure,
		Owner:     r.trace.Owners[out.Owner],
		Succeeded: !out.crashed && out.Err == nil && out.Panic == nil,
		Again:     out.crashed || out.Retries() || out.Requeues() || out.Err == nil && out.RequeueAfter > 0,
		Collided:  out.Retries() && isCollision(out.Err),
	})
	if !out.crashed {
		r.results[task] = out
	}
	return out
}

// isCollision reports whether err is what controller-runtime or the API server returns when
// a second owner claims an object.
func isCollision(err error) bool {
	var owned *controllerutil.AlreadyOwnedError
	cause, _ := apierrors.StatusCause(err, metav1.CauseTypeFieldValueInvalid)
	return errors.As(err, &owned) || apierrors.IsAlreadyExists(err) || cause.Field == "metadata.ownerReferences"
}

// ownerOf returns the index of the owner that a task names, or 0 if it names none.
func (r *run) ownerOf(task driver.Task) int {
	return max(0, slices.IndexFunc(r.trace.Owners, func(id state.ID) bool {
		return id.Namespace == task.Request.Namespace && id.Name == task.Request.Name
	}))
}

// runBackground runs one pass of the background task, if there is one.
func (r *run) runBackground(st schedule.Step) {
	if r.background == nil || r.stopped() {
		return
	}
	r.attempt(st, func(ctx context.Context) driver.Result {
		ctx, cancel := context.WithTimeout(logr.NewContext(ctx, r.Log), time.Minute)
		defer cancel()
		return driver.Call(func() (reconcile.Result, error) { return reconcile.Result{}, r.background(ctx) })
	})
}

// attempt runs the operator's code once, under the step's fault.
func (r *run) attempt(st schedule.Step, code func(context.Context) driver.Result) outcome {
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	var raced *corev1.Secret
	a := &cluster.Attempt{
		Fault: st.Fault, Cancel: cancel, Survey: r.recordCalls,
		TakeName: func(id state.ID, data map[string][]byte) { r.must(r.actors.TakeName(id, data)) },
		EditSource: func(id state.ID) {
			if i := slices.IndexFunc(st.Sources, func(s *corev1.Secret) bool { return cluster.SecretID(s) == id }); i >= 0 {
				if changed, err := r.actors.EditSource(st.Sources[i]); r.must(err) && changed {
					r.Record.Note("reads " + id.String() + ", which someone then CHANGES")
					raced = st.Sources[i]
				}
			}
		},
	}
	mark := r.Record.Mark()
	r.Cluster.Begin(a)
	stop := r.rollOutMeanwhile()
	out := outcome{Result: code(ctx)}
	stop()
	r.Cluster.End()
	r.observeOutside(true)

	out.Calls = a.Calls
	out.Made = a.Made
	out.crashed = a.Crashed
	out.WroteSecret = slices.ContainsFunc(trace.Since[trace.Write](r.Record, mark), func(w trace.Write) bool {
		return w.ByOperator && (w.Kind == "Secret" || w.Kind == "ConfigMap" || w.Kind == state.Outside)
	})
	for _, failed := range trace.Since[trace.Failed](r.Record, mark) {
		if failed.Reason != "" {
			out.refused = &failed
		}
	}
	r.Record.Count(func(s *trace.Stats) {
		s.Reconciles++
		s.Busiest = s.Busiest.Max(a.Calls)
	})
	if a.Torn && raced != nil {
		r.Record.Add(trace.TornRead{Step: r.step, Source: raced})
	}
	if out.Err != nil && r.Can.Has(schedule.SeeErrors) { // A binary's error comes from its log, which is already recorded.
		r.Record.Add(trace.Text{Medium: trace.Error, Text: out.Err.Error()})
	}
	switch {
	case a.Crashed:
		r.restart(nil)
	case out.Panic != nil:
		r.Record.Note("PANICS")
		r.Record.Add(*out.Panic)
	case out.Err != nil && !r.Can.Has(schedule.SeeErrors):
		r.Record.Note("reports an error")
	case out.Err != nil:
		r.Record.Note("returns an error")
	}
	return out
}

// rollOutMeanwhile rolls out workloads periodically until stop is called, so that a
// reconcile that waits for pods can finish.
func (r *run) rollOutMeanwhile() (stop func()) {
	if !r.Allows(schedule.RollOut) || !r.Can.Has(schedule.SeeReconciles) { // A binary's round ends when it starts to wait.
		return func() {}
	}
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		// Limit the ticks, or they would hide a reconcile that blocks forever.
		for range maxRounds {
			select {
			case <-quit:
				return
			case <-time.After(podsStartAfter):
				r.rollOut()
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}
