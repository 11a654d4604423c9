package execute

import (
	"fmt"
	"time"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func (r *run) take(st schedule.Step) {
	if st.Op.ChangesWorld() {
		if r.Process && r.midway {
			r.drain()
			r.Record.Tell("reconcile until it pauses")
		}
		r.midway = false
		// A restart time in whole seconds has to differ from the last.
		r.Clock.Advance(time.Second)
		r.Record.Add(trace.Change{Op: st.Op})
	}
	r.taken, r.surveying = append(r.taken, st.Op), st.Op == schedule.Settle && !r.plan.Faulty()
	defer func() { r.surveying = false }()
	r.midway = st.Op == schedule.Reconcile || st.Op == schedule.Progress || r.midway && st.Op != schedule.Settle && st.Op != schedule.Stall
	switch st.Op {
	case schedule.Reconcile, schedule.Background:
		r.reconcileOnce(st)
	case schedule.Settle:
		_, made := r.settle(settling{})
		r.trace.Settles = append(r.trace.Settles, made)
		r.Record.Tell("reconcile until settled")
	case schedule.Progress:
		if _, made := r.settle(settling{most: st.Count}); len(made) > 1 {
			r.Record.Tell(fmt.Sprintf("reconcile %d times", len(made)))
		} else {
			r.Record.Tell("reconcile")
		}
	case schedule.Stall:
		r.settle(settling{stalled: true})
		r.Record.Tell("reconcile until settled, while no workload rolls out")
	case schedule.Restart:
		r.restart(nil)
		r.Record.Tell("restart the controller")
	case schedule.Lag:
		if r.Cluster.Lag(st.Scope) {
			scope := [...]string{schedule.LagSecrets: " to Secrets", schedule.LagOthers: " to all but Secrets", schedule.LagAll: ""}
			r.Record.Tell("the cache stops seeing changes" + scope[st.Scope])
		}
	case schedule.CatchUp:
		if r.Cluster.CatchUp() {
			r.Record.Tell("the cache catches up")
		}
	case schedule.Collect:
		r.must(r.Cluster.Collect())
		r.Record.Tell("collect garbage")
	case schedule.RollOut:
		if r.rollOut() {
			r.Record.Tell("pods start")
		}
	case schedule.Wait, schedule.Age:
		if r.pass(st.Wait) {
			r.Record.Note("the controller restarts")
		}
		r.Record.Tell(span(st.Wait) + " pass")
	case schedule.Restore:
		r.restore()
	case schedule.DelaySources:
		r.must(r.actors.DeleteSources())
		r.reconcileDeprived()
	case schedule.EmptySources:
		if restore, err := r.actors.Empty(st.Sources[0]); r.must(err) {
			r.reconcileDeprived()
			r.must(restore())
		}
	case schedule.TakeNames:
		r.must(r.actors.TakeName(cluster.SecretID(st.Sources[0]), st.Sources[0].Data))
		r.reconcileDeprived()
	case schedule.EditOutside:
		r.editOutside()
	case schedule.Notice:
		r.notice(st)
	default:
		r.must(r.act(st))
	}
}

func (r *run) reconcileDeprived() {
	r.settle(settling{deprived: true})
	r.Record.Tell("reconcile for a while")
}

// editOutside causes no event, so it then waits for the operator's next poll.
func (r *run) editOutside() {
	r.must(driver.Try(func() error { r.EditOutside(); return nil }))
	r.Record.Add(trace.Edited{})
	r.observeOutside(false)
	if poll := r.pending().after; poll <= resyncPeriod && r.pass(poll) {
		r.Record.Note("the controller restarts")
	}
	r.Record.Tell("someone changes the outside store")
}

// act takes a step that needs only an actor.
func (r *run) act(st schedule.Step) (err error) {
	switch st.Op {
	case schedule.Edit:
		return r.actors.Edit(st.Owner, st.Object)
	case schedule.Delete:
		var deleted bool
		if deleted, err = r.actors.Delete(st.Owner); deleted {
			r.Record.Tell("delete " + r.trace.Owners[st.Owner].String())
		}
	case schedule.Recreate:
		if r.actors.Owner(st.Owner) == nil {
			r.lifeBegan = r.Cluster.Changes()
		}
		return r.actors.Create(st.Owner, st.Object)
	case schedule.DropFinalizers:
		return r.actors.DropFinalizers(st.Owner)
	case schedule.AddKeys:
		return r.actors.AddKeys()
	case schedule.EditSources:
		_, err = r.actors.EditSources(st.Sources)
	case schedule.DeleteSources:
		return r.actors.DeleteSources()
	case schedule.Touch:
		return r.actors.Touch()
	case schedule.AddEntries:
		return r.actors.AddEntries()
	case schedule.DeleteOutput:
		r.lostAt = r.Record.Mark()
		r.lost, err = r.actors.DeleteOutput(st.Count)
	case schedule.LoseSources:
		return r.actors.LoseSources()
	case schedule.DeleteNamespace:
		return r.actors.DeleteNamespace(r.trace.Owners[0].Namespace)
	case schedule.AddTwin:
		return r.actors.AddTwin(st.Owner, r.plan.Owners[st.Owner])
	}
	return err
}

func (r *run) rollOut() bool {
	if !r.RollOut {
		return false
	}
	changed, err := r.actors.RollOut(r.Clock.Now())
	return r.must(err) && changed
}

// living counts the owners that are alive.
func (r *run) living() (n int) {
	for i := range r.trace.Owners {
		if r.actors.Alive(i) {
			n++
		}
	}
	return n
}

func (r *run) restore() {
	if r.living() < len(r.trace.Owners) {
		return
	}
	var restored []state.ID
	conditions, failed := r.conditions(), r.pending().err != nil
	r.restart(func() {
		r.must(r.actors.Relent())
		r.must(r.Cluster.Collect())
		var err error
		restored, err = r.actors.Restore()
		r.must(err)
		r.lifeBegan = r.Cluster.Changes()
	})
	rest, _ := r.settle(settling{})
	r.Record.Tell("restore from a backup (new UIDs, no owner references, no status) and reconcile until settled")

	// The restore itself orphans a Secret that the operator has no more use for, or refuses.
	refuses := rest.Err != "" && !failed || state.ReportsAnew(conditions, r.conditions())
	for _, id := range restored {
		if len(trace.Since[trace.Edited](r.Record, r.edits)) > 0 {
			r.excused[id] = "restored after an edit"
		} else if refuses {
			r.excused[id] = "restored for an owner that then reports a problem"
		}
	}
}

// conditions returns those of the owners, as they are now.
func (r *run) conditions() map[state.Path]string {
	var owners state.State
	for _, id := range r.trace.Owners {
		if stored := r.Cluster.Get(id); stored != nil {
			owners = append(owners, stored.Flat)
		}
	}
	return state.Conditions(owners...)
}

func span(d time.Duration) string {
	switch {
	case d > 48*time.Hour:
		return fmt.Sprintf("%d days", d/(24*time.Hour))
	case d > 2*time.Hour:
		return fmt.Sprintf("%d hours", d/time.Hour)
	case d > 2*time.Minute:
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return fmt.Sprintf("%d seconds", d/time.Second)
}
