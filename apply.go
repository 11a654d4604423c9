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

// OwnConfig sets the owner, labels and annotations on an apply configuration, in memory, as
// [ownership.SetInheritedDataAndOwnership] does for an object. Labels and annotations that
// config already has take precedence. On error config is unchanged.
//
// OwnConfig returns an error if the stored object may not be taken over. It makes no
// request if the cached object's metadata is up to date. Otherwise it reads the object and
// the owner from the API server, as [Writer.EnsureObject] does.
//
// OwnConfig also sets config's resourceVersion. The apply, even a forced one, then fails
// with a conflict if the object has been created, changed or deleted in the meantime.
// outcome.Of retries such a conflict without reporting it. Build a new config for each
// apply.
//
// For a Secret, OwnConfig returns an error, because the API server can quote all of a
// Secret's values when it rejects a patch. Use [Writer.Ensure] instead.
func (w *Writer) OwnConfig(ctx context.Context, owner client.Object, config runtime.ApplyConfiguration, opts ownership.Options) (ownership.Result, error) {
	a, err := w.decodeConfig(config)
	if err != nil {
		return ownership.Result{}, err
	}
	c, err := w.newChild(owner, a.GroupVersionKind(), a.Unstructured)
	if err != nil {
		return ownership.Result{}, err
	}
	a.SetNamespace(c.key.Namespace)
	stored := a.cached(ctx)
	if c.key.Namespace != "" && (stored == nil || stored.GetNamespace() == "") {
		if err := c.resolveNamespace(a.Unstructured); err != nil {
			return ownership.Result{}, c.wrapError(err)
		}
		a.SetNamespace(c.key.Namespace)
	}
	inherited, _, err := opts.Metadata(owner)
	if err != nil {
		return ownership.Result{}, c.wrapError(err)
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
	if stored == nil || plan(stored) != nil || res.Changed {
		if stored, err = a.get(ctx); err == nil {
			err = plan(stored)
		}
		if err == nil && res.Changed {
			err = cmp.Or(checkRetained(stored, next, owner), c.authorize(ctx, stored, next))
		}
		if err != nil {
			return ownership.Result{}, c.wrapError(err)
		}
	}
	a.copyManagedMetadata(next, c.owner, opts.Manager)
	a.lockTo(stored)
	return res, c.wrapError(a.encode())
}

// checkRetained returns an error if an earlier apply recorded Retain but could not remove
// the owner reference.
func checkRetained(stored client.Object, next metav1.Object, owner client.Object) error {
	if stored == nil || !metav1.IsControlledBy(stored, owner) || metav1.IsControlledBy(next, owner) {
		return nil
	}
	if rec, _ := record.Read(stored); !rec.Retained() {
		return nil
	}
	return fault.Preconditions.Errorf("it is to be retained, and has an owner reference that your field manager did not apply; remove that by hand, or with EnsureObject")
}

// metadataOf returns stored's metadata without copying its maps. stored is nil if the
// object does not exist.
func metadataOf(stored client.Object, key client.ObjectKey) *metav1.PartialObjectMetadata {
	m := metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}
	if stored != nil {
		m.UID = stored.GetUID()
		m.ResourceVersion = stored.GetResourceVersion()
		m.Labels = stored.GetLabels()
		m.Annotations = stored.GetAnnotations()
		m.OwnerReferences = stored.GetOwnerReferences()
	}
	return &metav1.PartialObjectMetadata{ObjectMeta: m}
}

// StampConfig is like [Result.Stamp] for the apply configuration of a workload. The
// workload can be a CronJob, or any kind that has its pod template at spec.template.
// StampConfig always adds the stamp to config, because an apply removes the fields that it
// omits. It reports whether the stored workload's stamp differs.
//
// If the cached workload already has the stamp, StampConfig makes no request. Otherwise it
// reads the workload from the API server. If the stamp differs, it also checks that the
// owner is up to date and calls [Result.Confirm].
//
// Like [Writer.OwnConfig], it sets config's resourceVersion to that of the workload it
// read. If you use both, call OwnConfig first.
func (r Result) StampConfig(ctx context.Context, config runtime.ApplyConfiguration, name string, keys ...string) (changed bool, err error) {
	s, err := r.stampOf(name, keys)
	if err != nil {
		return false, err
	}
	a, err := r.stored.writer.decodeConfig(config)
	if err != nil {
		return false, wrapSecretError(r.stored.key(), err)
	}
	confirm := func(ctx context.Context) error {
		// An included digest may come from the owner's spec.
		owner, err := live.Identify(r.stored.owner, a.objects.Client.Scheme())
		if err == nil {
			err = (&ownerCheck{Owner: owner, reader: a.objects.Live}).requireSameSpec(ctx)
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

func (a *applyConfig) stamp(ctx context.Context, s stamp, confirm func(context.Context) error) (changed bool, err error) {
	path := []string{"spec", "template", "metadata", "annotations"}
	if a.GetKind() == "CronJob" {
		path = slices.Insert(path, 0, "spec", "jobTemplate")
	}
	if _, found, _ := unstructured.NestedFieldNoCopy(a.Object, path[:len(path)-2]...); !found {
		return false, fault.Invalid.Errorf("it has no pod template; set that first")
	}
	wanted, _, _ := unstructured.NestedStringMap(a.Object, path...) // Missing or null annotations count as empty.
	annotationsOf := func(stored client.Object) (annotations map[string]string) {
		if stored != nil {
			content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(stored) // It was decoded from JSON, so it converts.
			annotations, _, _ = unstructured.NestedStringMap(content, path...)
		}
		return annotations
	}
	// If OwnConfig read a different version than the cache has, config must stay locked to
	// that version.
	stored := a.cached(ctx)
	locked := a.GetResourceVersion()
	if stored == nil || locked != "" && locked != stored.GetResourceVersion() || !s.isOn(annotationsOf(stored)) {
		if stored, err = a.get(ctx); err != nil {
			return false, err
		}
	}
	a.lockTo(stored)
	if locked != "" && locked != a.GetResourceVersion() {
		return false, fmt.Errorf("it has %w", ErrStale)
	}
	have := annotationsOf(stored)
	if s, err = s.forTemplate(ctx, have, false); err != nil {
		return false, err
	}
	changed = !s.isOn(have)
	if changed {
		if err := confirm(ctx); err != nil {
			return false, err
		}
	}
	if err := unstructured.SetNestedStringMap(a.Object, s.addTo(wanted, have), path...); err != nil {
		return false, fault.Invalid.Errorf("its pod template's metadata is not an object")
	}
	return changed, a.encode()
}
