package harness

import (
	"maps"
	"slices"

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
	kept    map[runsKey]*repeats
	facts   int
	count   int
	seen    activity
}

type runsKey struct {
	plan      string
	unsettled bool // the final state is that after the last step
}

type repeats struct {
	plan   schedule.Schedule // keeps its key valid
	traces []*trace.Trace
	last   []trace.Phase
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
	if r.kept == nil || r.facts > mostKept {
		r.kept, r.facts = map[runsKey]*repeats{}, 0
	}
	key := runsKey{plan.Key(), last == trace.Steps}
	made := r.kept[key]
	if made == nil {
		made = &repeats{plan: plan}
		r.kept[key] = made
	}
	for len(made.traces) < n {
		made.traces, made.last = append(made.traces, nil), append(made.last, trace.Setup)
	}
	for i := range n {
		if made.last[i] >= last {
			continue
		}
		t, err := r.subject.Run(plan, last, i)
		if err != nil {
			return nil, err
		}
		made.traces[i], made.last[i] = t, last
		r.count++
		r.facts += len(t.Entries)
		r.seen.add(plan, t)
	}
	return made.traces[:n], nil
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
