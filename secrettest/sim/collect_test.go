package sim_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/apisim/garbage"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// A family is Secrets that own each other. The first is deleted if policy is set.
type family struct {
	members []member
	policy  metav1.DeletionPropagation
}

type member struct {
	name string
	// An owner is a member, or "stale", "abroad", "region" or "unknown".
	owners []string
	held   bool // by a finalizer
	loose  bool // does not block its owners' deletion
}

func (f family) build(t *testing.T, c client.Client, namespace, abroad string) {
	t.Helper()
	refs := map[string]metav1.OwnerReference{"unknown": {APIVersion: "example.net/v1", Kind: "Unknown", Name: "unknown", UID: "unknown"}}
	create := func(key string, obj client.Object) {
		gvk, err := c.GroupVersionKindFor(obj)
		must(t, err)
		must(t, c.Create(t.Context(), obj))
		refs[key] = metav1.OwnerReference{APIVersion: gvk.GroupVersion().String(), Kind: gvk.Kind, Name: obj.GetName(), UID: obj.GetUID()}
	}
	create("abroad", secret(abroad, "abroad"))
	create("region", untyped(exampleV1.WithKind("Region"), "", namespace))
	var created []*corev1.Secret
	for _, m := range f.members {
		s := secret(namespace, m.name)
		if m.held {
			s.Finalizers = []string{"example.com/hold"}
		}
		create(m.name, s)
		created = append(created, s)
	}
	refs["stale"] = metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: f.members[0].name, UID: types.UID("stale-" + namespace)}
	for i, m := range f.members {
		for _, owner := range m.owners {
			ref := refs[owner]
			ref.BlockOwnerDeletion = ptr.To(!m.loose)
			created[i].OwnerReferences = append(created[i].OwnerReferences, ref)
		}
		must(t, c.Update(t.Context(), created[i]))
	}
}

func (f family) deleteFirst(t *testing.T, c client.Client, namespace string) {
	t.Helper()
	if f.policy != "" {
		must(t, c.Delete(t.Context(), secret(namespace, f.members[0].name), client.PropagationPolicy(f.policy)))
	}
}

func survivors(t *testing.T, c client.Client, namespace string) []string {
	t.Helper()
	var list corev1.SecretList
	must(t, c.List(t.Context(), &list, client.InNamespace(namespace)))
	var lines []string
	for _, s := range list.Items {
		line := s.Name
		for _, ref := range s.OwnerReferences {
			line += " <" + strings.Replace(ref.Name, namespace, "region", 1)
		}
		if s.DeletionTimestamp != nil {
			slices.Sort(s.Finalizers)
			line += fmt.Sprint(" deleting ", s.Finalizers)
		}
		lines = append(lines, line)
	}
	return lines
}

func eventually(t *testing.T, problem func() string) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(20 * time.Millisecond) {
		p := problem()
		if p == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(p)
		}
	}
}

// catchUp returns once the real collector has seen every earlier change to a Secret.
func catchUp(t *testing.T, c client.Client, namespace string) {
	t.Helper()
	sentinel := secret(namespace, "sentinel")
	sentinel.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Secret", Name: "gone", UID: "gone"}}
	must(t, c.Create(t.Context(), sentinel))
	eventually(t, func() string {
		if err := c.Get(t.Context(), client.ObjectKeyFromObject(sentinel), sentinel); !apierrors.IsNotFound(err) {
			return fmt.Sprint("the sentinel is still there: ", err)
		}
		return ""
	})
}

