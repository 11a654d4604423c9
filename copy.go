package secretkit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
)

// These are a stored format.
const (
	copySuffix = "-secretkit-copy"
	// copyOf, on a copy, has the UID and the resourceVersion of what was copied.
	copyOf = record.Prefix + "copy-of"
	// fence is put on an original for a moment, only to change its resourceVersion.
	fence = record.Prefix + "copy-dropped"
)

// keepCopy makes sure that there is a copy of this very version of the original.
func (r *recreation) keepCopy(ctx context.Context, original, kept *corev1.Secret) (err error) {
	switch {
	case kept != nil && !isCopyFor(kept, r.key.Name):
		return fault.NotOwned.Errorf("it has to be copied to secret %s, which is someone else's", r.copy.key.Name)
	case kept != nil && !sameSalt(kept, original):
		return r.errOtherValues()
	case kept != nil && kept.Annotations[copyOf] != versionOf(original):
		if err := r.deleteCopy(ctx, kept); err != nil {
			return err
		}
		kept = nil
	}
	if kept == nil {
		if kept, err = renamed(original, r.copy.key.Name, r.key.Name); err != nil {
			return err
		}
		if kept, err = r.Create(ctx, kept); err != nil {
			return fmt.Errorf("its copy %s: %w", r.copy.key.Name, err)
		}
	}
	if !isCopyFor(kept, r.key.Name) || !maps.EqualFunc(kept.Data, original.Data, bytes.Equal) {
		return fault.Preconditions.Errorf("its copy %s was stored with other content; check the cluster's mutating webhooks, and delete that copy", r.copy.key.Name)
	}
	return nil
}

// dropCopy deletes a copy that has served, or whose recreation was given up.
func (r *recreation) dropCopy(ctx context.Context) error {
	kept, err := r.readCopy(ctx)
	if err != nil || kept == nil || !isCopyFor(kept, r.key.Name) {
		return err
	}
	original, err := r.Get(ctx, r.key)
	if apierrors.IsNotFound(err) {
		return errMovedOn
	} else if err != nil {
		return err
	}
	if !sameSalt(kept, original) {
		r.warn(ctx, r.owner.Object, "CopyLeft", r.fail(r.errOtherValues()))
		return nil
	}
	if err := (&ownerCheck{Owner: r.owner, reader: r.Live}).current(ctx); err != nil {
		return err
	}
	if kept.Annotations[copyOf] != versionOf(original) {
		return r.deleteCopy(ctx, kept)
	}
	// Another writer may be about to delete this version. The next attempt takes the fence away.
	fenced := original.DeepCopy()
	metav1.SetMetaDataAnnotation(&fenced.ObjectMeta, fence, string(kept.UID))
	if _, err := r.Update(ctx, original, fenced); err != nil && !lostRace(err, true) {
		return err
	}
	if _, err := r.applyLive(ctx, r.plan); err != nil {
		return err
	}
	return errMovedOn
}

func (r *recreation) deleteCopy(ctx context.Context, kept *corev1.Secret) error {
	err := r.Delete(ctx, withoutData(kept))
	if errors.Is(err, ErrStale) {
		return errMovedOn
	}
	return err
}

func (r *recreation) errOtherValues() error {
	return fault.Preconditions.Errorf("it was made anew while secret %s held its earlier values; take what you need from that one, and delete it", r.copy.key.Name)
}

// readCopy returns whatever has the copy's name, or nil.
func (r *recreation) readCopy(ctx context.Context) (*corev1.Secret, error) {
	kept, err := r.Get(ctx, r.copy.key)
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("its copy %s: %w", r.copy.key.Name, err)
	}
	if _, err := record.Read(kept); err != nil && kept.Annotations[copyOf] != "" {
		return nil, fmt.Errorf("its copy %s: %w", r.copy.key.Name, err)
	}
	return kept, nil
}

func isCopyFor(kept *corev1.Secret, name string) bool {
	rec, _ := record.Read(kept)
	return kept.Annotations[copyOf] != "" && rec.VersionOf == name
}

func sameSalt(a, b *corev1.Secret) bool {
	first, _ := record.Read(a)
	second, _ := record.Read(b)
	return bytes.Equal(first.Salt, second.Salt)
}

func versionOf(s *corev1.Secret) string { return string(s.UID) + "/" + s.ResourceVersion }

// renamed returns a new, Opaque Secret with all of s in it. If follows is set, it is the
// copy of that Secret, and so stays or goes with it in Prune.
func renamed(s *corev1.Secret, name, follows string) (*corev1.Secret, error) {
	next := withoutIdentity(s)
	next.Name, next.Type = name, corev1.SecretTypeOpaque
	delete(next.Annotations, copyOf)
	if follows != "" {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, copyOf, versionOf(s))
	}
	rec, err := record.Read(s)
	if err != nil {
		return nil, err
	}
	rec.Name, rec.VersionOf = name, follows
	return next, record.Write(next, rec)
}

func withoutIdentity(s *corev1.Secret) *corev1.Secret {
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: s.Namespace, Name: s.Name, Labels: s.Labels, Annotations: maps.Clone(s.Annotations), OwnerReferences: s.OwnerReferences,
		},
		Type: s.Type, Immutable: s.Immutable, Data: s.Data,
	}
}

// withoutData is for a delete. A refusal may quote a later version's values, so those that we have read would not mask it.
func withoutData(s *corev1.Secret) *corev1.Secret { return &corev1.Secret{ObjectMeta: s.ObjectMeta} }
