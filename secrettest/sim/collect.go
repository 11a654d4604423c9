package sim

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/apisim/garbage"
)

// CollectGarbage does the work of the garbage collector and the namespace controller,
// and repeats it until nothing changes:
//
//   - It deletes an object if none of its owners exists. If only some of them exist,
//     it removes the references to the others.
//   - It completes foreground and orphan deletes, as far as finalizers allow.
//   - It empties and removes deleted namespaces, as far as finalizers allow.
//
// An owner exists if an object with its kind, name and UID is in the dependent's
// namespace or is cluster-scoped. An object that has an owner of an unknown kind is
// left alone.
func (c *Cluster) CollectGarbage(ctx context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	if c.collected == c.progress() {
		return nil
	}
	if err := garbage.Run(ctx, collectable{c}); err != nil {
		return err
	}
	c.collected = c.progress()
	return nil
}

// progress changes whenever there may be new garbage. That happens when an object
// changes, and when a newly served kind makes an owner reference resolvable.
type progress struct {
	revision int64
	kinds    int
}

func (c *Cluster) progress() progress { return progress{c.store.revision(), c.kinds.kindCount()} }

// collectable implements garbage.Cluster. The caller must hold the cluster's lock.
type collectable struct{ cluster *Cluster }

func (c collectable) List(context.Context) ([]client.Object, error) {
	all := c.cluster.store.all()
	objects := make([]client.Object, len(all))
	for i, v := range all {
		objects[i] = v.object
	}
	return objects, nil
}

func (c collectable) Namespaced(gvk schema.GroupVersionKind) (bool, error) {
	k := c.cluster.kinds.lookup(gvk)
	if k == nil {
		return false, &meta.NoKindMatchError{GroupKind: gvk.GroupKind()}
	}
	return k.namespaced, nil
}

func (c collectable) Get(_ context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (client.Object, error) {
	if v := c.cluster.store.get(gvk.GroupKind(), key.Namespace, key.Name, newest); v != nil {
		return v.object, nil
	}
	return nil, nil
}

func (c collectable) Edit(_ context.Context, obj client.Object, edit func(metav1.Object)) error {
	v := c.versionOf(obj)
	obj = clone(obj)
	edit(obj)
	if err := c.cluster.trackUpdate(&request{kind: v.kind.storage(), manager: garbage.Manager}, v, obj); err != nil {
		return err
	}
	c.cluster.save(v, obj, garbage.Manager)
	return nil
}

func (c collectable) Delete(_ context.Context, obj client.Object, policy metav1.DeletionPropagation) error {
	v := c.versionOf(obj)
	c.cluster.save(v, c.cluster.markDeleted(v, policy), "")
	return nil
}

func (c collectable) Finalize(ctx context.Context, namespace client.Object) error {
	return c.Edit(ctx, namespace, func(obj metav1.Object) { obj.(*corev1.Namespace).Spec.Finalizers = nil })
}

func (c collectable) versionOf(obj client.Object) *version {
	return c.cluster.store.get(obj.GetObjectKind().GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName(), newest)
}
