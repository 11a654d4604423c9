package explore

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/policy"
)

// A feature is part of an owner's first spec, and of its edit.
type feature struct {
	name  string
	apply func(first, edited *spec)
}

func always(set func(*spec)) func(first, edited *spec) {
	return func(first, edited *spec) { set(first); set(edited) }
}

var features = []feature{
	{"nothing more", func(_, _ *spec) {}},
	{"Replace, then None", func(first, edited *spec) { first.Update, edited.Update = policy.Replace, policy.None }},
	{"a new token", func(first, edited *spec) { first.Token, edited.Token = "1", "2" }},
	{"Once, then a token", func(first, edited *spec) { first.Update, edited.Token = policy.None, "2" }},
	{"a new input", func(first, edited *spec) { first.Input, edited.Input = "1", "2" }},
	{"a new setting", func(_, edited *spec) { edited.Setting = "2" }},
	{"a new key", func(_, edited *spec) { edited.Extra = true }},
	{"a key is dropped", func(first, _ *spec) { first.Optional = true }},
	{"Issued", func(_, edited *spec) { edited.Issued = true }},
	{"Once", always(func(s *spec) { s.Update = policy.None })},
	{"the token and Retain in the status", func(first, edited *spec) {
		first.InStatus, edited.InStatus = true, true
		first.Token, edited.Token = "1", "2"
	}},
	{"another label", func(first, edited *spec) { first.Label, edited.Label = "one", "two" }},
	{"a group", func(first, edited *spec) {
		first.Group, edited.Group = true, true
		first.Token, edited.Token = "1", "2"
	}},
	{"Previous", func(first, edited *spec) {
		first.Previous, edited.Previous = true, true
		first.Token, edited.Token = "1", "2"
	}},
	{"Immutable, then not", func(first, _ *spec) { first.Immutable = true }},
	{"Retain switched on", func(_, edited *spec) { edited.Retain = true }},
	{"Retain switched off", func(first, _ *spec) { first.Retain = true }},
	{"two managers", always(func(s *spec) { s.TwoManagers = true })},
	{"a renamed manager", func(_, edited *spec) { edited.Renamed = true }},
	{"a token for each manager", func(first, edited *spec) {
		always(func(s *spec) { s.TwoManagers, s.SecondToken = true, "1" })(first, edited)
		first.Token, edited.Token = "1", "2"
	}},
	{"keys in another's Secret", always(func(s *spec) { s.Guest = true })},
	{"versions", always(func(s *spec) { s.Versions = 1 })},
	{"more versions", func(first, edited *spec) { first.Versions, edited.Versions, edited.Setting = 1, 2, "2" }},
	{"a rename with Prune", func(first, edited *spec) { first.Prune, edited.Prune, edited.Name = true, true, "renamed" }},
	{"the sweeper", always(func(s *spec) { s.Elsewhere = true })},
	{"a value that grows old", func(first, edited *spec) { first.Day, edited.Day = 1, 2 }},
	{"the user's value, then none", func(first, _ *spec) { first.Supplied = true }},
	{"a staged token", func(first, edited *spec) {
		first.Staged, edited.Staged = true, true
		first.Token, edited.Token = "1", "2"
	}},
	{"a Proposed rotation", underWay(policy.Proposed)},
	{"Advance and Abandon by hand", func(first, edited *spec) {
		underWay(policy.Proposed)(first, edited)
		first.ByHand, edited.ByHand, edited.Abandon = true, true, true
	}},
	{"a Published rotation", underWay(policy.Published)},
	{"a Published mistake, then the old password", mistake(policy.Published, func(first, edited *spec) {
		first.WasSupplied, edited.WasSupplied, edited.Supplied = true, true, true
	})},
	{"a Published mistake, then another password", mistake(policy.Published, func(_, edited *spec) { edited.Supplied = true })},
	{"a Proposed mistake, then none", mistake(policy.Proposed, func(_, _ *spec) {})},
	{"Regenerate", always(func(s *spec) { s.Regenerate = true })},
	{"Recreate for a new type", func(first, edited *spec) {
		first.Recreate, edited.Recreate, edited.Type = true, true, "example.com/other"
	}},
	{"Recreate for immutable data", func(first, edited *spec) {
		always(func(s *spec) { s.Recreate, s.Immutable = true, true })(first, edited)
		edited.Setting = "2"
	}},
	{"EnsureObject", func(first, edited *spec) { first.Object, edited.Object, edited.Setting = true, true, "2" }},
	{"a second cluster", inSecondCluster},
}

