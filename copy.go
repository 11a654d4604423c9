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
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
)

// These names are part of the stored format.
const (
	copySuffix = "-secretkit-copy"
	// copyOfAnnotation is set on a copy. It holds the original's UID and resourceVersion.
	copyOfAnnotation = record.Prefix + "copy-of"
	// fenceAnnotation is set on an original briefly, only to change its resourceVersion.
	fenceAnnotation = record.Prefix + "copy-dropped"
)

// ensureCopy ensures that a copy of exactly this version of the original exists.
func (r *recreation) ensureCopy(ctx context.Context, original, backup *corev1.Secret) (err error) {
	switch {
	case backup != nil && !isCopyFor(backup, r.key.Name):
		return fault.NotOwned.Errorf("it has to be copied to secret %s, which is someone else's", r.copyKey().Name)
	case backup != nil && !sameSalt(backup, original):
		return r.errOtherValues()
	case backup != nil && backup.Annotations[copyOfAnnotation] != uidAndVersion(original):
		if err := r.deleteCopy(ctx, backup); err != nil {
			return err
		}
		backup = nil
	}
	if backup == nil {
		if backup, err = copyUnderName(original, r.copyKey().Name, r.key.Name); err != nil {
			return err
		}
		if backup, err = r.Create(ctx, backup); err != nil {
			return fmt.Errorf("its copy %s: %w", r.copyKey().Name, err)
		}
	}
	if !isCopyFor(backup, r.key.Name) || !maps.EqualFunc(backup.Data, original.Data, bytes.Equal) {
		return fault.Preconditions.Errorf("its copy %s was stored with other content; check the cluster's mutating webhooks, and delete that copy", r.copyKey().Name)
	}
	return nil
}

// cleanUpCopy deletes the copy after a recreation has finished or been abandoned.
func (r *recreation) cleanUpCopy(ctx context.Context) error {
	backup, err := r.readCopy(ctx)
	if err != nil || backup == nil || !isCopyFor(backup, r.key.Name) {
		return err
	}
	original, err := r.Get(ctx, r.key)
	if apierrors.IsNotFound(err) {
		return errLostRace
	} else if err != nil {
		return err
	}
	if !sameSalt(backup, original) {
		r.warn(ctx, r.owner.Object, "CopyLeft", r.wrapError(r.errOtherValues()))
		return nil
	}
	if err := (&ownerCheck{Owner: r.owner, reader: r.Live}).requireSameSpec(ctx); err != nil {
		return err
	}
	if backup.Annotations[copyOfAnnotation] != uidAndVersion(original) {
		return r.deleteCopy(ctx, backup)
	}
	// Another writer may be about to delete this version of the original. Change its
	// resourceVersion so that the delete fails. The applyLive below removes the annotation
	// again.
	fenced := original.DeepCopy()
	metav1.SetMetaDataAnnotation(&fenced.ObjectMeta, fenceAnnotation, string(backup.UID))
	if _, err := r.Update(ctx, original, fenced); err != nil && !lostRace(err, true) {
		return err
	}
	if _, err := r.applyLive(ctx, r.plan); err != nil {
		return err
	}
	return errLostRace
}

func (r *recreation) deleteCopy(ctx context.Context, backup *corev1.Secret) error {
	err := r.Delete(ctx, withoutData(backup))
	if errors.Is(err, ErrStale) {
		return errLostRace
	}
	return err
}

func (r *recreation) errOtherValues() error {
	return fault.Preconditions.Errorf("it was made anew while secret %s held its earlier values; take what you need from that one, and delete it", r.copyKey().Name)
}

// readCopy returns the Secret that has the copy's name, or nil. It may not be our copy.
func (t *target) readCopy(ctx context.Context) (*corev1.Secret, error) {
	backup, err := t.Get(ctx, t.copyKey())
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("its copy %s: %w", t.copyKey().Name, err)
	}
	if _, err := record.Read(backup); err != nil && backup.Annotations[copyOfAnnotation] != "" {
		return nil, fmt.Errorf("its copy %s: %w", t.copyKey().Name, err)
	}
	return backup, nil
}

func (t *target) copyKey() client.ObjectKey {
	return client.ObjectKey{Namespace: t.key.Namespace, Name: metadata.Name(t.key.Name + copySuffix)}
}

func isCopyFor(backup *corev1.Secret, name string) bool {
	rec, _ := record.Read(backup)
	return backup.Annotations[copyOfAnnotation] != "" && rec.VersionOf == name
}

func sameSalt(a, b *corev1.Secret) bool {
	first, _ := record.Read(a)
	second, _ := record.Read(b)
	return bytes.Equal(first.Salt, second.Salt)
}

func uidAndVersion(s *corev1.Secret) string { return string(s.UID) + "/" + s.ResourceVersion }

// copyUnderName returns a new Opaque Secret with the data and metadata of s. If
// originalName is set, the result is marked as the copy of that Secret, and Prune keeps or
// deletes the two together.
func copyUnderName(s *corev1.Secret, name, originalName string) (*corev1.Secret, error) {
	next := withoutIdentity(s)
	next.Name = name
	next.Type = corev1.SecretTypeOpaque
	delete(next.Annotations, copyOfAnnotation)
	if originalName != "" {
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, copyOfAnnotation, uidAndVersion(s))
	}
	rec, err := record.Read(s)
	if err != nil {
		return nil, err
	}
	rec.Name, rec.VersionOf = name, originalName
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

// withoutData prepares s for a delete. A rejection may quote the values of a later version,
// which the values that we read would not redact.
func withoutData(s *corev1.Secret) *corev1.Secret { return &corev1.Secret{ObjectMeta: s.ObjectMeta} }
