package write

import (
	"cmp"
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/plan"
)

// Ensure implements secretkit.Writer.Ensure. It deletes the Secret and creates it again only if
// recreate allows that, but it always continues from the copy that an earlier call has left.
func (t *Target) Ensure(ctx context.Context, want *plan.Owned, recreate bool) (Result, error) {
	return t.ensure(ctx, want, recreate, nil)
}

func (t *Target) ensure(ctx context.Context, want *plan.Owned, recreate bool, end *stageEnd) (res Result, err error) {
	gaveUp := live.Retry(func() error {
		if res, err = t.ensureOnce(ctx, want, recreate, end); !errors.Is(err, fault.ErrLostRace) {
			return nil
		}
		t.Host.LostRace()
		return err
	})
	if gaveUp != nil {
		return Result{}, t.Wrap(gaveUp)
	}
	if len(res.Change.Stages) > 0 {
		kept := *want
		res.Stored.rotating = t.keep(&kept.Values)
		res.Stored.rotating.owned = &kept
		res.Stored.rotating.recreate = recreate
	}
	return res, err
}

// ensureOnce returns ErrLostRace if another writer has come between the steps of a recreation.
func (t *Target) ensureOnce(ctx context.Context, want *plan.Owned, recreate bool, end *stageEnd) (Result, error) {
	res, err := t.apply(ctx, want.Plan, task{values: &want.Values, end: end})
	if recreate && errors.Is(err, plan.ErrImmutable) {
		res, err = t.replace(ctx, want, end)
		err = t.Wrap(err)
	}
	if (err == nil || plan.IsHeld(err)) && t.mayHaveCopy(ctx, &res.Change, recreate) {
		if err := t.cleanUpCopy(ctx, want); err != nil {
			return Result{}, t.Wrap(err)
		}
	}
	return res, err
}

// mayHaveCopy spares an idle call without Recreate the look into the cache.
func (t *Target) mayHaveCopy(ctx context.Context, change *plan.Change, recreate bool) bool {
	idle := change.Operation == controllerutil.OperationResultNone
	return change.Recreated || (recreate || !idle) && t.Cached(ctx, t.BackupKey()) != nil
}

// DryRun implements secretkit.Writer.DryRun.
func (t *Target) DryRun(ctx context.Context, want *plan.Owned, recreate bool) (plan.Change, error) {
	do := task{values: &want.Values}
	if err := t.validate(do); err != nil {
		return plan.Change{}, err
	}
	a, err := t.planLive(ctx, want.Plan, do, true)
	if recreate && err == nil && a.Blocked != nil {
		a, err = t.planLive(ctx, want.PlanReplacement, do, true)
	}
	if errors.Is(err, fault.ErrLostRace) {
		return plan.Change{}, staleError(t.key)
	} else if err != nil {
		return plan.Change{}, t.Wrap(err)
	}
	return a.Change, t.Wrap(cmp.Or(a.Blocked, a.Held))
}

// replace deletes the Secret and creates it again.
//
// The original is deleted only while a copy of exactly that version exists, with a
// precondition on that version. A copy can therefore be deleted once a live read, made
// after reading the copy, shows a different version of the original.
func (t *Target) replace(ctx context.Context, want *plan.Owned, end *stageEnd) (Result, error) {
	do := task{values: &want.Values, end: end}
	backup, err := t.readCopy(ctx)
	if err != nil {
		return Result{}, err
	}
	a, err := t.planLive(ctx, want.PlanReplacement, do, false)
	if err == nil {
		err = a.confirm(ctx, do)
	}
	if err != nil {
		return Result{}, err
	}
	written, err := t.swap(ctx, a, backup)
	if apierrors.IsAlreadyExists(err) {
		return Result{}, fault.ErrLostRace
	} else if err != nil {
		return Result{}, live.NameVerb(err, &t.Owner, "secrets")
	}
	return t.finish(ctx, do, a, written)
}

// swap copies and deletes the original, creates the replacement, and returns it as stored.
// backup is the Secret that had the copy's name before the original was read.
func (t *Target) swap(ctx context.Context, a *attempt, backup *plan.Secret) (*corev1.Secret, error) {
	replacement := plan.WithoutIdentity(a.Next.Secret)
	if err := t.DryRunCreate(ctx, replacement); err != nil {
		return nil, err
	}
	if err := t.ensureCopy(ctx, &a.stored, backup); err != nil {
		return nil, err
	}
	// If the original is already deleted, the copy may be newer than the version we planned
	// from.
	if deleted, err := t.DeleteIfPresent(ctx, withoutData(a.stored.Secret)); errors.Is(err, fault.ErrStale) || err == nil && !deleted {
		return nil, fault.ErrLostRace
	} else if err != nil {
		return nil, err
	}
	return t.Create(ctx, replacement)
}
