package enginetest

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
)

func labelled(labels pairs) ownership.Options {
	return ownership.Options{Fixed: metadata.Set{Labels: labels}}
}

func (w *world) child() *corev1.ConfigMap {
	w.t.Helper()
	c := &corev1.ConfigMap{}
	must(w.t, w.api.Get(ctx, w.key(), c))
	return c
}

func (w *world) ensureChild(owner client.Object, value string, opts ownership.Options) (controllerutil.OperationResult, error) {
	c := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
	return w.EnsureObject(ctx, owner, c, opts, func() error {
		if c.Data == nil {
			c.Data = pairs{}
		}
		c.Data["ours"] = value
		return nil
	})
}

func TestUpgradedObjectMatchesAFreshOne(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	type spec struct {
		Value  string
		Labels pairs
		Retain bool
	}
	genSpec := rapid.Custom(func(t *rapid.T) spec {
		word := rapid.SampledFrom([]string{"a", "b"})
		return spec{word.Draw(t, "value"), rapid.MapOfN(word, word, 0, 2).Draw(t, "labels"), rapid.Bool().Draw(t, "retain")}
	})
	rapid.Check(t, func(t *rapid.T) {
		old, next := genSpec.Draw(t, "old"), genSpec.Draw(t, "next")
		after := func(specs ...spec) string {
			w := newWorld(t)
			var opts ownership.Options
			for _, s := range specs {
				opts = labelled(s.Labels)
				opts.Retain = s.Retain
				_, err := w.ensureChild(w.owner, s.Value, opts)
				must(t, err)
			}
			requests := w.reads.Load() + w.writes.Load()
			operation, err := w.ensureChild(w.owner, next.Value, opts)
			must(t, err)
			same(t, "an idle call", fmt.Sprint("unchanged", requests), fmt.Sprint(string(operation), w.reads.Load()+w.writes.Load()))
			c := w.child()
			delete(c.Labels, ownership.Label)
			return fmt.Sprint(c.Data, c.Labels, len(c.OwnerReferences))
		}
		same(t, "the object", after(next), after(old, next))
	})
}

func TestObjectIsResetBeforeEachMutate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.name}, Data: pairs{"log": "passed"}}
	var seen []string
	mutate := func() error {
		seen = append(seen, c.Data["log"])
		c.Data["log"] += " mutated"
		return nil
	}
	w.beforeNextWrite(func() {
		theirs := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}, Data: pairs{"log": "stored"}}
		must(t, w.api.Create(ctx, theirs))
	})
	operation, err := w.EnsureObject(ctx, w.owner, c, ownership.Options{Adopt: true}, mutate)
	must(t, err)
	same(t, "what mutate saw", []string{"passed", "stored"}, seen)
	same(t, "operation", controllerutil.OperationResultUpdated, operation)
	same(t, "obj", w.child(), c)

	// obj now has a resourceVersion, and the object is gone.
	must(t, w.api.Delete(ctx, w.child()))
	operation, err = w.EnsureObject(ctx, w.owner, c, ownership.Options{}, nil)
	must(t, err)
	same(t, "operation for a reused obj", controllerutil.OperationResultCreated, operation)

	before := c.DeepCopy()
	_, err = w.EnsureObject(ctx, w.owner, c, ownership.Options{}, func() error { return errors.Join(mutate(), errNetwork) })
	fails(t, errNetwork, err)
	same(t, "obj after an error", before, c)
}

func TestMutateNeverChangesTheCachesCopy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, err := w.ensureChild(w.owner, "old", ownership.Options{})
	must(t, err)
	cached := w.child()
	w.cache = getter(func(_ client.ObjectKey, obj client.Object) error { *obj.(*corev1.ConfigMap) = *cached; return nil })
	_, err = w.ensureChild(w.owner, "new", ownership.Options{})
	must(t, err)
	same(t, "the cache, and the server", []string{"old", "new"}, []string{cached.Data["ours"], w.child().Data["ours"]})
}

func TestObjectNeedsACurrentOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.owner
	w.editOwner(func(c *corev1.ConfigMap) { c.Data, c.Finalizers = pairs{"value": "new"}, []string{"example.com/hold"} })
	for range 2 { // for a create, and for an update
		_, err := w.ensureChild(old, "old", ownership.Options{})
		fails(t, secretkit.ErrStale, err)
		_, err = w.ensureChild(w.owner, "new", ownership.Options{})
		must(t, err)
	}
	must(t, errors.Join(w.api.Delete(ctx, w.child()), w.api.Delete(ctx, w.owner)))
	_, err := w.ensureChild(w.owner, "new", ownership.Options{})
	fails(t, ownership.ErrOwnerGone, err)
}

