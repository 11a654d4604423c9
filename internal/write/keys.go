package write

import (
	"context"
	"errors"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/plan"
)

// EnsureKeys implements secretkit.Writer.EnsureKeys.
func (t *Target) EnsureKeys(ctx context.Context, want *plan.Keys) (Result, error) {
	return t.ensureKeys(ctx, want, nil)
}

func (t *Target) ensureKeys(ctx context.Context, want *plan.Keys, end *stageEnd) (Result, error) {
	res, err := t.apply(ctx, want.Plan, task{values: &want.Values, end: end})
	if len(res.Change.Stages) > 0 {
		kept := *want
		res.Stored.rotating = t.keep(&kept.Values)
		res.Stored.rotating.keys = &kept
	}
	return res, err
}

// RemoveKeys implements secretkit.Writer.RemoveKeys.
func (t *Target) RemoveKeys(ctx context.Context, from *plan.Keys) (plan.Change, error) {
	forget := func(ctx context.Context, owner *live.OwnerCheck) error {
		if t.Owner.Object.GetDeletionTimestamp() != nil {
			return nil
		}
		return owner.RemoveMarks(ctx, from.MarkKey(&t.Owner, t.key))
	}
	res, err := t.applyLive(ctx, from.PlanRemoval, task{values: noValues, beforeWrite: forget})
	absent := errors.Is(err, errAbsent)
	// With no keys to remove, they may have been lost.
	if absent || err == nil && res.Change.Operation == controllerutil.OperationResultNone {
		if err := forget(ctx, t.CheckOwner(t.Owner)); err != nil {
			return plan.Change{}, t.Wrap(err)
		}
	}
	if !absent {
		return res.Change, err
	}
	// A Secret that is being recreated would be restored from its copy, including the keys.
	backup, err := t.readCopy(ctx)
	if err != nil {
		return plan.Change{}, t.Wrap(err)
	}
	if backup != nil && backup.IsCopyOf(t.key.Name) && from.IsListedIn(&backup.Record) {
		return plan.Change{}, staleError(t.key)
	}
	return plan.Change{Operation: controllerutil.OperationResultNone}, nil
}
