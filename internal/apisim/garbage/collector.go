package garbage

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Manager is the field manager that Kubernetes' garbage collector writes as.
const Manager = "kube-controller-manager"

// A Cluster is the API that the collector uses. The objects that it returns must have
// their kinds set, and the collector does not modify them. A write returns Conflict
// or NotFound if the object has changed since it was read.
type Cluster interface {
	// List returns the current state of the objects to collect from.
	List(ctx context.Context) ([]client.Object, error)
	// Namespaced reports whether a kind is namespaced. If the kind is not served, it
	// returns an error that satisfies meta.IsNoMatchError.
	Namespaced(gvk schema.GroupVersionKind) (bool, error)
	// Get returns nil for an object that does not exist.
	Get(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (client.Object, error)
	// Edit stores the change that edit makes to a copy of obj's metadata.
	Edit(ctx context.Context, obj client.Object, edit func(metav1.Object)) error
	Delete(ctx context.Context, obj client.Object, policy metav1.DeletionPropagation) error
	// Finalize clears the spec.finalizers of a namespace.
	Finalize(ctx context.Context, namespace client.Object) error
}

// Run collects garbage until nothing changes:
//
//   - It deletes an object if none of its owners exists. If only some of them exist,
//     it removes the references to the others.
//   - It completes foreground and orphan deletes, as far as finalizers allow.
//   - It empties and removes deleted namespaces, as far as finalizers allow.
//
// An owner exists if an object with its kind, name and UID is in the dependent's
// namespace or is cluster-scoped. An object that has an owner of an unknown kind is
// left alone. If another writer changes an object first, Run lists the objects again.
func Run(ctx context.Context, cluster Cluster) error {
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		objects, err := cluster.List(ctx)
		if err != nil {
			return err
		}
		p := newPass(cluster, objects)
		switch err := p.run(ctx); {
		case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		case err != nil || !p.changed:
			return err
		}
	}
}

// A pass visits each listed object, and keeps the list up to date as it writes.
type pass struct {
	cluster Cluster
	objects []client.Object // an element is nil once its object is removed
	byUID   map[types.UID]int
	changed bool
}

func newPass(cluster Cluster, objects []client.Object) *pass {
	p := &pass{cluster: cluster, objects: slices.Clone(objects), byUID: make(map[types.UID]int, len(objects))}
	for i, obj := range objects {
		p.byUID[obj.GetUID()] = i
	}
	return p
}

// run checks all dependents before it finishes any delete. Otherwise an owner could
// be removed before its propagation policy was applied to its dependents.
func (p *pass) run(ctx context.Context) error {
	for _, step := range []func(context.Context, int) error{p.checkOwners, p.finishDelete} {
		for i := range p.objects {
			if p.objects[i] == nil {
				continue
			}
			if err := step(ctx, i); err != nil {
				return err
			}
		}
		if p.changed {
			break
		}
	}
	return nil
}

func (p *pass) checkOwners(ctx context.Context, i int) error {
	obj := p.objects[i]
	refs := obj.GetOwnerReferences()
	if len(refs) == 0 || obj.GetDeletionTimestamp() != nil {
		return nil
	}
	var remaining []metav1.OwnerReference
	var awaited bool
	for _, ref := range refs {
		owner, resolved, err := p.owner(ctx, obj, ref)
		switch {
		case err != nil || !resolved:
			return err
		case owner == nil:
		case deletingWith(owner, metav1.FinalizerDeleteDependents):
			awaited = true
		default:
			remaining = append(remaining, ref)
		}
	}
	if len(remaining) == len(refs) {
		return nil
	}
	if len(remaining) > 0 {
		return p.edit(ctx, i, func(obj metav1.Object) { obj.SetOwnerReferences(remaining) })
	}
	dependents := p.dependents(obj)
	if !awaited || len(dependents) == 0 {
		return p.delete(ctx, i, policyOf(obj))
	}
	// Objects that own each other would block each other's deletion forever.
	if slices.ContainsFunc(dependents, func(d int) bool { return deletingWith(p.objects[d], metav1.FinalizerDeleteDependents) }) {
		if err := p.edit(ctx, i, unblockOwners); err != nil {
			return err
		}
	}
	return p.delete(ctx, i, metav1.DeletePropagationForeground)
}

// owner returns the owner that ref refers to, or nil if it does not exist. If
// resolved is false, the reference cannot be looked up and the owner may exist.
func (p *pass) owner(ctx context.Context, dependent client.Object, ref metav1.OwnerReference) (owner client.Object, resolved bool, err error) {
	gvk := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind)
	namespaced, err := p.cluster.Namespaced(gvk)
	if meta.IsNoMatchError(err) || namespaced && dependent.GetNamespace() == "" {
		return nil, false, nil
	}
	if err != nil {
		return nil, false, err
	}
	key := client.ObjectKey{Name: ref.Name}
	if namespaced {
		key.Namespace = dependent.GetNamespace()
	}
	if i, ok := p.byUID[ref.UID]; ok {
		if listed := p.objects[i]; listed != nil && client.ObjectKeyFromObject(listed) == key && kindOf(listed).GroupKind() == gvk.GroupKind() {
			return listed, true, nil
		}
	}
	owner, err = p.cluster.Get(ctx, gvk, key)
	if err != nil || owner == nil || owner.GetUID() != ref.UID {
		return nil, true, err
	}
	return owner, true, nil
}

