package execute

import (
	"time"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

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
	patience := r.patience()
	changed, err := r.actors.EditSources(st.Sources)
	if !r.must(err) || !changed {
		return
	}
	edit := trace.SourceEdit{Source: cluster.SecretID(st.Sources[0])}
	if edit.Reconciled = len(r.driver.Queued(patience)) > 0; edit.Reconciled {
		r.settle(settling{})
		r.Record.Tell("reconcile until settled")
	} else {
		r.Record.Tell("no watch starts a reconcile")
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

// patience returns how long a reconcile may take to follow an edit. One that a timer
// starts must not count, so the timers first run out, and the wait ends before the next.
func (r *run) patience() time.Duration {
	if r.Clock.Real {
		return realNoticeWithin
	}
	for range pollingRounds {
		for _, task := range r.driver.Queued(noticeWithin) {
			r.reconcile(task, schedule.Step{})
		}
		switch p := r.pending(); {
		case len(r.driver.Queued(0)) > 0:
		case p.retry != nil || p.requeue:
			return 0
		case p.after > 0:
			return min(noticeWithin, p.after/2)
		default:
			return noticeWithin
		}
	}
	return noticeWithin
}