// A situation says how two actors come to meet. It prepares the world, and returns what each does.
type situation struct {
	name string
	// applies may be nil.
	applies func(first, edited spec) bool
	begin   func(w *world, first, edited spec) [2]func() error
}

func isEdited(first, edited spec) bool { return first != edited || first.Begins != "" }

// canLoseRecord reports whether there are versions, with an owner reference to be known by.
func canLoseRecord(first, edited spec) bool {
	return first.Versions > 0 && !first.Retain && !first.Elsewhere && !first.Remote && first.Name == edited.Name
}

// pair returns two actors with the owner as it is now. They are two replicas, or the two managers.
func (w *world) pair(s spec) (a, b *actor) {
	managers := s.managers()
	a, b = w.actor("A", managers[0]), w.actor("B", managers[len(managers)-1])
	a.wait, b.wait = w.waitAs(0), w.waitAs(1)
	return a, b
}

var situations = []situation{
	{"both create", nil, func(w *world, _, edited spec) [2]func() error {
		w.createOwner("db", edited)
		a, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"two owners want one name", func(_, edited spec) bool { return !edited.Guest }, func(w *world, _, edited spec) [2]func() error {
		w.createOwner("rival", edited)
		a, _ := w.pair(edited)
		w.createOwner("db", edited)
		_, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"both see an edit", isEdited, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"A has the old owner", isEdited, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		a, _ := w.pair(first)
		w.editOwner(edited)
		_, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"A has the old owner, and nothing is stored", isEdited, func(w *world, first, edited spec) [2]func() error {
		w.createOwner("db", first)
		a, _ := w.pair(first)
		w.editOwner(edited)
		_, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"A has an old cache", isEdited, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		a.freezeCache()
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"B takes the edit back", isEdited, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.after("the owner is edited back", func() { w.editOwner(first) })}
	}},
	{"B takes the edit back, with an old cache", isEdited, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		b.freezeCache()
		return [2]func() error{a.reconcile, b.after("the owner is edited back", func() { w.editOwner(first) })}
	}},
	{"B takes the edit back, and a replica with an old cache follows", func(first, edited spec) bool { return first.Versions > 0 && first != edited }, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		_, replica := w.pair(edited)
		replica.freezeCache()
		return [2]func() error{a.reconcile, func() error {
			_ = b.after("the owner is edited back", func() { w.editOwner(first) })() // The guarantees check it.
			replica.owner = w.owner
			return replica.reconcile()
		}}
	}},
	{"B starts as A adds a key", func(first, _ spec) bool { return first.TwoManagers }, func(w *world, first, edited spec) [2]func() error {
		first.TwoManagers, edited.Extra = false, true
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"the head has lost its record", canLoseRecord, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.loseRecord(first.key())
		w.editOwner(edited)
		a, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"a version has lost its record", canLoseRecord, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.loseRecord(client.ObjectKey{Namespace: home, Name: recordOf(w.secret(first.key())).Managers[""].Versions[0]})
		w.editOwner(edited)
		a, b := w.pair(edited)
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"the Secret is deleted, and A's cache still has it", func(first, _ spec) bool { return !first.Guest }, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		a.freezeCache()
		w.deleteSecret(first.key())
		return [2]func() error{a.reconcile, b.reconcile}
	}},
	{"the owner is restored before its Secret", waitsForItsSecret, ownerIsRestoredFirst},
	{"A removes its keys for the old owner", func(first, edited spec) bool { return first.Guest && first != edited }, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		a, _ := w.pair(first)
		w.editOwner(edited)
		_, b := w.pair(edited)
		return [2]func() error{a.finalize, b.reconcile}
	}},
	{"A does not know that the owner is going", nil, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		w.editOwner(edited)
		a, b := w.pair(edited)
		w.deleteOwner()
		return [2]func() error{a.reconcile, b.finalize}
	}},
	{"A runs a finalizer again, and B makes a successor", nil, func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		a, b := w.pair(first)
		w.deleteOwner()
		for _, manager := range first.managers() {
			must(w.actor("the first finalizer", manager).finalize())
		}
		w.releaseOwner()
		return [2]func() error{a.finalize, b.after("an owner of that name is created", func() { w.createOwner("db", edited) })}
	}},
	{"A sweeps while the owner lives", leavesOrphans, func(w *world, first, edited spec) [2]func() error {
		a, b := w.settleAndEdit(first, edited)
		return [2]func() error{a.sweep, b.reconcile}
	}},
	{"A sweeps, and B restores the owner", leavesOrphans, restoring((*actor).sweep)},
	{"A runs a finalizer that was removed by hand, and B restores the owner", leavesOrphans, restoring((*actor).finalize)},
}

