package secretkit

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/ownership"
)

// OwnConfig gives an apply configuration its owner, labels and annotations, in memory, as
// ownership.SetInheritedDataAndOwnership does for an object. Labels and annotations
// that config has already win. On error config is untouched.
//
// It looks at the stored object, and refuses one that may not be taken over. If the
// cached copy's metadata is right, it makes no request. Otherwise it reads the object
// and the owner live, as EnsureObject does.
//
// It also sets config's resourceVersion. So an apply, even a forced one, fails with a
// conflict unless the object is still as it was seen, or still absent. outcome.Of
// retries that quietly. Build a new config for each apply.
//
// For a Secret, use Ensure: the server can answer a patch with all of its values.
func (w *Writer) OwnConfig(ctx context.Context, owner client.Object, config runtime.ApplyConfiguration, opts ownership.Options) (ownership.Result, error) {
	a, err := w.decode(config)
	if err != nil {
		return ownership.Result{}, err
	}
	c, err := w.child(owner, a.GroupVersionKind(), a.Unstructured)
	if err != nil {
		return ownership.Result{}, err
	}
	a.SetNamespace(c.key.Namespace)
	inherited, _, err := opts.Metadata(owner)
	if err != nil {
		return ownership.Result{}, c.fail(err)
	}
	opts.Fixed.Labels = labels.Merge(opts.Fixed.Labels, pick(a.GetLabels(), slices.Collect(maps.Keys(inherited.Labels))))
	opts.Fixed.Annotations = labels.Merge(opts.Fixed.Annotations, pick(a.GetAnnotations(), slices.Collect(maps.Keys(inherited.Annotations))))
	var next *metav1.PartialObjectMetadata
	var res ownership.Result
	plan := func(stored client.Object) (err error) {
		next = metadataOf(stored, c.key)
		res, err = ownership.SetInheritedDataAndOwnership(owner, next, w.Client.Scheme(), opts)
		return err
	}
	stored := a.cached(ctx)
	if stored == nil || plan(stored) != nil || res.Changed {
		if stored, err = a.get(ctx); err == nil {
			err = plan(stored)
		}
		if err == nil && res.Changed {
			err = cmp.Or(checkRetained(stored, next, owner), c.authorize(ctx, stored, next))
		}
		if err != nil {
			return ownership.Result{}, c.fail(err)
		}
	}
	a.takeOurs(next, c.owner, opts.Manager)
	a.lockTo(stored)
	return res, c.fail(a.encode())
}

// checkRetained fails if an apply has recorded Retain, and has not been able to remove the owner reference.
func checkRetained(stored client.Object, next metav1.Object, owner client.Object) error {
	if stored == nil || !metav1.IsControlledBy(stored, owner) || metav1.IsControlledBy(next, owner) {
		return nil
	}
	if rec, _ := record.Read(stored); !rec.Retained() {
		return nil
	}
	return fault.Preconditions.Errorf("it is to be retained, and has an owner reference that your field manager did not apply; remove that by hand, or with EnsureObject")
}

// metadataOf shares stored's maps. stored is nil if the object is absent.
func metadataOf(stored client.Object, key client.ObjectKey) *metav1.PartialObjectMetadata {
	m := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	if stored != nil {
		m.UID, m.ResourceVersion = stored.GetUID(), stored.GetResourceVersion()
		m.Labels, m.Annotations, m.OwnerReferences = stored.GetLabels(), stored.GetAnnotations(), stored.GetOwnerReferences()
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: m}
}

// StampConfig is Stamp for the apply configuration of a workload: a CronJob, or any kind
// with its pod template at spec.template. It always puts the stamp into config, since
// an apply removes what it leaves out, and reports whether the stored one differs.
//
// If so, it calls Confirm and checks the live owner; otherwise it makes no request.
// Like Writer.OwnConfig, which has to
// come first if it is used, it locks config to the version of the workload that it saw.
func (r Result) StampConfig(ctx context.Context, config runtime.ApplyConfiguration, name string, keys ...string) (changed bool, err error) {
	s, err := r.stampOf(name, keys)
	if err != nil {
		return false, err
	}
	a, err := r.stored.writer.decode(config)
	if err != nil {
		return false, about(r.stored.key(), err)
	}
	confirm := func(ctx context.Context) error {
		// An included digest may come from the owner's spec.
		owner, err := live.Identify(r.stored.owner, a.objects.Client.Scheme())
		if err == nil {
			err = (&ownerCheck{Owner: owner, reader: a.objects.Live}).current(ctx)
		}
		if err != nil {
			return err
		}
		return r.Confirm(ctx)
	}
	if changed, err = a.stamp(ctx, s, confirm); err != nil {
		return false, fmt.Errorf("stamping %s %s: %w", a.GetKind(), a.GetName(), err)
	}
	return changed, nil
}

func (a *application) stamp(ctx context.Context, s stamp, confirm func(context.Context) error) (changed bool, err error) {
	path := []string{"spec", "template", "metadata", "annotations"}
	if a.GetKind() == "CronJob" {
		path = slices.Insert(path, 0, "spec", "jobTemplate")
	}
	if _, found, _ := unstructured.NestedFieldNoCopy(a.Object, path[:len(path)-2]...); !found {
		return false, fault.Invalid.Errorf("it has no pod template; set that first")
	}
	wanted, _, _ := unstructured.NestedStringMap(a.Object, path...) // Where it has none, or nulls, it gets new ones.
	annotationsOf := func(stored client.Object) (annotations map[string]string) {
		if stored != nil {
			content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(stored) // It came from JSON.
			annotations, _, _ = unstructured.NestedStringMap(content, path...)
		}
		return annotations
	}
	// If OwnConfig has seen another version than the cache has, the lock is to that one.
	stored, locked := a.cached(ctx), a.GetResourceVersion()
	if stored == nil || locked != "" && locked != stored.GetResourceVersion() || !s.isOn(annotationsOf(stored)) {
		if stored, err = a.get(ctx); err != nil {
			return false, err
		}
	}
	if a.lockTo(stored); locked != "" && locked != a.GetResourceVersion() {
		return false, fmt.Errorf("it has %w", ErrStale)
	}
	have := annotationsOf(stored)
	if changed = !s.isOn(have); changed {
		if err := confirm(ctx); err != nil {
			return false, err
		}
	}
	if err := unstructured.SetNestedStringMap(a.Object, s.added(wanted, have), path...); err != nil {
		return false, fault.Invalid.Errorf("its pod template's metadata is not an object")
	}
	return changed, a.encode()
}
