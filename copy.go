package secretkit

import (
	"cmp"
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/copies"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/snapshot"
)

// Copy declares a Secret that has the type and the data of another, its source.
type Copy struct {
	// Name is the name of the copy.
	Name string
	// Namespace is that of the copy, and defaults to the owner's.
	//
	// WARNING: consent is about the owner, and not about where its copies go. Whoever chooses
	// Namespace can create a Secret there.
	Namespace string
	// From names the source, which is in the owner's cluster. Its namespace defaults to the owner's.
	From client.ObjectKey
	// Consent is asked if the source is outside the owner's namespace, as it always is for a
	// cluster-scoped owner. Use [snapshot.ByAnnotation], or your own. Nil permits no such source.
	Consent snapshot.Consent
	// Keys lists the keys to copy, all of which the source must have. Empty means all that it has,
	// except for stage keys (see [Rotation]). If the keys are not enough for the source's type, as
	// ca.crt is not for TLS, the copy is Opaque.
	Keys []string
	// Ownership sets the copy's labels and annotations. It gets none from its source.
	Ownership ownership.Options
}

// EnsureCopy is like [Writer.Ensure] for a copy. It reads the source from the API server, and
// reads it and asks for consent again before it writes data. To be enqueued when the source or its
// consent changes, watch it with a [snapshot.Watcher].
//
//   - A key that the source has lost is removed. For a new type, the copy is recreated.
//   - If the source is missing, cannot be read or lacks one of want.Keys, nothing changes, and the
//     error says so. So it does for a service-account token or a bootstrap token, which are never
//     copied.
//   - If the source exists and refuses, the error is that for a missing source, and a copy of that
//     source is deleted, even a retained one. A copy to which others have added keys stays, and
//     loses the copied ones. While want.From cannot be copied, a copy of a former source stays
//     for as long as that one agrees.
//
// Without Ownership.Adopt, a copy never takes the place of another of the owner's Secrets, nor does
// Ensure take that of a copy.
func (w *Writer) EnsureCopy(ctx context.Context, owner client.Object, want Copy) (Result, error) {
	c, err := w.prepareCopy(owner, &want)
	if err != nil {
		return Result{}, err
	}
	defer w.Metrics.watch(c.Target)
	return resultOf(c.Ensure(ctx))
}

// EnsureCopies is like [Writer.EnsureCopy] for a copy in each of the namespaces. It also deletes the
// owner's copies of this name and family in all other namespaces, unless they are retained. For an
// empty list it needs no source. With a cached Client and nothing to change, its only request is the
// read of the source.
//
// It returns the copies that are up to date by namespace, also with an error. One namespace's failure
// does not stop the others, though an invalid name in the list keeps any copy from being deleted for
// having left it. It skips a namespace that is being deleted, and the source itself.
//
// want.Ownership.Family defaults to "copies", so that a Prune of the owner's other Secrets leaves
// these alone.
func (w *Writer) EnsureCopies(ctx context.Context, owner client.Object, want Copy, namespaces []string) (map[string]Result, error) {
	if want.Namespace != "" {
		return nil, fault.Invalid.Errorf("the copies named %.260q: set Namespace only for EnsureCopy", want.Name)
	}
	want.Ownership.Family = cmp.Or(want.Ownership.Family, "copies")
	c, err := w.prepareCopy(owner, &want)
	if err != nil {
		return nil, err
	}
	results := make(map[string]Result, len(namespaces))
	err = c.EnsureIn(ctx, namespaces, func(t *write.Target, res write.Result) {
		w.Metrics.watch(t)
		results[t.Key().Namespace], _ = resultOf(res, nil)
	})
	return results, err
}

func (w *Writer) prepareCopy(owner client.Object, want *Copy) (copies.Copy, error) {
	t, err := write.NewTarget((*host)(w), owner, want.Namespace, want.Name)
	want.From.Namespace = cmp.Or(want.From.Namespace, t.Owner.Namespace)
	return copies.Copy{Target: &t, From: want.From, Consent: want.Consent, Keys: want.Keys, Options: own.Options(want.Ownership)}, err
}