// rotationSituations are about gates, and a person's orders.
var rotationSituations = []situation{
	{"the gate is closed", isDriven, gateIsClosed},
	{"After has passed, and B finds the gate closed for a moment", isDriven, gateClosesForAMoment},
	{"the gate is closed, and a person forces the stage", isDriven, personForcesAStage},
	{"the window is closed, and a person forces the rotation", isDriven, personForcesTheWindow},
	{"a person abandons the rotation", isStaged, personAbandons},
	{"a person abandons the rotation, and B sees it", isProposed, personAbandonsWithNoEdit},
	{"a person abandons a rotation that waited for its window", isYetToStart, personAbandonsBeforeTheWindow},
	{"the annotations of an earlier rotation are left", canFinish, ordersAreLeftOver},
}

func leavesOrphans(first, _ spec) bool { return (first.Elsewhere || first.Remote) && !first.Guest }

func restoring(cleanUp func(*actor) error) func(w *world, first, edited spec) [2]func() error {
	return func(w *world, first, edited spec) [2]func() error {
		w.settleOn(first)
		a, b := w.pair(first)
		w.deleteOwner()
		w.releaseOwner()
		return [2]func() error{func() error { return cleanUp(a) }, b.after("an owner of that name is created", func() { w.createOwner("db", edited) })}
	}
}

// A scenario is a situation about two features, or about one use of a source.
type scenario struct {
	name          string
	first, edited spec
	situation     situation
	// sampled is true for each feature alone in every situation, and for each pair of features
	// in one situation. With a source, it is true for each situation with one feature.
	sampled bool
	// slow is true in rotationSituations.
	slow bool
}

// isPossible leaves out what the library refuses, or has no way to say.
func (s spec) isPossible() bool {
	hasEntries := s.Token != "" || s.Input != "" || s.Day > 0 || s.Supplied || s.Issued || s.Extra || s.Optional
	switch {
	case s.Guest && (s.Versions > 0 || s.Prune || s.Retain || s.Immutable || s.Label != "" || s.Recreate):
	case s.Staged && (s.Previous || s.Immutable || s.Versions > 0):
	case s.Recreate && s.Versions > 0:
	case s.Object && (hasEntries || s.Guest || s.Immutable || s.Versions > 0 || s.Recreate):
	default:
		return true
	}
	return false
}

func thatApply(first, edited spec, lists ...[]situation) []situation {
	return slices.DeleteFunc(slices.Concat(lists...), func(st situation) bool { return st.applies != nil && !st.applies(first, edited) })
}

// specsOf returns an owner's first spec and its edit.
func specsOf(features ...feature) (first, edited spec) {
	first = spec{Name: "app", Update: policy.Replace, Setting: "1"}
	edited = first
	for _, f := range features {
		f.apply(&first, &edited)
	}
	return first, edited
}

func pairScenarios() (all []scenario) {
	known := map[[2]spec]bool{} // One feature can include or override another.
	for i, f := range features {
		for j, g := range features[i+1:] {
			first, edited := specsOf(f, g)
			if !first.isPossible() || !edited.isPossible() || known[[2]spec{first, edited}] {
				continue
			}
			known[[2]spec{first, edited}] = true
			general := thatApply(first, edited, situations, homeSituations)
			fitting := slices.Concat(general, thatApply(first, edited, rotationSituations))
			for k, st := range fitting {
				sampled := i == 0 || k == (2*i+j)%len(fitting)
				all = append(all, scenario{f.name + " + " + g.name + ": " + st.name, first, edited, st, sampled, k >= len(general)})
			}
		}
	}
	return all
}