// policyOf returns the propagation policy that obj's finalizers select. It ignores
// the default policy of obj's kind.
func policyOf(obj client.Object) metav1.DeletionPropagation {
	switch {
	case slices.Contains(obj.GetFinalizers(), metav1.FinalizerDeleteDependents):
		return metav1.DeletePropagationForeground
	case slices.Contains(obj.GetFinalizers(), metav1.FinalizerOrphanDependents):
		return metav1.DeletePropagationOrphan
	}
	return metav1.DeletePropagationBackground
}

func unblockOwners(obj metav1.Object) {
	refs := obj.GetOwnerReferences()
	for i, ref := range refs {
		if ref.BlockOwnerDeletion != nil {
			refs[i].BlockOwnerDeletion = new(bool)
		}
	}
	obj.SetOwnerReferences(refs)
}

func (p *pass) finishDelete(ctx context.Context, i int) error {
	obj := p.objects[i]
	if obj.GetDeletionTimestamp() == nil {
		return nil
	}
	ownedByIt := func(ref metav1.OwnerReference) bool { return ref.UID == obj.GetUID() }
	switch {
	case deletingWith(obj, metav1.FinalizerOrphanDependents):
		for _, d := range p.dependents(obj) {
			if err := p.edit(ctx, d, func(d metav1.Object) { d.SetOwnerReferences(without(d.GetOwnerReferences(), ownedByIt)) }); err != nil {
				return err
			}
		}
		return p.dropFinalizer(ctx, i, metav1.FinalizerOrphanDependents)
	case deletingWith(obj, metav1.FinalizerDeleteDependents):
		for _, d := range p.dependents(obj) {
			for _, ref := range p.objects[d].GetOwnerReferences() {
				if ownedByIt(ref) && ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion {
					return nil
				}
			}
		}
		return p.dropFinalizer(ctx, i, metav1.FinalizerDeleteDependents)
	case kindOf(obj).GroupKind() == schema.GroupKind{Kind: "Namespace"}:
		return p.emptyNamespace(ctx, i)
	}
	return nil
}

func (p *pass) emptyNamespace(ctx context.Context, i int) error {
	name := p.objects[i].GetName()
	empty := true
	for j, obj := range p.objects {
		if obj == nil || obj.GetNamespace() != name {
			continue
		}
		empty = false
		if err := p.delete(ctx, j, metav1.DeletePropagationBackground); err != nil {
			return err
		}
	}
	if !empty {
		return nil
	}
	return p.write(ctx, i, func(ns client.Object) error { return p.cluster.Finalize(ctx, ns) })
}

// dependents returns the indexes of owner's dependents. A namespaced owner can only
// have dependents in its own namespace.
func (p *pass) dependents(owner client.Object) []int {
	uid, namespace := owner.GetUID(), owner.GetNamespace()
	var found []int
	for i, obj := range p.objects {
		if obj != nil && (namespace == "" || obj.GetNamespace() == namespace) &&
			slices.ContainsFunc(obj.GetOwnerReferences(), func(ref metav1.OwnerReference) bool { return ref.UID == uid }) {
			found = append(found, i)
		}
	}
	return found
}

func (p *pass) dropFinalizer(ctx context.Context, i int, name string) error {
	return p.edit(ctx, i, func(obj metav1.Object) {
		obj.SetFinalizers(without(obj.GetFinalizers(), func(f string) bool { return f == name }))
	})
}

func (p *pass) edit(ctx context.Context, i int, edit func(metav1.Object)) error {
	return p.write(ctx, i, func(obj client.Object) error { return p.cluster.Edit(ctx, obj, edit) })
}

func (p *pass) delete(ctx context.Context, i int, policy metav1.DeletionPropagation) error {
	return p.write(ctx, i, func(obj client.Object) error { return p.cluster.Delete(ctx, obj, policy) })
}

// write changes an object, and reads the result back into p.objects.
func (p *pass) write(ctx context.Context, i int, change func(client.Object) error) error {
	before := p.objects[i]
	if before == nil {
		return nil
	}
	if err := change(before); err != nil {
		return err
	}
	after, err := p.cluster.Get(ctx, kindOf(before), client.ObjectKeyFromObject(before))
	if err != nil {
		return err
	}
	if after != nil && after.GetUID() != before.GetUID() {
		after = nil
	}
	p.objects[i] = after
	p.changed = p.changed || after == nil || after.GetResourceVersion() != before.GetResourceVersion()
	return nil
}

func kindOf(obj client.Object) schema.GroupVersionKind { return obj.GetObjectKind().GroupVersionKind() }

func deletingWith(obj client.Object, finalizer string) bool {
	return obj.GetDeletionTimestamp() != nil && slices.Contains(obj.GetFinalizers(), finalizer)
}

// without removes the unwanted items. It returns nil if none are left, which is how
// the server stores an empty list.
func without[T any](items []T, unwanted func(T) bool) []T {
	items = slices.DeleteFunc(items, unwanted)
	if len(items) == 0 {
		return nil
	}
	return items
}
