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

// finish stops the faults, and lets the operator settle. The background job gets
// to act too, with time for a minimum age.
func (r *run) finish() {
	r.trace.Ending, _ = r.settle(settling{})
	if r.Background != nil && r.trace.Ending.Verdict == trace.Settled {
		r.sweep(schedule.Step{})
		r.pass(61 * time.Minute)
		r.sweep(schedule.Step{})
		r.trace.Ending, _ = r.settle(settling{})
	}
	r.Record.Tell("faults stop, and it reconciles until settled")
	if r.RestartAtEnd && r.trace.Ending.Verdict == trace.Settled {
		r.restart(nil)
		r.trace.Ending, _ = r.settle(settling{})
		r.Record.Tell("restart the controller, and reconcile until settled")
	}
	if r.lost != nil {
		r.awaitRepair()
	}
	r.takeFinal()
}

// A manager reconciles every object after resyncPeriod, unless a predicate drops the event.
const resyncPeriod = 10 * time.Hour

// awaitRepair gives the operator a day to make a deleted Secret again. It is not
// restarted, since that would make up for what it wrongly keeps in memory.
func (r *run) awaitRepair() {
	loss := trace.Loss{ID: r.lost.Flat.ID}
	if ref := metav1.GetControllerOf(r.lost.Object); ref != nil {
		loss.Controlled = slices.ContainsFunc(r.trace.Owners, func(id state.ID) bool { return id.Name == ref.Name })
	}
	back := func() bool {
		return r.Cluster.Get(loss.ID) != nil || slices.ContainsFunc(trace.Since[trace.Write](r.Record, r.lostAt), func(w trace.Write) bool {
			return w.ByOperator && w.Created && w.Kind == "Secret"
		})
	}
	poll := r.pending().after
	polls := poll > 0 && poll <= resyncPeriod
	waits := []time.Duration{min(poll, resyncPeriod), 25 * time.Hour}
	if r.Process {
		waits = r.backoff()
	}
	for _, wait := range waits {
		if back() || wait == 0 || r.trace.Ending.Verdict != trace.Settled || r.trace.Ending.Err != "" || r.stopped() {
			continue
		}
		if r.Clock.Advance(wait); r.Clock.Real { // A real manager's timers do not follow.
			r.restart(nil)
		}
		r.sweep(schedule.Step{})
		swept := back()
		r.trace.Ending, _ = r.settle(settling{})
		if r.Process { // It might have polled before long.
			r.Record.Tell("restart the controller, and reconcile until settled")
			continue
		}
		loss.Resynced = !polls && !swept
		r.Record.Tell(span(wait) + " pass")
	}
	loss.Back = back()
	r.Record.Add(loss)
}

// idle restarts a settled operator a few times. One change may be a renewal that
// has just come due, so after one it looks for a second.
func (r *run) idle() {
	if verdict := r.trace.Ending.Verdict; verdict != trace.Settled && verdict != trace.Failing || r.Process && !r.plan.WorthIdling() {
		return
	}
	for round, loud := 0, 0; (round < 2 || loud == 1 && round < 8) && !r.stopped(); round++ {
		mark := r.Record.Mark()
		r.restart(func() { r.Clock.Advance(2 * time.Second) })
		if r.Process {
			r.drain()
			r.Record.Tell("restart and reconcile")
		} else {
			r.reconcileEach()
			r.Record.Tell("two seconds later, restart and reconcile")
		}
		if slices.ContainsFunc(trace.Since[trace.Write](r.Record, mark), func(w trace.Write) bool { return len(w.Loud()) > 0 }) {
			loud++
		}
	}
}

// reconcileEach goes on for as long as there is a task that has not run.
func (r *run) reconcileEach() {
	done := map[driver.Task]bool{}
	for fresh := true; fresh && !r.stopped(); {
		tasks := r.driver.Tasks()
		if fresh = slices.ContainsFunc(tasks, func(task driver.Task) bool { return !done[task] }); fresh {
			for _, task := range tasks {
				r.reconcile(task, schedule.Step{})
				done[task] = true
			}
		}
	}
}

// deleteOwners gives the operator, the garbage collector and the background job
// all the time that they want, and records the Secrets that are left.
func (r *run) deleteOwners() {
	rest := r.trace.Ending
	if rest.Verdict == trace.Panicking || rest.Verdict == trace.Blocking {
		return
	}
	for i, id := range slices.Backward(r.trace.Owners) {
		if deleted, err := r.actors.Delete(i); r.must(err) && deleted {
			rest, _ = r.settle(settling{})
			r.Record.Tell("delete " + id.String() + ", and reconcile until settled")
		}
	}
	unexcused := func(l trace.Leftover) bool { return l.Excused == "" }
	waited := false
	for _, wait := range r.backoff() {
		if r.stopped() || rest.Verdict != trace.Settled || !slices.ContainsFunc(r.leftovers(), unexcused) {
			break
		}
		r.pass(wait)
		r.sweep(schedule.Step{})
		rest, _ = r.settle(settling{})
		waited = true
	}
	if rest.Verdict == trace.Settled {
		for _, leftover := range r.leftovers() {
			r.Record.Add(leftover)
		}
	}
	if waited && r.Process {
		r.Record.Tell("restart the controller, and reconcile until settled")
	} else if waited {
		r.Record.Tell("days pass")
	}
}

func (r *run) leftovers() (all []trace.Leftover) {
	for _, stored := range r.Cluster.All() {
		if stored.Flat.Kind != "Secret" || !stored.Made || r.Cluster.Claimed(stored.Flat.ID) || r.isAnothers(stored) {
			continue
		}
		leftover := trace.Leftover{ID: stored.Flat.ID, Excused: r.excused[stored.Flat.ID]}
		if r.retains(stored) {
			leftover.Excused = "picked by Subject.Retained"
		}
		all = append(all, leftover)
	}
	return all
}

// isAnothers reports whether an object belongs to a resource that was there beforehand,
// and that the operator reconciles too.
func (r *run) isAnothers(stored *cluster.Stored) bool {
	return slices.ContainsFunc(stored.Object.GetOwnerReferences(), func(ref metav1.OwnerReference) bool {
		id := r.trace.Owners[0]
		id.Name = ref.Name
		other := r.Cluster.Get(id)
		return other != nil && other.Object.GetUID() == ref.UID && !slices.Contains(r.trace.Owners, id)
	})
}
