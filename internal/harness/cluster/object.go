package cluster

import (
	"context"
	"maps"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// Clone returns a deep copy of obj.
func Clone[T client.Object](obj T) T { return obj.DeepCopyObject().(T) }

// Unsaved returns a copy of obj without its UID, resourceVersion, creation timestamp
// and generation.
func Unsaved(obj client.Object) client.Object {
	obj = Clone(obj)
	obj.SetUID("")
	obj.SetResourceVersion("")
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetGeneration(0)
	return obj
}

// InBackground selects background deletion. By default, deleting a Job orphans its
// dependents and has to wait for the garbage collector.
var InBackground = client.PropagationPolicy(metav1.DeletePropagationBackground)

// Remove deletes obj immediately, removing its finalizers first.
func Remove(ctx context.Context, c client.Client, obj client.Object) error {
	return client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
		if len(obj.GetFinalizers()) > 0 {
			if err := DropFinalizers(ctx, c, obj); err != nil {
				return err
			}
		}
		return c.Delete(ctx, Clone(obj), InBackground)
	}))
}

// DropFinalizers removes all finalizers of obj.
func DropFinalizers(ctx context.Context, c client.Client, obj client.Object) error {
	return c.Patch(ctx, Clone(obj), client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))
}

// AsSecret returns obj as a Secret with its data, or nil.
func AsSecret(obj runtime.Object) *corev1.Secret {
	switch obj := obj.(type) {
	case *corev1.Secret:
		return obj
	case *unstructured.Unstructured:
		secret := &corev1.Secret{}
		if obj.GetAPIVersion() == "v1" && obj.GetKind() == "Secret" &&
			runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, secret) == nil {
			return secret
		}
	}
	return nil
}

// DataOf returns a Secret's data as the server would store it.
func DataOf(secret *corev1.Secret) map[string][]byte {
	data := make(map[string][]byte, len(secret.Data)+len(secret.StringData))
	maps.Copy(data, secret.Data)
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	return data
}

// SecretID returns the ID of the Secret that has obj's name.
func SecretID(obj client.Object) state.ID {
	return state.ID{Kind: "Secret", Namespace: obj.GetNamespace(), Name: obj.GetName()}
}

// refOf has no kind if the scheme lacks it. The call itself then fails with a better message.
func refOf(c client.Client, obj client.Object) ref {
	r := ref{key: client.ObjectKeyFromObject(obj)}
	r.gvk, _ = c.GroupVersionKindFor(obj)
	if namespaced, err := c.IsObjectNamespaced(obj); err == nil && !namespaced {
		r.key.Namespace = ""
	}
	return r
}

func (r ref) id() state.ID { return state.NewID(r.gvk.GroupKind(), r.key) }

// get returns an object, or nil if it does not exist. Only built-in kinds are typed,
// because a Go type would add zero values to a custom resource.
func get(ctx context.Context, c client.Client, r ref) (client.Object, error) {
	var obj client.Object = &unstructured.Unstructured{}
	if t, ok := c.Scheme().AllKnownTypes()[r.gvk]; ok && strings.HasPrefix(t.PkgPath(), "k8s.io/api/") {
		if obj, ok = reflect.New(t).Interface().(client.Object); !ok {
			return nil, nil
		}
	}
	obj.GetObjectKind().SetGroupVersionKind(r.gvk)
	err := c.Get(ctx, r.key, obj)
	if apierrors.IsNotFound(err) || apierrors.IsMethodNotSupported(err) { // Kinds such as TokenReview are never stored.
		return nil, nil
	}
	obj.GetObjectKind().SetGroupVersionKind(r.gvk)
	return obj, err
}

// kindOf returns the kind of an object or of a list's items, or "" if the scheme
// lacks it. The call itself then fails with a better message.
func kindOf(c client.Client, obj runtime.Object) string { return ref{gvk: itemKind(c, obj)}.id().Kind }

func itemKind(c client.Client, obj runtime.Object) schema.GroupVersionKind {
	gvk, _ := c.GroupVersionKindFor(obj)
	if _, ok := obj.(client.ObjectList); ok && meta.IsListType(obj) {
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List")
	}
	return gvk
}
