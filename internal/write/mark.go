package write

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/plan"
)

func (t *Target) hasMark(annotations map[string]string, key string, mark issued.Mark) bool {
	has, _ := issued.Parse(&t.Owner, annotations[key])
	return has == mark
}

// lacksMark reports whether the caller's copy of the owner should be annotated for a Secret
// that needs no write.
func (t *Target) lacksMark(values *plan.Values, stored *plan.Secret) bool {
	mark, needed := values.Mark(&t.Owner, stored)
	if !needed || t.hasMark(t.Owner.Object.GetAnnotations(), values.MarkKey(&t.Owner, t.key), mark) {
		return false
	}
	return t.Owner.Object.GetDeletionTimestamp() == nil && !t.marking().refused.Load()
}

// markOwner annotates the owner for a Secret that has just been read live or written. If that
// is refused, it only warns, so that a role from before an upgrade stops no renewal.
func (t *Target) markOwner(ctx context.Context, values *plan.Values, a *attempt, stored *plan.Secret) error {
	mark, needed := values.Mark(&t.Owner, stored)
	if !needed || a.Next == nil && !t.lacksMark(values, stored) {
		return nil
	}
	key, owner := values.MarkKey(&t.Owner, t.key), a.owner
	if !owner.HasRead() && t.hasMark(t.Owner.Object.GetAnnotations(), key, mark) {
		return nil
	}
	marking := t.marking()
	marking.turn.Lock()
	defer marking.turn.Unlock()
	err := live.Retry(func() error {
		now, err := owner.ReadAlive(ctx)
		if now == nil || t.hasMark(now.Annotations, key, mark) {
			return err
		}
		version, err := owner.AddMark(ctx, key, mark, values.FormerMarkKeys(&t.Owner, t.key))
		if apierrors.IsConflict(err) && !errors.Is(err, live.ErrMarkRefused) { // A webhook may refuse with any code.
			owner = t.checkOwner()
			return fault.ErrLostRace
		} else if err == nil {
			marking.patched(now.ResourceVersion, version)
		}
		return err
	})
	if errors.Is(err, live.ErrMarkRefused) {
		marking.refused.Store(true)
		t.warn(ctx, "SecretUnprotected", fmt.Errorf("secret %s would get new values if it were deleted: %w", t.Describe(t.key), err))
		return nil
	}
	return err
}
