package child

import (
	"cmp"
	"context"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/ownership"
)

// OwnConfig implements secretkit.Writer.OwnConfig.
func OwnConfig(ctx context.Context, clients live.Objects, owner client.Object, config runtime.ApplyConfiguration, opts ownership.Options) (ownership.Result, error) {
	a, err := decodeConfig(clients, config)
	if err != nil {
		return ownership.Result{}, err
	}
	c, err := newChild(clients, owner, a.GroupVersionKind(), a.Unstructured)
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
	opts.Fixed.Labels = labels.Merge(opts.Fixed.Labels, plan.Pick(a.GetLabels(), slices.Collect(maps.Keys(inherited.Labels))))
	opts.Fixed.Annotations = labels.Merge(opts.Fixed.Annotations, plan.Pick(a.GetAnnotations(), slices.Collect(maps.Keys(inherited.Annotations))))
	var next *metav1.PartialObjectMetadata
	var res ownership.Result
	claim := func(stored client.Object) (err error) {
		next = metadataOf(stored, c.key)
		res.Changed, res.Clashes, err = own.Set(&c.owner, next, (*own.Options)(&opts))
		return err
	}
	if stored == nil || claim(stored) != nil || res.Changed {
		if stored, err = a.get(ctx); err == nil {
			err = claim(stored)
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
