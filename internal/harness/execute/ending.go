package execute

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// finish stops the faults and lets the operator settle. It also runs the background task
// twice, an hour apart, in case the task waits for objects to reach a minimum age.
func (r *run) finish() {
	r.trace.Ending, _ = r.settle(settling{})
	if r.Background != nil && r.trace.Ending.Verdict == trace.Settled {
		r.runBackground(schedule.Step{})
		r.advance(61 * time.Minute)
		r.runBackground(schedule.Step{})
		r.trace.Ending, _ = r.settle(settling{})
	}
	r.Record.EndLine("faults stop, and it reconciles until settled")
	if r.RestartAtEnd && r.trace.Ending.Verdict == trace.Settled {
		r.restart(nil)
		r.trace.Ending, _ = r.settle(settling{})
		r.Record.EndLine("restart the controller, and reconcile until settled")
	}
	if r.lost.secret != nil {
		r.awaitRepair()
	}
	r.takeFinal()
}

// resyncPeriod is how often a manager reconciles every object, unless a predicate drops the
// event.
const resyncPeriod = 10 * time.Hour

// A deletion describes a DeleteOutput step.
type deletion struct {
	secret *cluster.Stored // nil if no Secret was deleted
	at     trace.Mark
	poll   time.Duration // the operator's shortest RequeueAfter before the step
	failed bool          // the operator had an error before the step
}

// awaitRepair gives the operator a day to recreate a deleted Secret. In simulated time it
// does not restart the operator, because a restart would hide stale state in its memory.
func (r *run) awaitRepair() {
	loss := trace.Loss{ID: r.lost.secret.Flat.ID}
	if ref := metav1.GetControllerOf(r.lost.secret.Object); ref != nil {
		loss.Controlled = slices.ContainsFunc(r.trace.Owners, func(id state.ID) bool { return id.Name == ref.Name })
	}
	back := func() bool {
		return r.Cluster.Get(loss.ID) != nil || slices.ContainsFunc(trace.Since[trace.Write](r.Record, r.lost.at), func(w trace.Write) bool {
			return w.ByOperator && w.Created && w.Kind == "Secret"
		})
	}
	poll := r.pending().after
	loss.Awaited = poll > 0 && (r.lost.poll == 0 || poll <= r.lost.poll/2)
	polls := poll > 0 && poll <= resyncPeriod
	waits := []time.Duration{min(poll, resyncPeriod), 25 * time.Hour}
	if !r.Can.Has(schedule.MoveClock) {
		waits = r.backoff()
	}
	for _, wait := range waits {
		troubled := r.trace.Ending.Verdict != trace.Settled || r.trace.Ending.Err != ""
		if back() || wait == 0 || troubled && !r.lost.failed || r.stopped() {
			continue
		}
		r.Clock.Advance(wait)
		if r.Clock.Real { // Advancing the clock does not fire a real manager's timers.
			r.restart(nil)
		}
		r.runBackground(schedule.Step{})
		swept := back()
		r.trace.Ending, _ = r.settle(settling{})
		if !r.Can.Has(schedule.MoveClock) { // The binary might have polled soon, so this does not count as a resync.
			r.Record.EndLine("restart the controller, and reconcile until settled")
			continue
		}
		loss.Resynced = !polls && !swept
		r.Record.EndLine(formatDuration(wait) + " pass")
	}
	loss.Back = back()
	r.Record.Add(loss)
}

// idle restarts a settled operator a few times. A single change may be a renewal that has
// just become due, so after one change idle keeps going to look for a second.
func (r *run) idle() {
	if verdict := r.trace.Ending.Verdict; verdict != trace.Settled && verdict != trace.Failing || !r.plan.NeedsIdlePhase(r.Can) {
		return
	}
	for round, disruptiveRounds := 0, 0; (round < 2 || disruptiveRounds == 1 && round < 8) && !r.stopped(); round++ {
		mark := r.Record.Mark()
		r.restart(func() { r.Clock.Advance(2 * time.Second) })
		if !r.Can.Has(schedule.SeeReconciles) {
			r.drain()
			r.Record.EndLine("restart and reconcile")
		} else {
			r.reconcileEach()
			r.Record.EndLine("two seconds later, restart and reconcile")
		}
		if slices.ContainsFunc(trace.Since[trace.Write](r.Record, mark), func(w trace.Write) bool { return len(w.Disruptive()) > 0 }) {
			disruptiveRounds++
		}
	}
}

// reconcileEach reconciles until every task has run at least once.
func (r *run) reconcileEach() {
	done := map[driver.Task]bool{}
	for fresh := true; fresh && !r.stopped(); {
		tasks := r.driver.Tasks()
		fresh = slices.ContainsFunc(tasks, func(task driver.Task) bool { return !done[task] })
		if fresh {
			for _, task := range tasks {
				r.reconcile(task, schedule.Step{})
				done[task] = true
			}
		}
	}
}

// deleteOwners deletes the owners and waits for the operator, the garbage collector and the
// background task to clean up. It records the Secrets that remain.
func (r *run) deleteOwners() {
	result := r.trace.Ending
	if result.Verdict == trace.Panicking || result.Verdict == trace.Blocking {
		return
	}
	for i, id := range slices.Backward(r.trace.Owners) {
		if deleted, err := r.actors.Delete(i); r.must(err) && deleted {
			result, _ = r.settle(settling{})
			r.Record.EndLine("delete " + id.String() + ", and reconcile until settled")
		}
	}
	unexcused := func(l trace.Leftover) bool { return !l.Retained && l.Restore == trace.Restore{} }
	waited := false
	for _, wait := range r.backoff() {
		if r.stopped() || result.Verdict != trace.Settled || !slices.ContainsFunc(r.leftovers(), unexcused) {
			break
		}
		r.advance(wait)
		r.runBackground(schedule.Step{})
		result, _ = r.settle(settling{})
		waited = true
	}
	if result.Verdict == trace.Settled {
		for _, leftover := range r.leftovers() {
			r.Record.Add(leftover)
		}
	}
	if waited && !r.Can.Has(schedule.MoveClock) {
		r.Record.EndLine("restart the controller, and reconcile until settled")
	} else if waited {
		r.Record.EndLine("days pass")
	}
}

func (r *run) leftovers() (all []trace.Leftover) {
	for _, stored := range r.Cluster.All() {
		if stored.Flat.Kind != "Secret" || !stored.Made || r.Cluster.Claimed(stored.Flat.ID) || r.hasOtherOwner(stored) {
			continue
		}
		all = append(all, trace.Leftover{ID: stored.Flat.ID, Retained: r.retains(stored), Restore: r.restored[stored.Flat.ID]})
	}
	return all
}

// hasOtherOwner reports whether an object belongs to a resource of the owners' kind that
// existed beforehand. The operator reconciles such resources too.
func (r *run) hasOtherOwner(stored *cluster.Stored) bool {
	return slices.ContainsFunc(stored.Object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		id := r.trace.Owners[0]
		id.Name = ref.Name
		other := r.Cluster.Get(id)
		return other != nil && other.Object.GetUID() == ref.UID && !slices.Contains(r.trace.Owners, id)
	})
}