// collectBoth returns what the simulated collector leaves, if the real one leaves the same.
func collectBoth(t *testing.T, f family) []string {
	t.Helper()
	plane := collected.Get(t)
	namespace, abroad := plane.Namespace(t), plane.Namespace(t)

	cluster := newCluster(t, sim.Options{})
	f.build(t, cluster.Client(), namespace, abroad)
	must(t, cluster.CollectGarbage(t.Context()))
	f.deleteFirst(t, cluster.Client(), namespace)
	must(t, cluster.CollectGarbage(t.Context()))
	got := survivors(t, cluster.Client(), namespace)

	f.build(t, plane.Client, namespace, abroad)
	catchUp(t, plane.Client, abroad)
	f.deleteFirst(t, plane.Client, namespace)
	for range 2 {
		catchUp(t, plane.Client, abroad)
		eventually(t, func() string {
			if d := cmp.Diff(survivors(t, plane.Client, namespace), got); d != "" {
				return fmt.Sprintf("%+v (-real +simulated):\n%s", f, d)
			}
			return ""
		})
	}
	return got
}

// collectOnServer returns what garbage.Collect leaves on a server with no collector.
func collectOnServer(t *testing.T, f family) []string {
	t.Helper()
	plane := still.Get(t)
	namespace := plane.Namespace(t)
	list := func(ctx context.Context) (objects []client.Object, _ error) {
		secrets := listInForm(testKinds["Secret"], "unstructured").(*unstructured.UnstructuredList)
		err := plane.Client.List(ctx, secrets, client.InNamespace(namespace))
		for i := range secrets.Items {
			objects = append(objects, &secrets.Items[i])
		}
		return objects, err
	}
	f.build(t, plane.Client, namespace, plane.Namespace(t))
	must(t, garbage.Collect(t.Context(), plane.Client, list))
	f.deleteFirst(t, plane.Client, namespace)
	must(t, garbage.Collect(t.Context(), plane.Client, list))
	return survivors(t, plane.Client, namespace)
}

func TestCollectorMatchesTheRealOne(t *testing.T) {
	of := func(name string, owners ...string) member { return member{name: name, owners: owners} }
	held := func(m member) member { m.held = true; return m }
	loose := func(m member) member { m.loose = true; return m }
	for name, tc := range map[string]struct {
		members []member
		policy  metav1.DeletionPropagation
		want    []string
	}{
		"background":                {[]member{of("a"), of("b", "a"), of("c", "b")}, "Background", nil},
		"background, owner held":    {[]member{held(of("a")), of("b", "a")}, "Background", []string{"a deleting [example.com/hold]", "b <a"}},
		"background, another owner": {[]member{of("a"), of("b"), of("c", "a", "b")}, "Background", []string{"b", "c <b"}},
		"orphan":                    {[]member{of("a"), of("b", "a"), of("c", "b")}, "Orphan", []string{"b", "c <b"}},
		"foreground":                {[]member{of("a"), of("b", "a"), of("c", "b")}, "Foreground", nil},
		"foreground, owner held":    {[]member{held(of("a")), of("b", "a")}, "Foreground", []string{"a deleting [example.com/hold]"}},
		"foreground, held child that does not block": {[]member{of("a"), loose(held(of("b", "a")))}, "Foreground", []string{"b <a deleting [example.com/hold]"}},
		"foreground, grandchild held": {[]member{of("a"), of("b", "a"), held(of("c", "b"))}, "Foreground", []string{
			"a deleting [foregroundDeletion]", "b <a deleting [foregroundDeletion]", "c <b deleting [example.com/hold]",
		}},
		"foreground, owners of each other": {[]member{of("a", "b"), of("b", "a")}, "Foreground", nil},
		"stale owner":                      {[]member{of("a"), of("b", "stale")}, "", []string{"a"}},
		"stale and live owners":            {[]member{of("a"), of("b", "stale", "region")}, "", []string{"a", "b <region"}},
		"owner in another namespace":       {[]member{of("a", "abroad")}, "", nil},
		"owner of an unknown kind":         {[]member{of("a", "unknown")}, "", []string{"a <unknown"}},
	} {
		t.Run(name, func(t *testing.T) {
			f := family{tc.members, tc.policy}
			if d := cmp.Diff(tc.want, collectBoth(t, f)); d != "" {
				t.Errorf("both collectors (-want +got):\n%s", d)
			}
			if d := cmp.Diff(tc.want, collectOnServer(t, f)); d != "" {
				t.Errorf("garbage.Collect on a real server (-want +got):\n%s", d)
			}
		})
	}
}

