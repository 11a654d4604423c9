package live

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/quiet"
)

// Objects is like [Secrets] for objects of any kind.
type Objects Secrets

var cachedGetOptions = []client.GetOption{client.UnsafeDisableDeepCopy, NoWait{}}

// Cached reads the cached object into blank, and reports whether it was found. The object
// is not deep-copied, and must not be modified.
func (o Objects) Cached(ctx context.Context, key client.ObjectKey, blank client.Object) bool {
	return readCached(ctx, o.Client, o.Live, blank, func(ctx context.Context, from client.Reader) error {
		return from.Get(ctx, key, blank, cachedGetOptions...)
	}) == nil
}

// Get reads the object from the API server into blank.
func (o Objects) Get(ctx context.Context, key client.ObjectKey, blank client.Object) error {
	if err := o.Live.Get(quiet.Context(ctx), key, blank); err != nil {
		return fmt.Errorf("reading it: %w", About(key.Name, err))
	}
	return nil
}

// Create creates obj, and updates it with the API server's response.
func (o Objects) Create(ctx context.Context, obj client.Object) error {
	if err := o.Client.Create(quiet.Context(ctx), obj); err != nil {
		return fmt.Errorf("creating it: %w", masked(About(obj.GetNamespace(), err), redactor(valuesOf(obj))))
	}
	return nil
}

// Update updates obj, conditional on its UID and resourceVersion. It uses stored to redact
// errors.
func (o Objects) Update(ctx context.Context, stored, obj client.Object) error {
	if err := o.Client.Update(quiet.Context(ctx), obj); err != nil {
		return fmt.Errorf("updating it: %w", masked(About(obj.GetName(), err), redactor(valuesOf(stored), valuesOf(obj))))
	}
	return nil
}

// valuesOf returns the values of a typed or unstructured Secret, and nil for other kinds.
func valuesOf(obj client.Object) map[string][]byte {
	secret, typed := obj.(*corev1.Secret)
	if u, ok := obj.(runtime.Unstructured); ok && obj.GetObjectKind().GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Secret") {
		secret = &corev1.Secret{}
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(u.UnstructuredContent(), secret) // On error, redact the values that were converted.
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
