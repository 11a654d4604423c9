package schedule

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// A Single is a schedule with one fault.
type Single struct {
	Schedule
	// Far says how unlikely the fault is to harm a Secret, from 0.
	Far  int
	site uint64
}

// The values of Single.Far.
const (
	// Input is a read of a Secret whose value goes into another.
	Input = iota
	// On is a failed write of a Secret or, after a change, of what follows it.
	On
	// Near is any other fault in it or in one of the next writes, or a read of a Secret before it.
	Near
	// Beside is any other call of a reconcile that writes a Secret, or a read of one.
	Beside
	Elsewhere
)

// perTurn is how many of the likeliest faults are tried for each one of any other sort.
var perTurn = [Near]int{Input: 16, On: 4}

// writesAfter is how many writes after that of a Secret count as near it.
const writesAfter = 2

// SingleFaults returns, for each call that a run of life made, the schedules that
// end with a fault in that call. made has the reconciles of each Settle step, which
// alternate with the changes. The result has a list for each of those steps.
func (g *Generator) SingleFaults(life Schedule, made [][]Reconciled, inputs []state.ID) [][]Single {
	out := make([][]Single, len(made))
	lag := func(scope LagScope) []Step { return []Step{{Op: Lag, Scope: scope}} }
	for i, reconciles := range made {
		add := func(far int, site uint64, steps ...[]Step) {
			out[i] = append(out[i], Single{life.With(slices.Concat(steps...)...), far, site})
		}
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
			faulty := func(kind FaultKind, n int) Step { return Step{Op: Reconcile, Owner: r.Owner, Fault: Fault{kind, n}} }
			var reads, writes int
			for k, call := range r.Made {
				if !call.Write {
					reads++
					far := r.distance(k)
					if slices.Contains(inputs, call.ID) {
						far = Input
					}
					// The site of a process's call says only what it is for. One that finds its
					// Secret is then told from the first, since it may be taken for an absence.
					if g.Allowed.Process && call.Own && call.Kind == "Secret" {
						far, call.Site = min(far, On), call.Site+1
					}
					add(far, call.Site, before, []Step{faulty(FailRead, reads)})
					continue
				}
				writes++
				for _, kind := range []FaultKind{FailWrite, LoseReply, Crash} {
					far := r.distance(k)
					if far == Near && kind == FailWrite && (i > 0 || call.Kind == "Secret") {
						far = On
					}
					add(far, call.Site, before, []Step{faulty(kind, writes)})
				}
			}
			for n := 1; n <= r.Calls.SecretCreates && g.Allowed.TakeName; n++ { // Settling would give the name back.
				add(Near, 0, before, []Step{faulty(TakeName, n), plain})
			}
			edit := slices.IndexFunc(life.Steps, func(st Step) bool { return st.Op == EditSources })
			for n := 1; n <= r.Calls.SourceReads && edit >= 0 && !g.Allowed.Process; n++ {
				st, far := faulty(RaceSource, n), Elsewhere
				if st.Sources = life.Sources; i == 0 {
					st.Sources = life.Steps[edit].Sources
				}
				if r.WroteSecret {
					far = Near
				}
				add(far, 0, before, []Step{st})
			}
		}
		if i == 0 {
			add(Near, 0, []Step{{Op: Settle}, {Op: Restart}})
		}
		if !g.Allowed.Lag {
			continue
		}
		add(Near, 0, past, lag(LagSecrets), change, all)
		add(Near, 0, past, lag(LagOthers), change, all)
		// The cache has yet to see the first Secrets when the owner changes or goes.
		for _, next := range life.Steps {
			if i == 0 && (next.Op == Edit || next.Op == Delete) {
				add(Near, 0, lag(LagSecrets), all, []Step{next}, all)
			}
		}
	}
	return out
}

// distance returns Single.Far for a fault in call k.
func (r Reconciled) distance(k int) int {
	holdsData := func(c Call) bool { return c.Kind == "Secret" || c.Kind == "ConfigMap" || c.Kind == state.Outside }
	storesData := func(c Call) bool { return c.Write && holdsData(c) }
	call := r.Made[k]
	writes := slices.DeleteFunc(slices.Clone(r.Made[:k+1]), func(c Call) bool { return !c.Write })
	switch {
	case r.WroteSecret && call.Write && slices.ContainsFunc(writes[max(0, len(writes)-1-writesAfter):], storesData),
		r.WroteSecret && holdsData(call) && slices.ContainsFunc(r.Made[k:], storesData),
		call.Kind == state.Outside:
		return Near
	case r.WroteSecret, holdsData(call):
		return Beside
	}
	return Elsewhere
}

// Spread orders the schedules so that a small budget covers each sort of them,
// where a sort is a fault and the changes before it. It reaches each place in the
// operator's code before it comes back to one, those near Secrets first.
func (g *Generator) Spread(all []Single) []Schedule {
	g.Rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	slices.SortStableFunc(all, func(a, b Single) int { return a.Far - b.Far })
	type ranked struct {
		Single
		repeat, rank int
	}
	sorts, places, keys := map[string]int{}, map[string]int{}, map[string]bool{}
	var order []ranked
	for _, s := range all {
		if keys[s.Key()] {
			continue
		}
		keys[s.Key()] = true
		var sort, place string
		for _, st := range s.Steps {
			place += fmt.Sprint(st.Op, st.Fault, st.Scope, st.Count, ";")
			if st.Op != Reconcile && st.Op != Progress || st.Fault.Kind != NoFault {
				sort += fmt.Sprint(st.Op, st.Fault.Kind, st.Scope, ";")
			}
		}
		switch {
		case s.Far == Input:
			sort, place = "", fmt.Sprint(s.site)
		case s.site != 0:
			place = fmt.Sprint(sort, s.site)
		}
		rank := sorts[sort]
		if s.Far < Near {
			rank /= perTurn[s.Far]
		}
		order = append(order, ranked{s, places[place], rank})
		if places[place]++; places[place] == 1 {
			sorts[sort]++
		}
	}
	slices.SortStableFunc(order, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.repeat, b.repeat), cmp.Compare(max(a.Far, Near), max(b.Far, Near)), cmp.Compare(a.rank, b.rank))
	})
	out := make([]Schedule, len(order))
	for i, r := range order {
		out[i] = r.Schedule
	}
	return out
}
