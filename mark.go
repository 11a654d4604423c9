package secretkit

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/record"
)

// markFor returns the annotation that the owner needs for a stored Secret, if it needs one.
func (t *target) markFor(stored *corev1.Secret, rec record.Record) (key string, mark issued.Mark, needed bool) {
	if t.regenerate {
		return "", mark, false
	}
	for i := range t.entries {
		if e := &t.entries[i]; isProtected(e) {
			if _, ok := stored.Data[keysOf(e)[0]]; ok {
				return issued.Key(t.owner.Owner, t.key), issued.MarkOf(t.owner.Owner, stored, rec), true
			}
		}
	}
	return "", mark, false
}

func (t *target) hasMark(annotations map[string]string, key string, mark issued.Mark) bool {
	has, _ := issued.Parse(t.owner.Owner, annotations[key])
	return has == mark
}

// lacksMark reports whether the caller's copy of the owner should be annotated for a Secret
// that needs no write.
func (t *target) lacksMark(stored *corev1.Secret, rec record.Record) bool {
	key, mark, needed := t.markFor(stored, rec)
	if !needed || t.hasMark(t.owner.Object.GetAnnotations(), key, mark) || t.owner.Object.GetDeletionTimestamp() != nil {
		return false
	}
	return !t.memory().markRefused.Load()
}

// markOwner annotates the owner for a Secret that has just been read live or written. If that
// is refused, it only warns, so that a role from before an upgrade stops no renewal.
func (t *target) markOwner(ctx context.Context, d *draft, stored *corev1.Secret) error {
	rec, _ := record.Read(stored) // newResult reports a record that admission has damaged.
	key, mark, needed := t.markFor(stored, rec)
	if !needed || len(rec.Salt) == 0 || !d.needsWrite && !t.lacksMark(stored, rec) {
		return nil
	}
	if !d.owner.done && t.hasMark(t.owner.Object.GetAnnotations(), key, mark) {
		return nil
	}
	for range maxAttempts {
		now, err := d.owner.read(ctx)
		if err != nil || now == nil || now.UID != t.owner.UID || now.DeletionTimestamp != nil || t.hasMark(now.Annotations, key, mark) {
			return err
		}
		// An old spec may name a Secret that Prune has just forgotten.
		if err := d.owner.CheckSpec(now); err != nil {
			return err
		}
		switch err := issued.Add(ctx, t.Client, t.owner, now, key, mark); {
		case errors.Is(err, issued.ErrRefused):
			t.memory().markRefused.Store(true)
			t.warn(ctx, t.owner.Object, "SecretUnprotected", fmt.Errorf("secret %s would get new values if it were deleted: %w", t.key, err))
			return nil
		case !apierrors.IsConflict(err):
			return err
		}
		d.owner.done = false
	}
	return fmt.Errorf("owner %s %w, %d times running", t.owner.Owner, ErrStale, maxAttempts)
}

// forgetKeys removes the owner's annotation for a Secret that it only writes keys into.
func (t *target) forgetKeys(ctx context.Context, owner *ownerCheck) error {
	if t.owner.Object.GetDeletionTimestamp() != nil {
		return nil
	}
	now, err := owner.read(ctx)
	if err != nil || now == nil || now.UID != t.owner.UID || now.DeletionTimestamp != nil {
		return err
	}
	key := issued.Key(t.owner.Owner, t.key)
	if mark, marked := issued.Parse(t.owner.Owner, now.Annotations[key]); !marked || !mark.Foreign() {
		return nil
	}
	if err := owner.CheckSpec(now); err != nil {
		return err
	}
	return issued.Remove(ctx, t.Client, t.owner, now, key)
}
