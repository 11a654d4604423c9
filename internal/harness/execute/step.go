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

func (r *run) executeStep(st schedule.Step) {
	if st.Op.ChangesWorld() {
		if !r.Can.Has(schedule.SeeReconciles) && r.unsettled {
			r.drain()
			r.Record.EndLine("reconcile until it pauses")
		}
		r.unsettled = false
		// Advance the clock so that a restart timestamp in whole seconds differs from the
		// last.
		r.Clock.Advance(time.Second)
		r.Record.Add(trace.Change{Op: st.Op})
	}
	r.taken = append(r.taken, st.Op)
	r.recordCalls = st.Op == schedule.Settle && !r.plan.Faulty()
	defer func() { r.recordCalls = false }()
	r.unsettled = st.Op == schedule.Reconcile || st.Op == schedule.Progress || r.unsettled && st.Op != schedule.Settle && st.Op != schedule.Stall
	switch st.Op {
	case schedule.Reconcile, schedule.Background:
		r.reconcileOnce(st)
	case schedule.Settle:
		_, made := r.settle(settling{})
		r.trace.Settles = append(r.trace.Settles, made)
		r.Record.EndLine("reconcile until settled")
	case schedule.Progress:
		if _, made := r.settle(settling{maxReconciles: st.Count}); len(made) > 1 {
			r.Record.EndLine(fmt.Sprintf("reconcile %d times", len(made)))
		} else {
			r.Record.EndLine("reconcile")
		}
	case schedule.Stall:
		r.settle(settling{stalled: true})
		r.Record.EndLine("reconcile until settled, while no workload rolls out")
	case schedule.Restart:
		r.restart(nil)
		r.Record.EndLine("restart the controller")
	case schedule.Lag:
		r.lag(st.Scope)
	case schedule.CatchUp:
		if r.Cluster.CatchUp() {
			r.Record.EndLine("the cache catches up")
		}
	case schedule.Collect:
		r.must(r.Cluster.Collect())
		r.Record.EndLine("collect garbage")
	case schedule.RollOut:
		if r.rollOut() {
			r.Record.EndLine("pods start")
		}
	case schedule.Wait, schedule.Age:
		if r.advance(st.Wait) {
			r.Record.Note("the controller restarts")
		}
		r.Record.EndLine(formatDuration(st.Wait) + " pass")
	case schedule.Expire:
		r.expire(st.Wait)
	case schedule.Restore:
		r.restore()
	case schedule.Premake:
		r.restart(func() { r.must(r.actors.Premake(st.Count)) })
	case schedule.Upgrade:
		r.restart(func() { r.driver = r.Driver(r.World, r.trace.Owners, false) })
		r.Record.EndLine("that was the previous release; upgrade to this one")
	case schedule.DelaySources:
		r.must(r.actors.DeleteSources())
		r.reconcileWhileMissing()
	case schedule.EmptySources:
		if restore, err := r.actors.Empty(st.Sources[0]); r.must(err) {
			r.reconcileWhileMissing()
			r.must(restore())
		}
	case schedule.TakeNames:
		r.must(r.actors.TakeName(cluster.SecretID(st.Sources[0]), st.Sources[0].Data))
		r.reconcileWhileMissing()
	case schedule.EditOutside:
		r.editOutside()
	case schedule.Notice, schedule.AddNamespaces:
		r.notice(st)
	default:
		r.must(r.act(st))
	}
}

func (r *run) lag(scope schedule.LagScope) {
	lagging := false
	if scope == schedule.LagBack {
		r.restart(func() { lagging = r.Cluster.Lag(scope) })
	} else {
		lagging = r.Cluster.Lag(scope)
	}
	if lagging {
		r.Record.EndLine([...]string{
			schedule.LagSecrets: "the cache stops seeing changes to Secrets",
			schedule.LagOthers:  "the cache stops seeing changes to all but Secrets",
			schedule.LagAll:     "the cache stops seeing changes",
			schedule.LagBack:    "restart the controller, whose cache comes from a server that is behind, and is from the time of the deletion",
		}[scope])
	}
}

