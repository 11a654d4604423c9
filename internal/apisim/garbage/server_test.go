package garbage_test

import (
	"context"
	"errors"
	"os"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit/internal/apisim/garbage"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// The server has no collector. The tests of secrettest/sim compare this
// package's with the real one.
var server controlplane.Shared

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	code := m.Run()
	server.Stop()
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refTo(owner *corev1.Secret) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: owner.Name, UID: owner.UID}
}

var goneOwner = metav1.OwnerReference{APIVersion: "v1", Kind: "Secret", Name: "gone", UID: "gone"}

func createSecret(t *testing.T, namespace, name string, owners ...metav1.OwnerReference) *corev1.Secret {
	t.Helper()
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, OwnerReferences: owners}}
	must(t, server.Get(t).Client.Create(t.Context(), s))
	return s
}

// reread lists those of the objects that still exist.
func reread(c client.Client, objects ...client.Object) func(context.Context) ([]client.Object, error) {
	return func(ctx context.Context) (found []client.Object, _ error) {
		for _, obj := range objects {
			obj = obj.DeepCopyObject().(client.Object)
			gvk, err := c.GroupVersionKindFor(obj)
			if err == nil {
				err = c.Get(ctx, client.ObjectKeyFromObject(obj), obj)
			}
			if client.IgnoreNotFound(err) != nil {
				return nil, err
			}
			if err == nil {
				obj.GetObjectKind().SetGroupVersionKind(gvk)
				found = append(found, obj)
			}
		}
		return found, nil
	}
}

func wantLeft(t *testing.T, want []string, objects ...client.Object) {
	t.Helper()
	left, err := reread(server.Get(t).Client, objects...)(t.Context())
	must(t, err)
	var names []string
	for _, obj := range left {
		names = append(names, obj.GetName())
	}
	if d := cmp.Diff(want, names); d != "" {
		t.Errorf("objects left (-want +got):\n%s", d)
	}
}

func TestCollectReadsButNeverWritesWhatIsNotListed(t *testing.T) {
	plane := server.Get(t)
	ns := plane.Namespace(t)
	owner, unlisted := createSecret(t, ns, "owner"), createSecret(t, ns, "unlisted", goneOwner)
	owned, stray := createSecret(t, ns, "owned", refTo(owner)), createSecret(t, ns, "stray", goneOwner)
	must(t, garbage.Collect(t.Context(), plane.Client, reread(plane.Client, owned, stray)))
	wantLeft(t, []string{"owner", "unlisted", "owned"}, owner, unlisted, owned, stray)
}

func TestCollectYieldsToAnotherWriter(t *testing.T) {
	plane := server.Get(t)
	c, ctx := plane.Client, t.Context()
	for name, tc := range map[string]struct {
		interfere func(stray, owner *corev1.Secret) error // just after the first list
		want      []string
	}{
		"deleted": {func(stray, _ *corev1.Secret) error { return c.Delete(ctx, stray) }, nil},
		"changed": {func(stray, _ *corev1.Secret) error {
			stray.Labels = map[string]string{"a": "b"}
			return c.Update(ctx, stray)
		}, nil},
		"adopted": {func(stray, owner *corev1.Secret) error {
			stray.OwnerReferences = []metav1.OwnerReference{refTo(owner)}
			return c.Update(ctx, stray)
		}, []string{"stray"}},
		"created again": {func(stray, _ *corev1.Secret) error {
			return errors.Join(c.Delete(ctx, stray), c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: stray.Namespace, Name: stray.Name}}))
		}, []string{"stray"}},
	} {
		t.Run(name, func(t *testing.T) {
			ns := plane.Namespace(t)
			owner, stray, next := createSecret(t, ns, "owner"), createSecret(t, ns, "stray", goneOwner), createSecret(t, ns, "next", goneOwner)
			first := true
			must(t, garbage.Collect(ctx, c, func(ctx context.Context) ([]client.Object, error) {
				objects, err := reread(c, stray, next)(ctx)
				if first {
					first = false
					must(t, tc.interfere(stray, owner))
				}
				return objects, err
			}))
			wantLeft(t, tc.want, stray, next)
		})
	}
}

func TestCollectRemovesADeletedNamespaceOnceItIsEmpty(t *testing.T) {
	c, ctx := server.Get(t).Client, t.Context()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "deleted-"}}
	must(t, c.Create(ctx, ns))
	orphaning, held := createSecret(t, ns.Name, "orphaning"), createSecret(t, ns.Name, "held")
	setFinalizers := func(s *corev1.Secret, names ...string) {
		patch := client.MergeFrom(s.DeepCopy())
		s.Finalizers = names
		must(t, c.Patch(ctx, s, patch))
	}
	setFinalizers(orphaning, metav1.FinalizerOrphanDependents)
	setFinalizers(held, "example.com/hold")
	must(t, c.Delete(ctx, ns))
	must(t, garbage.Collect(ctx, c, reread(c, ns, orphaning, held)))
	wantLeft(t, []string{ns.Name, "held"}, ns, orphaning, held)
	setFinalizers(held)
	must(t, garbage.Collect(ctx, c, reread(c, ns, orphaning, held)))
	wantLeft(t, nil, ns, orphaning, held)
}

func TestCollectReturnsTheErrorOfList(t *testing.T) {
	broken := errors.New("broken")
	err := garbage.Collect(t.Context(), nil, func(context.Context) ([]client.Object, error) { return nil, broken })
	if !errors.Is(err, broken) {
		t.Errorf("Collect = %v, want %v", err, broken)
	}
}
