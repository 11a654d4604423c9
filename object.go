package secretkit

import (
	"context"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/child"
	"github.com/secretkit/secretkit/ownership"
)

// EnsureObject is like [controllerutil.CreateOrUpdate], with the guarantees of
// [Writer.Ensure]. It works for a child object of any kind, typed or unstructured. Set
// obj's name first. Its namespace defaults to the owner's, and is ignored for a
// cluster-scoped kind. On success obj holds the stored object, and on error it is as you
// passed it.
//
//   - EnsureObject sets the owner, labels and annotations, and takes over an existing
//     object only under the rules of [ownership.SetInheritedDataAndOwnership]. These labels
//     and annotations override what mutate sets for the same keys.
//   - If the cached object needs no change, EnsureObject makes no other request.
//   - Otherwise it reads the object and then the owner from the API server, and makes one
//     write that is conditional on that read. It returns [ErrStale] if owner is out of
//     date.
//   - If another writer changes the object first, it reads the object again and retries.
//
// mutate may be nil, and may be called several times. Before each call, obj is reset to the
// stored object, or to what you passed if the object does not exist.
//
// Set individual fields in mutate. Replacing a whole spec drops the API server's defaults,
// which costs three requests on every reconcile.
func (w *Writer) EnsureObject(ctx context.Context, owner, obj client.Object, opts ownership.Options, mutate func() error) (controllerutil.OperationResult, error) {
	return child.Ensure(ctx, w.clients(), owner, obj, opts, mutate)
}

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
	return child.OwnConfig(ctx, w.clients(), owner, config, opts)
}