// The real collector works in parallel, so genFamily keeps to shapes whose end
// does not depend on its order: trees with finalizers, or graphs without.
var genFamily = rapid.Custom(func(t *rapid.T) family {
	f := family{policy: rapid.SampledFrom([]metav1.DeletionPropagation{"Foreground", "Background", "Orphan"}).Draw(t, "policy")}
	tree := rapid.Bool().Draw(t, "tree")
	var names []string
	for i := range 6 {
		m := member{name: fmt.Sprint("s", i), held: tree && oneIn(t, 3, "held"), loose: !tree && rapid.Bool().Draw(t, "loose")}
		switch {
		case i > 0 && tree:
			m.owners = []string{rapid.SampledFrom(names).Draw(t, "owner")}
		case i > 0:
			m.owners = rapid.SliceOfNDistinct(rapid.SampledFrom(names), 0, 2, rapid.ID).Draw(t, "owners")
		}
		f.members, names = append(f.members, m), append(names, m.name)
	}
	return f
})

// The real collector is rate-limited, so this takes a few fixed draws.
func TestCollectorMatchesTheRealOneOnRandomFamilies(t *testing.T) {
	for seed := range 12 {
		collectBoth(t, genFamily.Example(seed))
	}
}

func TestDeletedNamespaceRefusesCreatesAndIsEmptied(t *testing.T) {
	plane, cluster := collected.Get(t), newCluster(t, sim.Options{})
	for name, c := range map[string]client.Client{"real": plane.Client, "simulated": cluster.Client()} {
		t.Run(name, func(t *testing.T) {
			ctx := t.Context()
			ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "deleted-"}}
			must(t, c.Create(ctx, ns))
			family{members: []member{{name: "free"}, {name: "held", held: true}}}.build(t, c, ns.Name, ns.Name)
			must(t, c.Delete(ctx, ns))
			eventually(t, func() string {
				must(t, cluster.CollectGarbage(ctx))
				return cmp.Diff([]string{"held deleting [example.com/hold]"}, survivors(t, c, ns.Name))
			})
			if err := c.Create(ctx, secret(ns.Name, "late")); !apierrors.IsForbidden(err) || !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				t.Errorf("create = %v, want Forbidden because the namespace is terminating", err)
			}
			must(t, c.Patch(ctx, secret(ns.Name, "held"), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
			eventually(t, func() string {
				must(t, cluster.CollectGarbage(ctx))
				if err := c.Get(ctx, client.ObjectKeyFromObject(ns), ns); !apierrors.IsNotFound(err) {
					return fmt.Sprint("the namespace is still there: ", err)
				}
				return ""
			})
		})
	}
}

func TestCollectorLooksAgainOnceAnOwnersKindIsServed(t *testing.T) {
	cluster := newCluster(t, sim.Options{})
	c := cluster.Client()
	family{members: []member{{name: "a", owners: []string{"unknown"}}}}.build(t, c, "shop", "abroad")
	must(t, cluster.CollectGarbage(t.Context()))
	_, err := c.IsObjectNamespaced(untyped(schema.GroupVersionKind{Group: "example.net", Version: "v1", Kind: "Unknown"}, "", ""))
	must(t, err)
	must(t, cluster.CollectGarbage(t.Context()))
	if left := survivors(t, c, "shop"); left != nil {
		t.Errorf("%v is left, though its owner is known to be gone", left)
	}
}

func TestCollectGarbageStopsWithItsContext(t *testing.T) {
	cluster := newCluster(t, sim.Options{})
	family{members: []member{{name: "a", owners: []string{"stale"}}}}.build(t, cluster.Client(), "shop", "abroad")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := cluster.CollectGarbage(ctx); err == nil || len(survivors(t, cluster.Client(), "shop")) != 1 {
		t.Errorf("CollectGarbage = %v, want an error and nothing collected", err)
	}
}
