package secretkit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// markKeys returns the key of the owner's annotation for a Secret, and then those of the former
// managers.
func (v declaredData) markKeys(owner record.Owner, secret client.ObjectKey) (key string, former []string) {
	if v.keysOnly {
		return issued.KeysOnlyKey(owner, secret, v.manager), nil
	}
	for _, manager := range v.formerManagers {
		former = append(former, issued.Key(owner, secret, manager))
	}
	return issued.Key(owner, secret, v.manager), former
}

// markFor returns the annotation that the owner needs for a stored Secret, if it needs one.
func (t *target) markFor(stored *corev1.Secret, rec record.Record) (key string, mark issued.Mark, needed bool) {
	isStored := func(e policy.Entry) bool {
		_, ok := stored.Data[keysOf(&e)[0]]
		return ok && isProtected(&e)
	}
	if t.regenerate || !slices.ContainsFunc(t.entries, isStored) {
		return "", mark, false
	}
	key, _ = t.markKeys(t.owner.Owner, t.key)
	if t.keysOnly {
		return key, issued.KeysOnlyMark(t.owner.Owner, stored, rec.Salt), true
	}
	return key, issued.MarkOf(t.owner.Owner, stored, rec.Salt, t.manager), true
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
	return !t.marking().refused.Load()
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
	_, former := t.markKeys(t.owner.Owner, t.key)
	marking := t.marking()
	marking.turn.Lock()
	defer marking.turn.Unlock()
	for range maxAttempts {
		now, err := d.owner.read(ctx)
		if err != nil || now == nil || now.UID != t.owner.UID || now.DeletionTimestamp != nil || t.hasMark(now.Annotations, key, mark) {
			return err
		}
		// An old spec may name a Secret that Prune has just forgotten.
		if err := d.owner.CheckSpec(now); err != nil {
			return err
		}
		switch version, err := issued.Add(ctx, t.Client, t.owner, now, key, mark, former); {
		case err == nil:
			marking.patched(now.ResourceVersion, version)
			return nil
		case errors.Is(err, issued.ErrRefused):
			marking.refused.Store(true)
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
	key, _ := t.markKeys(t.owner.Owner, t.key)
	if _, marked := now.Annotations[key]; !marked {
		return nil
	}
	if err := owner.CheckSpec(now); err != nil {
		return err
	}
	return issued.Remove(ctx, t.Client, t.owner, now, key)
}