// expire lets a credential's lifetime pass while the operator is down. In real time it makes the
// stored credentials older instead.
func (r *run) expire(span time.Duration) {
	fact := trace.Expired{Backdated: r.Clock.Real}
	if fact.Backdated {
		r.restart(func() { r.must(r.actors.Backdate(time.Now(), time.Now().Add(span))) })
		r.Record.EndLine("restart the controller")
	} else {
		if after := r.pending().after; (after == 0 || after > span) && r.Background == nil {
			var before, reads int
			r.Record.Count(func(s *trace.Stats) { before = s.Reads })
			queued := r.driver.Queued(min(span, resyncPeriod+15*time.Hour))
			r.Record.Count(func(s *trace.Stats) { reads = s.Reads })
			fact.Asleep = len(queued) == 0 && reads == before
		}
		r.restart(func() { r.Clock.Advance(span) })
		r.Record.EndLine(formatDuration(span) + " pass, and the controller restarts")
	}
	r.Record.Add(fact)
}

func (r *run) reconcileWhileMissing() {
	r.settle(settling{keepMissing: true})
	r.Record.EndLine("reconcile for a while")
}

// editOutside changes the outside store. That causes no event, so editOutside then waits
// for the operator's next poll.
func (r *run) editOutside() {
	r.must(driver.Try(func() error { r.EditOutside(); return nil }))
	r.Record.Add(trace.Edited{})
	r.observeOutside(false)
	if poll := r.pending().after; poll <= resyncPeriod && r.advance(poll) {
		r.Record.Note("the controller restarts")
	}
	r.Record.EndLine("someone changes the outside store")
}

// act executes a step that only needs package actor.
func (r *run) act(st schedule.Step) (err error) {
	switch st.Op {
	case schedule.Edit:
		return r.actors.Edit(st.Owner, st.Object)
	case schedule.Delete:
		var deleted bool
		deleted, err = r.actors.Delete(st.Owner)
		if r.plan.Has(schedule.Recreate) && r.plan.Has(schedule.Lag) {
			r.must(r.Cluster.Remember())
		}
		if deleted {
			r.Record.EndLine("delete " + r.trace.Owners[st.Owner].String())
		}
	case schedule.Recreate:
		if r.actors.Owner(st.Owner) == nil {
			r.ownerCreatedAt = r.Cluster.Changes()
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
		r.lost = deletion{at: r.Record.Mark(), poll: r.pending().after, failed: r.pending().err != nil}
		r.lost.secret, err = r.actors.DeleteOutput(st.Count)
	case schedule.EmptyOutput:
		return r.actors.EmptyOutput(st.Count)
	case schedule.LoseSources:
		return r.actors.LoseSources()
	case schedule.DeleteNamespace:
		return r.actors.DeleteNamespace(r.trace.Owners[0].Namespace)
	case schedule.AddTwin:
		return r.actors.AddTwin(st.Owner, r.plan.Owners[st.Owner], st.Sources)
	case schedule.Rename, schedule.Misname, schedule.LongName, schedule.Intrude, schedule.Punctuate:
		return r.actors.Recast(st.Owner, st.Object, st.Sources)
	case schedule.Track:
		return r.actors.Track()
	}
	return err
}

func (r *run) rollOut() bool {
	if !r.Allows(schedule.RollOut) {
		return false
	}
	changed, err := r.actors.RollOut(r.Clock.Now())
	return r.must(err) && changed
}

// liveOwners counts the owners that exist and are not being deleted.
func (r *run) liveOwners() (n int) {
	for i := range r.trace.Owners {
		if r.actors.Alive(i) {
			n++
		}
	}
	return n
}

func (r *run) restore() {
	if r.liveOwners() < len(r.trace.Owners) {
		return
	}
	var restored []state.ID
	conditions, failed := r.conditions(), r.pending().err != nil
	r.restart(func() {
		r.must(r.actors.UndoDisruptions())
		r.must(r.Cluster.Collect())
		var err error
		restored, err = r.actors.Restore()
		r.must(err)
		r.ownerCreatedAt = r.Cluster.Changes()
	})
	result, _ := r.settle(settling{})
	r.Record.EndLine("restore from a backup (new UIDs, no owner references, no status) and reconcile until settled")

	for _, id := range restored {
		r.restored[id] = trace.Restore{
			AfterEdit:  len(trace.Since[trace.Edited](r.Record, r.edits)) > 0,
			NewProblem: result.Err != "" && !failed || state.ConditionsChanged(conditions, r.conditions()),
		}
	}
}

// conditions returns the owners' current conditions.
func (r *run) conditions() map[state.Path]string {
	var owners state.State
	for _, id := range r.trace.Owners {
		if stored := r.Cluster.Get(id); stored != nil {
			owners = append(owners, stored.Flat)
		}
	}
	return state.Conditions(owners...)
}

func formatDuration(d time.Duration) string {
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
