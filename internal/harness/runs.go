package harness

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// mostKept bounds the memory of a long check, in facts.
const mostKept = 200_000

// runs makes the runs of schedules, and keeps them: many faulty schedules have
// the same calm form, and many edits the same fresh one.
type runs struct {
	subject *execute.Subject
	// With a pool, runs are made in the background, until ctx ends.
	pool   *pool
	ctx    context.Context
	urgent bool // they go before the others that wait

	kept  map[runsKey]*repeats
	facts int
	count int
	seen  activity
}

type runsKey struct {
	plan      string
	unsettled bool // the final state is that after the last step
}

type repeats struct {
	plan    schedule.Schedule // keeps its key valid
	made    []*run
	stagger stagger
}

// A run has been asked for, and has a trace once it has been waited for.
type run struct {
	last  trace.Phase
	wait  func() (*trace.Trace, error)
	trace *trace.Trace
}

// An activity is what any run has shown of the operator.
type activity struct {
	touchedSecret bool
	wroteSecret   bool              // or to the outside store
	read          map[state.ID]bool // false for a source that it never read
	noticeRuns    int
	managerWrote  bool   // in one of those
	lastErr       string // without faults, and masked
}

// traces returns n different runs of a schedule, up to the end of a phase at least.
func (r *runs) traces(plan schedule.Schedule, last trace.Phase, n int) ([]*trace.Trace, error) {
	if n > 1 && r.pool != nil && cap(r.pool.slots) == 1 { // Others get their turn in between.
		if _, err := r.traces(plan, last, n-1); err != nil {
			return nil, err
		}
	}
	traces := make([]*trace.Trace, n)
	for i, one := range r.start(plan, last, n) {
		if one.trace == nil {
			t, err := one.wait()
			if err != nil {
				return nil, err
			}
			if one.trace == nil { // Another goroutine may have waited for it too.
				one.trace = t
				r.count++
				r.facts += len(t.Entries)
				r.seen.add(plan, t)
			}
		}
		traces[i] = one.trace
	}
	return traces, nil
}

// start is traces without the wait.
func (r *runs) start(plan schedule.Schedule, last trace.Phase, n int) []*run {
	if r.kept == nil {
		r.kept = map[runsKey]*repeats{}
	}
	if r.facts > mostKept {
		r.facts = 0
		maps.DeleteFunc(r.kept, func(_ runsKey, all *repeats) bool {
			return r.pool == nil || !slices.ContainsFunc(all.made, func(one *run) bool { return one.trace == nil })
		})
	}
	key := runsKey{plan.Key(), last == trace.Steps}
	all := r.kept[key]
	if all == nil {
		all = &repeats{plan: plan}
		r.kept[key] = all
	}
	for i := range n {
		if i == len(all.made) {
			all.made = append(all.made, r.begin(all, last, i))
		} else if one := all.made[i]; one.last < last || one.trace == nil && r.pool == nil {
			all.made[i] = r.begin(all, last, i)
		}
	}
	return slices.Clone(all.made[:n])
}

func (r *runs) begin(all *repeats, last trace.Phase, variant int) *run {
	play := func() (*trace.Trace, error) { return r.subject.Run(all.plan, last, variant) }
	if r.pool == nil {
		return &run{last: last, wait: play}
	}
	var t *trace.Trace
	var err error
	wait := r.pool.start(r.urgent, func() {
		select {
		case <-time.After(all.stagger.next()):
		case <-r.ctx.Done():
		}
		if err = context.Cause(r.ctx); err == nil {
			t, err = play()
		}
	})
	return &run{last: last, wait: func() (*trace.Trace, error) {
		wait()
		return t, err
	}}
}

func (a *activity) add(plan schedule.Schedule, t *trace.Trace) {
	a.touchedSecret = a.touchedSecret || t.TouchedSecret
	if t.Ending.Err != "" {
		a.lastErr = t.Values().Scrub(t.Ending.Err)
	}
	if a.read == nil {
		a.read = map[state.ID]bool{}
	}
	for _, source := range plan.Sources {
		if id := state.IDOf(source); !a.read[id] {
			a.read[id] = false
		}
	}
	maps.Copy(a.read, t.Read)
	notice := plan.Has(schedule.Notice)
	if notice {
		a.noticeRuns++
	}
	for _, w := range trace.All[trace.Write](t) {
		a.managerWrote = a.managerWrote || w.ByOperator && notice
		a.wroteSecret = a.wroteSecret || w.ByOperator && (w.Kind == "Secret" || w.Kind == state.Outside)
	}
}

// unread returns the sources whose data no run has read.
func (a *activity) unread() []state.ID {
	return slices.DeleteFunc(slices.SortedFunc(maps.Keys(a.read), state.ID.Compare), func(id state.ID) bool { return a.read[id] })
}
