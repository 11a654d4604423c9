package schedule

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// A SingleFault is a schedule with one fault.
type SingleFault struct {
	Schedule
	// Distance ranks how likely the fault is to harm a Secret. Zero is the most likely.
	Distance int
	site     uint64
}

// The values of SingleFault.Distance.
const (
	// Input is a failed read of a Secret whose value is copied into another.
	Input = iota
	// On is a failed write of a Secret. After a change, it is also a failure of one of the
	// writes that follow, or of a read from the outside store.
	On
	// Near is any other fault in the write of a Secret or in one of the next writes, or a
	// failed read of a Secret before that write.
	Near
	// Beside is a fault in any other call of a reconcile that writes a Secret, or in any
	// other read of a Secret.
	Beside
	Elsewhere
)

// perTurn is how many Input and On faults are tried for each fault of any other kind.
var perTurn = [Near]int{Input: 16, On: 4}

// writesAfter is how many writes after the write of a Secret count as Near.
const writesAfter = 2

// SingleFaults returns, for each call in a run of lifecycle, the schedules that end with a
// fault in that call. made lists the reconciles of each Settle step; those steps alternate
// with the changes. The result has one list for each Settle step.
func (g *Generator) SingleFaults(lifecycle Schedule, made [][]Reconciled, inputs []state.ID) [][]SingleFault {
	out := make([][]SingleFault, len(made))
	lag := func(scope LagScope) []Step { return []Step{{Op: Lag, Scope: scope}} }
	for i, reconciles := range made {
		add := func(distance int, site uint64, steps ...[]Step) {
			out[i] = append(out[i], SingleFault{lifecycle.With(slices.Concat(steps...)...), distance, site})
		}
		upTo := lifecycle.Steps[:2*i]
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
					distance := r.distance(k)
					if slices.Contains(inputs, call.ID) {
						distance = Input
					}
					if i > 0 && r.WroteSecret && call.Kind == state.Outside {
						distance = On
					}
					// For a binary, Site identifies only the call's target. Give a read
					// that finds the operator's Secret a different site from the first
					// read, because the operator may mistake its failure for NotFound.
					if !g.Can.Has(SeeReconciles) && call.Own && call.Kind == "Secret" {
						distance = min(distance, On)
						call.Site++
					}
					add(distance, call.Site, before, []Step{faulty(FailRead, reads)})
					continue
				}
				writes++
				for _, kind := range []FaultKind{FailWrite, LoseReply, Crash} {
					distance := r.distance(k)
					if distance == Near && kind == FailWrite && (i > 0 || call.Kind == "Secret") {
						distance = On
					}
					add(distance, call.Site, before, []Step{faulty(kind, writes)})
				}
			}
			// The plain reconcile follows directly, because settling would release the
			// name.
			for n := 1; n <= r.Calls.SecretCreates && g.Allows(TakeNames); n++ {
				add(Near, 0, before, []Step{faulty(TakeName, n), plain})
			}
			edit := slices.IndexFunc(lifecycle.Steps, func(st Step) bool { return st.Op == EditSources })
			for n := 1; n <= r.Calls.SourceReads && edit >= 0 && g.Can.Has(SeeReconciles); n++ {
				st, distance := faulty(RaceSource, n), Elsewhere
				st.Sources = lifecycle.Sources
				if i == 0 {
					st.Sources = lifecycle.Steps[edit].Sources
				}
				if r.WroteSecret {
					distance = Near
				}
				add(distance, 0, before, []Step{st})
			}
		}
		if i == 0 {
			add(Near, 0, []Step{{Op: Settle}, {Op: Restart}})
		}
		if !g.Allows(Lag) {
			continue
		}
		add(Near, 0, past, lag(LagSecrets), change, all)
		add(Near, 0, past, lag(LagOthers), change, all)
		// The owner is edited or deleted before the cache has seen the first Secrets.
		for _, next := range lifecycle.Steps {
			if i == 0 && (next.Op == Edit || next.Op == Delete) {
				add(Near, 0, lag(LagSecrets), all, []Step{next}, all)
			}
		}
	}
	return out
}

// distance returns SingleFault.Distance for a fault in call k.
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

// Spread orders the schedules so that a small budget covers every category, where a
// category is a kind of fault and the changes before it. It visits each call site in the
// operator's code once before it repeats any, starting with those near Secrets.
func (g *Generator) Spread(all []SingleFault) []Schedule {
	g.Rand.Shuffle(len(all), func(i, j int) { all[i], all[j] = all[j], all[i] })
	slices.SortStableFunc(all, func(a, b SingleFault) int { return a.Distance - b.Distance })
	type ranked struct {
		SingleFault
		repeat, rank int
	}
	categories, places, keys := map[string]int{}, map[string]int{}, map[string]bool{}
	var order []ranked
	for _, s := range all {
		if keys[s.Key()] {
			continue
		}
		keys[s.Key()] = true
		var category, place string
		for _, st := range s.Steps {
			place += fmt.Sprint(st.Op, st.Fault, st.Scope, st.Count, ";")
			if st.Op != Reconcile && st.Op != Progress || st.Fault.Kind != NoFault {
				category += fmt.Sprint(st.Op, st.Fault.Kind, st.Scope, ";")
			}
		}
		switch {
		case s.Distance == Input:
			category = ""
			place = fmt.Sprint(s.site)
		case s.site != 0:
			place = fmt.Sprint(category, s.site)
		}
		rank := categories[category]
		if s.Distance < Near {
			rank /= perTurn[s.Distance]
		}
		order = append(order, ranked{s, places[place], rank})
		places[place]++
		if places[place] == 1 {
			categories[category]++
		}
	}
	slices.SortStableFunc(order, func(a, b ranked) int {
		return cmp.Or(cmp.Compare(a.repeat, b.repeat), cmp.Compare(max(a.Distance, Near), max(b.Distance, Near)), cmp.Compare(a.rank, b.rank))
	})
	out := make([]Schedule, len(order))
	for i, r := range order {
		out[i] = r.Schedule
	}
	return out
}
