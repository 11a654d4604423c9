package schedule

import (
	"cmp"
	"fmt"
	"slices"
)

// A Reconciled is one reconcile that was made while settling.
type Reconciled struct {
	Owner int
	Calls Calls
	// WroteSecret says whether it changed a Secret or the outside store.
	WroteSecret bool
}

// Lifecycle draws the changes that every owner goes through, with a Settle step
// before and after each. If edit has no object, it draws one.
func (g *Generator) Lifecycle(edit Step) Schedule {
	s := g.Inputs.First(g.Rand).With(Step{Op: Settle})
	if g.Allowed.EditSources {
		s = s.Then(g.change(s, EditSources)...).Then(Step{Op: Settle})
	}
	if g.Allowed.Edit {
		if edit.Object == nil {
			edit = Step{Op: Edit, Object: g.Inputs.Edit(g.Rand, s, 0)}
		}
		s = s.Then(edit, Step{Op: Settle})
	}
	return s.Then(g.change(s, Delete)...).Then(Step{Op: Settle})
}

// A Single is a schedule with one fault.
type Single struct {
	Schedule
	nearSecret bool // the fault is in a reconcile that writes a Secret
}

// SingleFaults returns, for each call that a run of life made, the schedules
// that end with a fault in that call. made has the reconciles of each Settle step.
func (g *Generator) SingleFaults(life Schedule, made [][]Reconciled) []Single {
	var out []Single
	add := func(nearSecret bool, steps ...[]Step) {
		out = append(out, Single{life.With(slices.Concat(steps...)...), nearSecret})
	}
	lag := func(scope LagScope) []Step { return []Step{{Op: Lag, Scope: scope}} }
	for i, reconciles := range made {
		// Settle and the changes alternate.
		upTo := life.Steps[:2*i]
		past, change := upTo[:max(0, len(upTo)-1)], upTo[max(0, len(upTo)-1):]
		var all []Step
		for j, r := range reconciles {
			plain := Step{Op: Reconcile, Owner: r.Owner}
			all = append(all, plain)
			before := upTo
			if j > 0 {
				before = slices.Concat(upTo, []Step{{Op: Progress, Count: j}})
			}
			for _, kind := range []FaultKind{FailRead, FailWrite, LoseReply, Crash, TakeName, RaceSource} {
				for n := range r.Calls.Of(kind) {
					st := plain
					st.Fault = Fault{kind, n + 1}
					switch {
					case kind == TakeName && g.Allowed.TakeName: // Settling would give the name back.
						add(true, before, []Step{st, plain})
					case kind == RaceSource && g.Allowed.EditSources:
						if st.Sources = life.Sources; i == 0 {
							st.Sources = life.Steps[1].Sources
						}
						add(r.WroteSecret, before, []Step{st})
					case kind != TakeName && kind != RaceSource:
						add(r.WroteSecret, before, []Step{st})
					}
				}
			}
		}
		if i == 0 {
			add(true, []Step{{Op: Settle}, {Op: Restart}})
		}
		if !g.Allowed.Lag {
			continue
		}
		add(true, past, lag(LagSecrets), change, all)
		add(true, past, lag(LagOthers), change, all)
		// The cache has yet to see the first Secrets when the owner changes or goes.
		for _, next := range life.Steps {
			if i == 0 && (next.Op == Edit || next.Op == Delete) {
				add(true, lag(LagSecrets), all, []Step{next}, all)
			}
		}
	}
	return out
}

// Spread orders the schedules so that a small budget covers each sort of them,
// where a sort is a fault and the changes before it. Within a sort, it reaches
// each call before it repeats one for another owner, those near Secrets first.
func (g *Generator) Spread(all []Single) []Schedule {
	g.Rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	far := func(s Single) int {
		if s.nearSecret {
			return 0
		}
		return 1
	}
	slices.SortStableFunc(all, func(a, b Single) int { return far(a) - far(b) })
	type ranked struct {
		Schedule
		repeat, rank int
	}
	sorts, shapes, keys := map[string]int{}, map[string]int{}, map[string]bool{}
	var order []ranked
	for _, s := range all {
		if keys[s.Key()] {
			continue
		}
		keys[s.Key()] = true
		var sort, shape string
		for _, st := range s.Steps {
			shape += fmt.Sprint(st.Op, st.Fault, st.Scope, st.Count, ";")
			if st.Op != Reconcile && st.Op != Progress || st.Fault.Kind != NoFault {
				sort += fmt.Sprint(st.Op, st.Fault.Kind, st.Scope, ";")
			}
		}
		order = append(order, ranked{s.Schedule, shapes[shape], sorts[sort]})
		if shapes[shape]++; shapes[shape] == 1 {
			sorts[sort]++
		}
	}
	slices.SortStableFunc(order, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.repeat, b.repeat), cmp.Compare(a.rank, b.rank))
	})
	out := make([]Schedule, len(order))
	for i, r := range order {
		out[i] = r.Schedule
	}
	return out
}
