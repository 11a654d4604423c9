package garbage

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Collect is [Run] on a real API server, which may also be running its own garbage
// collector. Neither c nor list may read from a cache.
//
// list returns the objects to collect from, with their kinds set. It is called again
// after changes. Collect writes only to listed objects. It uses c to look up an owner
// that is not listed, but does not wait for unlisted dependents or for unlisted
// objects in a namespace.
func Collect(ctx context.Context, c client.Client, list func(context.Context) ([]client.Object, error)) error {
	return Run(ctx, server{c, list})
}

// server implements Cluster for a real API server. It uses no typed objects, so the
// client's scheme does not matter.
type server struct {
	client client.Client
	list   func(context.Context) ([]client.Object, error)
}

func (s server) List(ctx context.Context) ([]client.Object, error) { return s.list(ctx) }

func (s server) Namespaced(gvk schema.GroupVersionKind) (bool, error) {
	mapping, err := s.client.RESTMapper().RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return false, err
	}
	return mapping.Scope.Name() == meta.RESTScopeNameNamespace, nil
}

func (s server) Get(ctx context.Context, gvk schema.GroupVersionKind, key client.ObjectKey) (client.Object, error) {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(gvk)
	if err := s.client.Get(ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	obj.SetGroupVersionKind(gvk)
	return obj, nil
}

func (s server) Edit(ctx context.Context, obj client.Object, edit func(metav1.Object)) error {
	before := metadataOf(obj)
	after := before.DeepCopy()
	edit(after)
	return s.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}), client.FieldOwner(Manager))
}

func (s server) Delete(ctx context.Context, obj client.Object, policy metav1.DeletionPropagation) error {
	// The resourceVersion precondition protects an object that was adopted or
	// orphaned since it was read. The server rejects that precondition on a delete
	// that removes the last finalizer.
	unchanged := client.Preconditions{UID: ptr.To(obj.GetUID())}
	if own := policyOf(obj); own == policy || own == metav1.DeletePropagationBackground {
		unchanged.ResourceVersion = ptr.To(obj.GetResourceVersion())
	}
	return s.client.Delete(ctx, metadataOf(obj), unchanged, client.PropagationPolicy(policy))
}

func (s server) Finalize(ctx context.Context, namespace client.Object) error {
	ns := &unstructured.Unstructured{}
	ns.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("Namespace"))
	if err := s.client.Get(ctx, client.ObjectKeyFromObject(namespace), ns); err != nil {
		return err
	}
	ns.SetResourceVersion(namespace.GetResourceVersion())
	unstructured.RemoveNestedField(ns.Object, "spec", "finalizers")
	return s.client.SubResource("finalize").Update(ctx, ns, client.FieldOwner(Manager))
}

func metadataOf(obj client.Object) *metav1.PartialObjectMetadata {
	partial := meta.AsPartialObjectMetadata(obj).DeepCopy()
	partial.SetGroupVersionKind(kindOf(obj))
	return partial
}
