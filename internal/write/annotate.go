package write

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
)

// These are the requests that a stamp needs after the Secret has been ensured.

// Annotate sets one annotation of the Secret to what next returns for its live value, and returns
// the value that is then stored.
func (s *Stored) Annotate(ctx context.Context, key string, next func(value string) (string, error)) (value string, err error) {
	err = live.Retry(func() error {
		now, err := s.host.Secrets().Get(ctx, s.key())
		if apierrors.IsNotFound(err) {
			return fault.ErrStale
		} else if err != nil {
			return err
		}
		if value, err = next(now.Annotations[key]); err != nil || value == now.Annotations[key] {
			return err
		}
		annotated := now.DeepCopy()
		metav1.SetMetaDataAnnotation(&annotated.ObjectMeta, key, value)
		if _, err := s.host.Secrets().Update(ctx, now, annotated); err != nil {
			return live.AsRace(err, true)
		}
		logr.FromContextOrDiscard(ctx).V(1).Info("Wrote a Secret", "secret", s.host.Secrets().Describe(s.key()), "change", "updated: annotations "+key)
		return nil
	})
	return value, err
}

// OwnersSecrets returns the owner's cached Secrets in the namespace of s. Without permission to
// list them, it returns none.
func (s *Stored) OwnersSecrets(ctx context.Context) ([]corev1.Secret, error) {
	owner, err := s.host.Secrets().Identify(s.owner)
	if err != nil {
		return nil, err
	}
	secrets, err := s.host.Secrets().CachedOf(ctx, &owner, s.secret.Namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, fmt.Errorf("listing the owner's Secrets: %w", err)
	}
	return secrets, nil
}

// ConfirmOwner returns ErrStale if the owner's spec has changed since the call that returned s.
func (s *Stored) ConfirmOwner(ctx context.Context) error {
	owner, err := s.host.Secrets().Identify(s.owner)
	if err != nil {
		return err
	}
	return s.host.Secrets().CheckOwner(owner).Require(ctx, own.SameSpec)
}
