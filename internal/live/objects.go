package live

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/quiet"
)

// Objects is Secrets for any kind.
type Objects Secrets

// Cached fills blank with the cache's own copy, which nothing may change. It reports whether there was one.
func (o Objects) Cached(ctx context.Context, key client.ObjectKey, blank client.Object) bool {
	return o.Client.Get(quiet.Context(ctx), key, blank, peek...) == nil
}

// Get fills blank by a live read.
func (o Objects) Get(ctx context.Context, key client.ObjectKey, blank client.Object) error {
	if err := o.Live.Get(quiet.Context(ctx), key, blank); err != nil {
		return fmt.Errorf("reading it: %w", About(key.Name, err))
	}
	return nil
}

// Create leaves obj as the server stored it.
func (o Objects) Create(ctx context.Context, obj client.Object) error {
	if err := o.Client.Create(quiet.Context(ctx), obj); err != nil {
		return fmt.Errorf("creating it: %w", masked(About(obj.GetNamespace(), err), without(valuesOf(obj))))
	}
	return nil
}

// Update is like Create, and is locked to the UID and the resourceVersion in obj.
func (o Objects) Update(ctx context.Context, stored, obj client.Object) error {
	if err := o.Client.Update(quiet.Context(ctx), obj); err != nil {
		return fmt.Errorf("updating it: %w", masked(About(obj.GetName(), err), without(valuesOf(stored), valuesOf(obj))))
	}
	return nil
}

// valuesOf returns nil unless obj is a Secret, typed or not.
func valuesOf(obj client.Object) map[string][]byte {
	secret, typed := obj.(*corev1.Secret)
	if u, ok := obj.(runtime.Unstructured); ok && obj.GetObjectKind().GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Secret") {
		secret = &corev1.Secret{}
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.UnstructuredContent(), secret) // What it has read is still masked.
	} else if !typed {
		return nil
	}
	values := map[string][]byte{}
	for key, value := range secret.Data {
		values[key] = value
	}
	for key, value := range secret.StringData {
		values["/"+key] = []byte(value)
	}
	return values
}
