package ownership

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// EnqueueOwner returns a handler that enqueues an object's owner, if the owner has the same
// kind as ownerType. Use it instead of the builder's Owns, which misses retained objects and
// objects in another namespace or cluster (see [WatchIn]). It enqueues nothing for a clone.
//
// The handler finds the owner in the record, so the cache must keep annotations. If an update
// removes or damages the record, it still enqueues the owner in the old record.
func EnqueueOwner(scheme *runtime.Scheme, ownerType client.Object) (handler.EventHandler, error) {
	kind, err := kindOf(ownerType, scheme)
	if err != nil {
		return nil, err
	}
	return handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []reconcile.Request {
		owner, ok := ownerOf(obj)
		if !ok || owner.GroupKind() != kind.GroupKind() {
			return nil
		}
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: owner.Namespace, Name: owner.Name}}}
	}), nil
}

func ownerOf(obj metav1.Object) (record.Owner, bool) {
	rec, err := record.Read(obj)
	// A record with no name was written before the server generated one.
	return rec.Owner, err == nil && (rec.Describes(obj) || rec.Owned() && rec.Name == "" && rec.Namespace == obj.GetNamespace())
}

func kindOf(obj client.Object, scheme *runtime.Scheme) (schema.GroupVersionKind, error) {
	if own.IsNil(obj) || scheme == nil {
		return schema.GroupVersionKind{}, fault.Invalid.Errorf("the owner's type or the scheme is nil")
	}
	kind, err := apiutil.GVKForObject(obj, scheme)
	return kind, fault.Invalid.Wrap(err)
}

// CacheOptions returns options for the manager's cache that cache only the Secrets with
// [Label], and strip their managed fields. If namespaces are given, Secrets are cached only
// there, and the cache needs no RBAC for Secrets elsewhere. You can add your own options to
// the result.
//
// WARNING: the manager's client then returns NotFound for other Secrets. Read those with
// package snapshot. secretkit.Writer is safe with any cache.
func CacheOptions(namespaces ...string) cache.Options {
	secrets := cache.ByObject{Label: labelled(), Transform: cache.TransformStripManagedFields(), Namespaces: cachedNamespaces(namespaces)}
	return cache.Options{ByObject: map[client.Object]cache.ByObject{&corev1.Secret{}: secrets}}
}

// cachedNamespaces returns nil for all namespaces.
func cachedNamespaces(namespaces []string) map[string]cache.Config {
	names := namespacesToList(namespaces)
	if names[0] == metav1.NamespaceAll {
		return nil
	}
	configs := map[string]cache.Config{}
	for _, name := range names {
		configs[name] = cache.Config{}
	}
	return configs
}

func labelled() labels.Selector {
	has, _ := labels.NewRequirement(Label, selection.Exists, nil) // the key is valid
	return labels.NewSelector().Add(*has)
}
