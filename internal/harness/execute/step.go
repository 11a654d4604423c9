package execute

import (
	"fmt"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func (r *run) take(st schedule.Step) {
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
	case schedule.Wait:
		if r.pass(st.Wait) {
			r.Record.Note("the controller restarts")
		}
		r.Record.Tell(span(st.Wait) + " pass")
	case schedule.Restore:
		r.restore()
	case schedule.Notice:
		r.notice(st)
	default:
		r.must(r.act(st))
	}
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

	// The restore itself orphans a Secret that the operator has no more use for.
	notReady := slices.ContainsFunc(r.trace.Owners, func(id state.ID) bool {
		owner := r.Cluster.Get(id)
		return owner != nil && owner.Flat.Fields["status.conditions[Ready].status"] == "False"
	})
	for _, id := range restored {
		if len(trace.Since[trace.Edited](r.Record, r.edits)) > 0 {
			r.excused[id] = "restored after an edit"
		} else if rest.Err != "" || rest.Verdict != trace.Settled || notReady {
			r.excused[id] = "restored for an owner that is not ready"
		}
	}
}

// noticeWithin is shorter than the period of a controller that polls. In real
// time the machine may be busy, so a manager gets realNoticeWithin.
const noticeWithin, realNoticeWithin = 5 * time.Second, 15 * time.Second

// notice edits a source under a manager. A new manager reconciles everything, so
// whatever it still has to change, the old one has missed.
func (r *run) notice(st schedule.Step) {
	restarted := func() state.State {
		r.restart(nil)
		r.settle(settling{})
		return r.snapshot()
	}
	if r.step == 0 || r.plan.Steps[r.step-1].Op != schedule.Notice {
		r.settle(settling{})
		restarted()
		r.Record.Tell("start a manager, and let it settle")
	}
	changed, err := r.actors.EditSources(st.Sources)
	if !r.must(err) || !changed {
		return
	}
	edit := trace.SourceEdit{Source: cluster.SecretID(st.Sources[0])}
	patience := noticeWithin
	if r.Clock.Real {
		patience = realNoticeWithin
	}
	if edit.Reconciled = len(r.driver.Queued(patience)) > 0; edit.Reconciled {
		r.settle(settling{})
		r.Record.Tell("reconcile until settled")
	} else {
		r.Record.Tell("seconds pass, and the manager runs no reconcile")
	}
	edit.Before = r.snapshot()
	before := r.Cluster.Changes()
	edit.Restarted = restarted()
	if edit.RestartedAgain = edit.Restarted; r.Cluster.Changes() != before {
		edit.RestartedAgain = restarted()
	}
	r.Record.Add(edit)
	r.Record.Tell("restart the manager")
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
