package explore

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var inSecondCluster = always(func(s *spec) { s.Remote = true })

// homeSituations are about a neighbour: another operator that writes to the second cluster. Its
// owner has the same namespace, name and UID as ours, so that only the home tells them apart.
var homeSituations = slices.Concat(withNeighbour("another home", true), withNeighbour("a plain Writer", false))

// meetsNeighbours leaves out the features that are only about an edit or a value.
func meetsNeighbours(first, edited spec) bool {
	return first.Remote && !first.Guest && (!isEdited(first, edited) || first.Prune || first.Recreate)
}

func withNeighbour(who string, remote bool) []situation {
	neighbour := func(w *world, s spec) (*world, spec) {
		s.Remote = remote
		return w.newWorld("west", s), s
	}
	return []situation{
		{who + " wants the same Secret", meetsNeighbours, func(w *world, _, edited spec) [2]func() error {
			n, theirSpec := neighbour(w, edited)
			n.createOwner("db", theirSpec)
			w.createOwner("db", edited)
			a, _ := w.pair(edited)
			_, b := n.pair(theirSpec)
			return [2]func() error{a.reconcile, b.reconcile}
		}},
		{who + " comes second, and cleans up", meetsNeighbours, func(w *world, first, edited spec) [2]func() error {
			n, theirSpec := neighbour(w, edited)
			n.createOwner("db", theirSpec)
			a, _ := w.settleAndEdit(first, edited)
			_, b := n.pair(theirSpec)
			return [2]func() error{a.reconcile, b.comeAndGo}
		}},
		{who + " was first, and B cleans up", meetsNeighbours, func(w *world, first, edited spec) [2]func() error {
			n, theirSpec := neighbour(w, first)
			a, _ := n.settleAndEdit(theirSpec, theirSpec)
			w.createOwner("db", edited)
			_, b := w.pair(edited)
			return [2]func() error{a.reconcile, b.comeAndGo}
		}},
	}
}

// comeAndGo makes each kind of call that can delete a Secret. The guarantees check them.
func (a *actor) comeAndGo() error {
	_ = a.reconcile()
	if specOf(a.owner).Copy {
		_ = a.following(toggleConsent)()
	}
	a.take("the owner is deleted", client.ObjectKey{}, localFates)
	a.world.deleteOwner()
	a.owner = a.world.owner
	_ = a.finalize()
	a.take("the owner is gone", client.ObjectKey{}, localFates)
	a.world.releaseOwner()
	return a.sweep()
}

// checkHome is for every write. It goes by who has created the Secret, and not by its record.
func (a *actor) checkHome(key client.ObjectKey, before, after *corev1.Secret) {
	w := a.world
	if before == nil {
		w.createdBy[key] = w
		w.expect(w.secret(copyKey(key)) == nil || w.createdBy[copyKey(key)] == w, ownHome, "a Secret is created while another home recreates it")
	}
	w.expect(w.createdBy[key] == w || specOf(a.owner).Guest, ownHome, "another home's Secret is changed or deleted")
	w.expect(w.homeName == "" || after == nil || len(after.OwnerReferences) == 0, ownHome, "an owner reference leads out of the cluster")
}
