package live

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/quiet"
	"github.com/secretkit/secretkit/internal/record"
)

// Secrets makes API requests for Secrets. Its errors contain no values, and satisfy
// apierrors.IsNotFound only if the object is really missing. Its cached reads go to the API
// server while the cache has not synced.
type Secrets struct {
	Client client.Client // may be cached
	Live   client.Reader
}

// Cached returns the cached Secret, or nil if the read fails. The Secret is not
// deep-copied, and must not be modified.
func (s Secrets) Cached(ctx context.Context, key client.ObjectKey) *corev1.Secret {
	secret := &corev1.Secret{}
	if !Objects(s).Cached(ctx, key, secret) {
		return nil
	}
	return secret
}

// CachedOf returns an owner's cached Secrets, which must not be modified. It lists full
// Secrets rather than metadata, so that it uses the same informer as Cached.
func (s Secrets) CachedOf(ctx context.Context, owner *own.Owner, namespace string) ([]corev1.Secret, error) {
	var list corev1.SecretList
	opts := &client.ListOptions{Namespace: namespace, LabelSelector: owner.Selector()}
	err := readCached(ctx, s.Client, s.Live, &list, func(ctx context.Context, from client.Reader) error {
		return from.List(ctx, &list, opts, client.UnsafeDisableDeepCopy, NoWait{})
	})
	return list.Items, About("secrets", err)
}

// ListOf returns an owner's Secrets in all namespaces from the API server.
func (s Secrets) ListOf(ctx context.Context, owner *own.Owner) ([]corev1.Secret, error) {
	var list corev1.SecretList
	err := s.Live.List(quiet.Context(ctx), &list, &client.ListOptions{LabelSelector: owner.Selector()})
	return list.Items, About("secrets", err)
}

// Get reads a Secret from the API server.
func (s Secrets) Get(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := s.Live.Get(quiet.Context(ctx), key, secret); err != nil {
		return nil, fmt.Errorf("reading it: %w", About(key.Name, err))
	}
	return secret, nil
}

// Create creates the Secret, and returns it as stored.
func (s Secrets) Create(ctx context.Context, next *corev1.Secret) (*corev1.Secret, error) {
	sent := next.DeepCopy()
	if err := s.Client.Create(quiet.Context(ctx), sent); err != nil {
		// A 404 for a create is about the namespace.
		return nil, fmt.Errorf("creating it: %w", masked(About(next.Namespace, err), redactor(next.Data)))
	}
	return sent, nil
}

// DryRunCreate runs admission and validation for a Secret without storing it. It is not an
// error if the name is taken.
func (s Secrets) DryRunCreate(ctx context.Context, next *corev1.Secret) error {
	if err := s.Client.Create(quiet.Context(ctx), next.DeepCopy(), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("trying its replacement: %w", masked(About(next.Namespace, err), redactor(next.Data)))
	}
	return nil
}

// Update updates the Secret, conditional on the UID and resourceVersion in next, and
// returns it as stored. It does not use a patch, because the API server can quote the
// values when it rejects one.
func (s Secrets) Update(ctx context.Context, stored, next *corev1.Secret) (*corev1.Secret, error) {
	sent := next.DeepCopy()
	var opts []client.UpdateOption
	if _, ours := next.Labels[record.OwnerLabel]; !ours { // The cache may be filtered by this label.
		opts = append(opts, NoWait{})
	}
	if err := s.Client.Update(quiet.Context(ctx), sent, opts...); err != nil {
		return nil, fmt.Errorf("updating it: %w", masked(About(next.Name, err), redactor(stored.Data, next.Data)))
	}
	return sent, nil
}

// Delete deletes exactly the version that was read, or returns ErrStale. It is not an error
// if the Secret is already deleted. A caller that has read only the metadata must leave
// Data nil.
func (s Secrets) Delete(ctx context.Context, read *corev1.Secret) error {
	_, err := s.DeleteIfPresent(ctx, read)
	return err
}

// DeleteIfPresent is like Delete, and also reports whether the Secret still existed.
func (s Secrets) DeleteIfPresent(ctx context.Context, read *corev1.Secret) (deleted bool, _ error) {
	uid, version := read.UID, read.ResourceVersion
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: read.Namespace, Name: read.Name}}
	err := s.Client.Delete(quiet.Context(ctx), secret, client.Preconditions{UID: &uid, ResourceVersion: &version})
	switch {
	case err == nil || isAbsent(err, read.Name):
		return err == nil, nil
	case apierrors.IsConflict(err):
		return false, fmt.Errorf("secret %s/%s %w", read.Namespace, read.Name, fault.ErrStale)
	}
	// The request contains no data, so only an admission response can quote a value.
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		err = masked(err, s.redactorFor(ctx, read, status.Status()))
	}
	return false, fmt.Errorf("deleting secret %s/%s: %w", read.Namespace, read.Name, About(read.Name, err))
}

// redactorFor returns a function that redacts the Secret's values, and fetches them if read
// has none. It uses list, because callers that read only metadata may not have the get
// permission.
func (s Secrets) redactorFor(ctx context.Context, read *corev1.Secret, refusal metav1.Status) func(string) string {
	if read.Data != nil {
		return redactor(read.Data)
	}
	var list corev1.SecretList
	err := s.Live.List(quiet.Context(ctx), &list, client.InNamespace(read.Namespace), client.MatchingFields{"metadata.name": read.Name})
	if err == nil && len(list.Items) == 1 && list.Items[0].ResourceVersion == read.ResourceVersion {
		return redactor(list.Items[0].Data)
	}
	return func(string) string {
		return fmt.Sprintf("refused with %d %s; the message is withheld, as it may quote a value", refusal.Code, refusal.Reason)
	}
}
