package schedule

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// The parts of the names that variants have.
const (
	Filler  = "nnnnnnnnnnnnnnnn" // makes up most of a long name
	Renamed = "renamed-"         // starts the other name of a Secret or a key
)

// Surroundings returns schedules that each differ from start in one way in which real clusters
// differ from a test: other names, other tenants, other tools, an earlier release. variants are
// steps of the kinds that come before the first reconcile. The kinds are interleaved.
func (g *Generator) Surroundings(start Schedule, made Outputs, variants []Step) []Schedule {
	settle := Step{Op: Settle}
	varied := map[Op][]Schedule{}
	var edits []Schedule
	for _, st := range variants {
		if st.Object != nil && !g.Allows(Edit) {
			continue
		}
		varied[st.Op] = append(varied[st.Op], g.vary(start, st))
		if st.Op == Rename {
			edit := Step{Op: Edit, Owner: st.Owner, Object: st.Object}
			if len(st.Sources) > 0 {
				edits = append(edits, start.With(settle, Step{Op: EditSources, Sources: st.Sources}, edit))
			} else {
				edits = append(edits, start.With(settle, edit))
			}
		}
	}
	var expiries, taken []Schedule
	for _, lifetime := range made.Lifetimes {
		expiries = append(expiries, start.With(settle, Step{Op: Expire, Wait: lifetime + 2*time.Hour}))
	}
	premade := []Schedule{start.With(settle, Step{Op: Premake})}
	for i, secret := range made.Secrets {
		premade = append(premade, start.With(settle, Step{Op: Premake, Count: i + 1}))
		taken = append(taken, start.With(Step{Op: TakeNames, Sources: []*corev1.Secret{secret}}))
	}

	kinds := categories{Allowed: g.Allowed}
	kinds.add(Upgrade, start.With(settle, Step{Op: Upgrade}))
	kinds.add(Expire, expiries...)
	kinds.add(AddNamespaces, start.With(Step{Op: AddNamespaces}))
	kinds.add(Track, start.With(Step{Op: Track}))
	for _, o := range []Op{Punctuate, Rename, Intrude, LongName, Misname} {
		kinds.add(o, varied[o]...)
	}
	kinds.add(Rename, edits...)
	if len(made.Secrets) > 0 {
		kinds.add(Premake, premade...)
		kinds.add(TakeNames, taken...)
	}
	if g.Allows(Recreate) {
		kinds.add(Lag, g.timeTravel(start))
	}
	return kinds.interleaved()
}

// vary returns the schedule for one variant. A first owner with a long name gets a twin whose
// name differs only at the end.
func (g *Generator) vary(start Schedule, st Step) Schedule {
	if st.Object == nil || st.Object.GetName() == start.Owners[st.Owner].GetName() {
		return start.With(st)
	}
	s, name := start.WithOwner(st.Owner, st.Object).With(), st.Object.GetName()
	if st.Owner == 0 && g.Allows(AddTwin) {
		s = withTwin(s, st.Object, st.Object.GetNamespace(), name[:len(name)-1]+"2", 0)
	}
	return s.With(slices.Insert(s.Steps, 0, Step{Op: LongName})...)
}

// timeTravel returns a schedule in which the operator sees a deleted owner again after its
// successor has settled.
func (g *Generator) timeTravel(start Schedule) Schedule {
	settle := Step{Op: Settle}
	s := start.With(settle).Then(g.change(start, Delete)...).Then(settle)
	for i, owner := range start.Owners {
		s = s.Then(Step{Op: Recreate, Owner: i, Object: owner})
	}
	return s.Then(settle, Step{Op: Lag, Scope: LagBack}, Step{Op: Reconcile}, Step{Op: Reconcile})
}
