package write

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
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/metadata"
)

// ensureCopy ensures that a copy of exactly this version of the original exists.
func (t *Target) ensureCopy(ctx context.Context, original, backup *plan.Secret) (err error) {
	switch {
	case backup == nil:
		backup, err = t.createCopy(ctx, original)
	case !backup.IsCopyOf(t.key.Name):
		return fault.NotOwned.Errorf("it has to be copied to secret %s, which is someone else's", backup.Name)
	case hasOtherValues(backup, original):
		return errOtherValues(backup)
	case !backup.IsCopyOfVersion(original.Secret):
		if err = t.deleteCopy(ctx, backup); err == nil {
			backup, err = t.createCopy(ctx, original)
		}
	}
	if err != nil {
		return err
	}
	if !backup.IsCopyOf(t.key.Name) || !maps.EqualFunc(backup.Data, original.Data, bytes.Equal) {
		return fault.Preconditions.Errorf("its copy %s was stored with other content; check the cluster's mutating webhooks, and delete that copy", backup.Name)
	}
	return nil
}

func (t *Target) createCopy(ctx context.Context, original *plan.Secret) (*plan.Secret, error) {
	backup, err := original.Copy(t.BackupKey().Name)
	if err != nil {
		return nil, err
	}
	written, err := t.Create(ctx, backup.Secret)
	if err != nil {
		return nil, fmt.Errorf("its copy %s: %w", backup.Name, err)
	}
	stored, _ := backup.AsStored(written) // With a damaged record it is not our copy.
	return &stored, nil
}

// cleanUpCopy deletes the copy after a recreation has finished or been abandoned.
func (t *Target) cleanUpCopy(ctx context.Context, want *plan.Owned) error {
	backup, err := t.readCopy(ctx)
	if err != nil || backup == nil || !backup.IsCopyOf(t.key.Name) {
		return err
	}
	secret, err := t.Get(ctx, t.key)
	if apierrors.IsNotFound(err) {
		return fault.ErrLostRace
	} else if err != nil {
		return err
	}
	original, _ := plan.Parse(secret) // With a damaged record it has no salt.
	if hasOtherValues(backup, &original) {
		t.warn(ctx, "CopyLeft", t.Wrap(errOtherValues(backup)))
		return nil
	}
	if err := t.checkOwner().Require(ctx, own.SameSpec); err != nil {
		return err
	}
	if !backup.IsCopyOfVersion(secret) {
		return t.deleteCopy(ctx, backup)
	}
	// Another writer may be about to delete this version of the original. Change its
	// resourceVersion so that the delete fails. The applyLive below removes the annotation
	// again.
	fenced := secret.DeepCopy()
	metav1.SetMetaDataAnnotation(&fenced.ObjectMeta, plan.FenceAnnotation, string(backup.UID))
	if _, err := t.Update(ctx, secret, fenced); err != nil && !errors.Is(live.AsRace(err, true), fault.ErrLostRace) {
		return err
	}
	if _, err := t.applyLive(ctx, want.Plan, task{values: &want.Values}); err != nil {
		return err
	}
	return fault.ErrLostRace
}

func (t *Target) deleteCopy(ctx context.Context, backup *plan.Secret) error {
	err := t.Delete(ctx, withoutData(backup.Secret))
	if errors.Is(err, fault.ErrStale) {
		return fault.ErrLostRace
	}
	return err
}

func errOtherValues(backup *plan.Secret) error {
	return fault.Preconditions.Errorf("it was made anew while secret %s held its earlier values; take what you need from that one, and delete it", backup.Name)
}

// readCopy returns the Secret that has the copy's name, or nil. It may not be our copy.
func (t *Target) readCopy(ctx context.Context) (*plan.Secret, error) {
	secret, err := t.Get(ctx, t.BackupKey())
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("its copy %s: %w", t.BackupKey().Name, err)
	}
	backup, err := plan.Parse(secret)
	if err != nil && secret.Annotations[plan.CopyOfAnnotation] != "" {
		return nil, fmt.Errorf("its copy %s: %w", secret.Name, err)
	}
	return &backup, nil
}

// BackupKey names the temporary copy that holds the Secret's values while it is recreated.
func (t *Target) BackupKey() client.ObjectKey {
	return client.ObjectKey{Namespace: t.key.Namespace, Name: metadata.Name(t.key.Name + plan.CopySuffix)}
}

// hasOtherValues reports whether backup may be all that is left of an earlier Secret's values.
func hasOtherValues(backup, original *plan.Secret) bool {
	return !bytes.Equal(backup.Record.Salt, original.Record.Salt) && !backup.IsOnlyCopied()
}

// withoutData prepares s for a delete. A rejection may quote the values of a later version,
// which the values that we read would not redact.
func withoutData(s *corev1.Secret) *corev1.Secret { return &corev1.Secret{ObjectMeta: s.ObjectMeta} }