func TestMutateCanNeitherTakeAnObjectNorLoseItsRecord(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}}
	must(t, w.api.Create(ctx, c))
	legacy := func() error {
		c.Labels, c.Annotations = pairs{"app": "db"}, nil
		return controllerutil.SetControllerReference(w.owner, c, w.api.Scheme())
	}
	_, err := w.EnsureObject(ctx, w.owner, c, ownership.Options{}, legacy)
	fails(t, ownership.ErrUnowned, err)

	opts := labelled(pairs{"team": "a"})
	for _, opts.Adopt = range []bool{true, false} {
		_, err = w.EnsureObject(ctx, w.owner, c, opts, legacy)
		must(t, err)
	}
	same(t, "writes", 1, w.writes.Load())
	same(t, "labels", pairs{"app": "db", "team": "a", ownership.Label: string(w.owner.UID)}, w.child().Labels)
}

func TestDefaultsThatMutateDropsAreNoUpdate(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
	for _, want := range []controllerutil.OperationResult{controllerutil.OperationResultCreated, controllerutil.OperationResultNone} {
		got, err := w.EnsureObject(ctx, w.owner, d, ownership.Options{}, func() error {
			d.Spec.Template = w.template()
			d.Spec.Selector = &metav1.LabelSelector{MatchLabels: d.Spec.Template.Labels}
			return nil
		})
		must(t, err)
		same(t, "operation", want, got)
	}
}

func TestUnstructuredAndClusterScopedObjects(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for kind, references := range map[string]int{"v1 ConfigMap": 1, "rbac.authorization.k8s.io/v1 ClusterRole": 0} {
		version, kind, _ := strings.Cut(kind, " ")
		for _, want := range []controllerutil.OperationResult{controllerutil.OperationResultCreated, controllerutil.OperationResultNone} {
			u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": version, "kind": kind}}
			u.SetName(w.name)
			got, err := w.EnsureObject(ctx, w.owner, u, labelled(pairs{"team": "a"}), nil)
			must(t, err)
			same(t, kind, fmt.Sprint(want, "a", references, true), fmt.Sprint(got, u.GetLabels()["team"], len(u.GetOwnerReferences()), u.GetUID() != ""))
		}
	}
}

func TestEnsureObjectRefusesMisuse(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
	errs := map[string]error{}
	_, errs["pass a whole one, with its name"] = w.EnsureObject(ctx, w.owner, &corev1.ConfigMap{}, ownership.Options{}, nil)
	_, errs["is a <nil>"] = w.EnsureObject(ctx, w.owner, nil, ownership.Options{}, nil)
	_, errs["PartialObjectMetadata"] = w.EnsureObject(ctx, w.owner, &metav1.PartialObjectMetadata{ObjectMeta: c.ObjectMeta}, ownership.Options{}, nil)
	_, errs["the owner or the scheme is nil"] = w.EnsureObject(ctx, nil, c, ownership.Options{}, nil)
	_, errs["changed its name"] = w.EnsureObject(ctx, w.owner, c, ownership.Options{}, func() error { c.Name = "other"; return nil })
	_, errs["field Live is nil"] = (&secretkit.Writer{Client: w.api}).EnsureObject(ctx, w.owner, c, ownership.Options{}, nil)
	for cause, err := range errs {
		if c := outcome.Of(ctx, err, outcome.Options{}).Condition; c.Reason != outcome.ReasonInvalidInput || !strings.Contains(c.Message, cause) {
			t.Errorf("got %s %q, want InvalidInput with %q", c.Reason, c.Message, cause)
		}
	}
	same(t, "writes", 0, w.writes.Load())
}

func TestRefusalOfASecretAsAnObjectIsMasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const value = "a-confidential-value"
	w.around = func(func() error) error {
		return apierrors.NewForbidden(corev1.Resource("secrets"), w.name, errors.New("a policy denies "+value))
	}
	for _, obj := range []client.Object{
		&corev1.Secret{Data: map[string][]byte{"a": []byte(value)}},
		&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "Secret", "stringData": map[string]any{"a": value}}},
	} {
		obj.SetName(w.name)
		if _, err := w.EnsureObject(ctx, w.owner, obj, ownership.Options{}, nil); !apierrors.IsForbidden(err) || strings.Contains(err.Error(), value) {
			t.Errorf("for a %T: %v", obj, err)
		}
	}
}

func TestMutateThatReplacesAnnotationsKeepsOthersRetain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: w.name}}
	for range 2 {
		_, retainErr := w.ensureChild(w.owner, "x", ownership.Options{Manager: "backup", Retain: true})
		_, err := w.EnsureObject(ctx, w.owner, c, ownership.Options{}, func() error { c.Annotations = pairs{"a": "b"}; return nil })
		must(t, errors.Join(retainErr, err))
	}
	same(t, "writes, and references", []int{2, 0}, []int{int(w.writes.Load()), len(w.child().OwnerReferences)})
}

func TestUnstructuredObjectMayHoldAnyGoType(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for range 2 {
		u := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": pairs{"a": "passed"}}}
		u.SetName(w.name)
		_, err := w.EnsureObject(ctx, w.owner, u, ownership.Options{}, func() error { u.Object["data"] = pairs{"a": "set"}; return nil })
		must(t, err)
	}
	same(t, "writes", 1, w.writes.Load())
}
