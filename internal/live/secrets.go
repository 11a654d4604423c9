package live

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/quiet"
	"github.com/secretkit/secretkit/internal/record"
)

// Secrets makes requests about Secrets. Their errors hold no value, and satisfy
// apierrors.IsNotFound only for an absence.
type Secrets struct {
	Client client.Client // may be cached
	Live   client.Reader
}

var peek = []client.GetOption{client.UnsafeDisableDeepCopy, NoWait{}}

// Cached returns the cache's own copy, which nothing may change, or nil if it gives none.
func (s Secrets) Cached(ctx context.Context, key client.ObjectKey) *corev1.Secret {
	secret := &corev1.Secret{}
	if s.Client.Get(quiet.Context(ctx), key, secret, peek...) != nil {
		return nil
	}
	return secret
}

// CachedOf returns the cache's own copies of an owner's Secrets. It lists whole
// Secrets, to share the informer of Cached.
func (s Secrets) CachedOf(ctx context.Context, owner Owner, namespace string) ([]corev1.Secret, error) {
	var list corev1.SecretList
	opts := &client.ListOptions{Namespace: namespace, LabelSelector: owner.Selector()}
	err := s.Client.List(quiet.Context(ctx), &list, opts, client.UnsafeDisableDeepCopy, NoWait{})
	return list.Items, err
}

// Selector picks the objects that have the owner's label.
func (o Owner) Selector() labels.Selector {
	return labels.SelectorFromValidatedSet(labels.Set{record.OwnerLabel: string(o.UID)})
}

// Get reads a Secret live.
func (s Secrets) Get(ctx context.Context, key client.ObjectKey) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	if err := s.Live.Get(quiet.Context(ctx), key, secret); err != nil {
		return nil, fmt.Errorf("reading it: %w", About(key.Name, err))
	}
	return secret, nil
}

// Create returns what the server stored.
func (s Secrets) Create(ctx context.Context, next *corev1.Secret) (*corev1.Secret, error) {
	sent := next.DeepCopy()
	if err := s.Client.Create(quiet.Context(ctx), sent); err != nil {
		// What can be absent here is the namespace.
		return nil, fmt.Errorf("creating it: %w", masked(About(next.Namespace, err), without(next.Data)))
	}
	return sent, nil
}

// TryCreate has the server admit and validate a Secret, whose name may be taken, and store nothing.
func (s Secrets) TryCreate(ctx context.Context, next *corev1.Secret) error {
	if err := s.Client.Create(quiet.Context(ctx), next.DeepCopy(), client.DryRunAll); client.IgnoreAlreadyExists(err) != nil {
		return fmt.Errorf("trying its replacement: %w", masked(About(next.Namespace, err), without(next.Data)))
	}
	return nil
}

// Update returns what the server stored. It is locked to the UID and the resourceVersion
// in next. A patch would not do: it can be refused with the values quoted.
func (s Secrets) Update(ctx context.Context, stored, next *corev1.Secret) (*corev1.Secret, error) {
	sent := next.DeepCopy()
	var opts []client.UpdateOption
	if _, ours := next.Labels[record.OwnerLabel]; !ours { // The cache may hold only our own.
		opts = append(opts, NoWait{})
	}
	if err := s.Client.Update(quiet.Context(ctx), sent, opts...); err != nil {
		return nil, fmt.Errorf("updating it: %w", masked(About(next.Name, err), without(stored.Data, next.Data)))
	}
	return sent, nil
}

// Delete deletes exactly the version that was read, or returns ErrStale. A Secret that is
// already gone is no error. A caller that has read only the metadata leaves Data nil.
func (s Secrets) Delete(ctx context.Context, read *corev1.Secret) error {
	_, err := s.TryDelete(ctx, read)
	return err
}

// TryDelete is Delete, and also reports whether the Secret was still there.
func (s Secrets) TryDelete(ctx context.Context, read *corev1.Secret) (deleted bool, _ error) {
	uid, version := read.UID, read.ResourceVersion
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: read.Namespace, Name: read.Name}}
	err := s.Client.Delete(quiet.Context(ctx), secret, client.Preconditions{UID: &uid, ResourceVersion: &version})
	switch {
	case err == nil || isAbsent(err, read.Name):
		return err == nil, nil
	case apierrors.IsConflict(err):
		return false, fmt.Errorf("secret %s/%s %w", read.Namespace, read.Name, ErrStale)
	}
	// The request has no data, so only the server's admission can have quoted any.
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		err = masked(err, s.cleanerFor(ctx, read, status.Status()))
	}
	return false, fmt.Errorf("deleting secret %s/%s: %w", read.Namespace, read.Name, About(read.Name, err))
}

// cleanerFor fetches the values that are to be masked. It lists, since those who
// read only metadata have no right to get.
func (s Secrets) cleanerFor(ctx context.Context, read *corev1.Secret, refusal metav1.Status) func(string) string {
	if read.Data != nil {
		return without(read.Data)
	}
	var list corev1.SecretList
	err := s.Live.List(quiet.Context(ctx), &list, client.InNamespace(read.Namespace), client.MatchingFields{"metadata.name": read.Name})
	if err == nil && len(list.Items) == 1 && list.Items[0].ResourceVersion == read.ResourceVersion {
		return without(list.Items[0].Data)
	}
	return func(string) string {
		return fmt.Sprintf("refused with %d %s; the message is withheld, as it may quote a value", refusal.Code, refusal.Reason)
	}
}
