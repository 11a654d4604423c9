package actor_test

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/actor"
	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
	"github.com/secretkit/secretkit/secrettest/sim"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var (
	server = must(cluster.Connect(nil, sim.Options{}))
	genMap = rapid.MapOf(rapid.SampledFrom([]string{"a", "b", "c"}), rapid.SampledFrom([]string{"1", "2"}))
)

func drawMeta(t *rapid.T, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: genMap.Draw(t, "labels"), Annotations: genMap.Draw(t, "annotations")}
}

var genOwner = rapid.Custom(func(t *rapid.T) *corev1.ConfigMap {
	return &corev1.ConfigMap{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: drawMeta(t, "main"), Data: genMap.Draw(t, "data")}
})

func genSecret(name string) *rapid.Generator[*corev1.Secret] {
	return rapid.Custom(func(t *rapid.T) *corev1.Secret {
		return &corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: drawMeta(t, name),
			Data:      cluster.DataOf(&corev1.Secret{StringData: genMap.Draw(t, "data")}),
			Immutable: rapid.Ptr(rapid.Bool(), true).Draw(t, "immutable"),
		}
	})
}

func start(owner *corev1.ConfigMap, source *corev1.Secret) *actor.Actors {
	a := &actor.Actors{Ctx: context.Background(), Record: &trace.Recorder{}, Owners: []state.ID{state.IDOf(owner)}}
	a.Cluster = must(server.Open(a.Ctx, 0, time.Now, a.Record))
	must(a.EditSource(source))
	must(0, a.Create(0, owner))
	return a
}

func stored(a *actor.Actors) (all []state.Object) {
	for _, obj := range a.Cluster.All() {
		all = append(all, obj.Flat)
	}
	return all
}

func TestEditsEndAsAFreshStartDoesAndKeepTheOperatorsLabel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		label := func(a *actor.Actors) *actor.Actors {
			owner := cluster.Clone(a.Owner(0).(*corev1.ConfigMap))
			metav1.SetMetaDataLabel(&owner.ObjectMeta, "operator", "seen")
			must(0, a.Cluster.Client().Update(a.Ctx, owner))
			return a
		}
		owner, source := genOwner.Draw(t, "owner"), genSecret("login").Draw(t, "source")
		edited := label(start(owner, source))
		for range 2 {
			owner, source = genOwner.Draw(t, "owner"), genSecret("login").Draw(t, "source")
			must(0, edited.Edit(0, owner))
			must(edited.EditSource(source))
		}
		if d := cmp.Diff(stored(label(start(owner, source))), stored(edited)); d != "" {
			t.Fatalf("objects (-fresh +edited):\n%s", d)
		}
	})
}

func TestUndoDisruptionsRestoresSourcesAndNames(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a := start(genOwner.Draw(t, "owner"), genSecret("login").Draw(t, "source"))
		before := stored(a)
		wanted := state.ID{Kind: "Secret", Namespace: "shop", Name: "auth"}
		for _, takeName := range rapid.SliceOfN(rapid.Bool(), 1, 3).Draw(t, "take a name, or delete the sources") {
			if takeName {
				must(0, a.TakeName(wanted, nil))
			} else {
				must(0, a.DeleteSources())
			}
		}
		if cmp.Equal(before, stored(a)) {
			t.Fatal("nothing was withheld")
		}
		must(0, a.UndoDisruptions())
		if d := cmp.Diff(before, stored(a)); d != "" || a.Cluster.Claimed(wanted) {
			t.Fatalf("claimed: %t; objects (-before +after):\n%s", a.Cluster.Claimed(wanted), d)
		}
	})
}

func TestARestoreKeepsTheContentAndChangesTheUIDs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		owner, source, made := genOwner.Draw(t, "owner"), genSecret("login").Draw(t, "source"), genSecret("auth").Draw(t, "made")
		made.Finalizers = rapid.SliceOfN(rapid.Just("example.com/keep"), 0, 1).Draw(t, "finalizers")
		unowned, a := start(owner, source), start(owner, source)
		must(0, unowned.Cluster.Client().Create(a.Ctx, cluster.Clone(made)))
		made.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(a.Owner(0), owner.GroupVersionKind())}
		must(0, a.Cluster.Client().Create(a.Ctx, made))

		before := a.Cluster.All()
		must(a.Restore())
		if d := cmp.Diff(stored(unowned), stored(a)); d != "" {
			t.Fatalf("objects (-never owned +restored):\n%s", d)
		}
		for _, old := range before {
			kept := a.Cluster.Get(old.Flat.ID).Object.GetUID() == old.Object.GetUID()
			if kept != (old.Flat.Name == source.Name) {
				t.Fatalf("%s kept its UID: %t; only the source should", old.Flat.ID, kept)
			}
		}
	})
}
