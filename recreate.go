package secretkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// A recreation implements Ensure. It deletes the Secret and creates it again only if the
// caller allows that, but it always continues from the copy that an earlier call has left.
//
// The original is deleted only while a copy of exactly that version exists, with a
// precondition on that version. A copy can therefore be deleted once a live read, made
// after reading the copy, shows a different version of the original.
type recreation struct {
	*target
	owned   *ownedPlanner
	allowed bool
}

func (r *recreation) ensure(ctx context.Context, m *stageEnd) (Result, error) {
	for range maxAttempts {
		res, err := r.applyOrEndStage(ctx, m, r.plan)
		if r.allowed && errors.Is(err, ErrImmutable) {
			res, err = r.replace(ctx, m)
		}
		if (err == nil || isHeld(err)) && r.mayHaveCopy(ctx, res) {
			if cleanErr := r.cleanUpCopy(ctx); cleanErr != nil {
				res, err = Result{}, r.wrapError(cleanErr)
			}
		}
		if !errors.Is(err, errLostRace) {
			return res, err
		}
		r.metrics.conflict()
	}
	return Result{}, fmt.Errorf("secret %s %w, %d times running", r.key, ErrStale, maxAttempts)
}

// mayHaveCopy spares an idle call without Recreate the look into the cache.
func (r *recreation) mayHaveCopy(ctx context.Context, res Result) bool {
	idle := res.Operation == controllerutil.OperationResultNone
	return res.Change.Recreated || (r.allowed || !idle) && r.Cached(ctx, r.copyKey()) != nil
}

func (r *recreation) dryRun(ctx context.Context) (*draft, error) {
	d, err := r.planLive(ctx, r.plan, true)
	if r.allowed && err == nil && d.dataBlocked != nil {
		d, err = r.planLive(ctx, r.planReplacement, true)
	}
	if errors.Is(err, errLostRace) {
		return nil, staleError(r.key)
	}
	return d, err
}

// plan plans the Secret. If the original is missing and a copy exists, it starts from the
// copy.
func (r *recreation) plan(ctx context.Context, d *draft) error {
	if d.notFound != nil {
		backup, err := r.readCopy(ctx)
		if err != nil {
			return err
		}
		if backup != nil && isCopyFor(backup, r.key.Name) {
			original, err := copyUnderName(backup, r.key.Name, "")
			if err != nil {
				return err
			}
			original.UID = backup.UID // so that the takeover rules for an existing Secret apply
			err = cmp.Or(d.startFrom(original), r.planAsMutable(ctx, d))
			d.next.UID = ""
			return err
		}
	}
	if _, fenced := d.next.Annotations[fenceAnnotation]; fenced {
		d.next.Annotations = maps.Clone(d.next.Annotations)
		d.needsWrite = true
		delete(d.next.Annotations, fenceAnnotation)
	}
	return r.owned.plan(ctx, d)
}

// planReplacement plans the Secret that will replace the stored one.
func (r *recreation) planReplacement(ctx context.Context, d *draft) error {
	if d.notFound != nil {
		return errLostRace
	}
	retyped, immutable := typeOf(d.stored) != r.owned.kind, d.storedIsImmutable()
	if len(d.stored.Finalizers) > 0 {
		return fmt.Errorf("it %w, and cannot be created again while it has the finalizers %q", ErrImmutable, d.stored.Finalizers)
	}
	if err := r.planAsMutable(ctx, d); err != nil {
		return err
	}
	if !retyped && (!immutable || !d.decision.Changed()) {
		return errLostRace
	}
	return nil
}

// planAsMutable plans as if the type and the data could change. The replacement of an
// immutable Secret is still immutable.
func (r *recreation) planAsMutable(ctx context.Context, d *draft) error {
	stored := d.stored
	mutable := *stored
	mutable.Immutable = nil
	d.next.Type = r.owned.kind
	d.stored = &mutable
	d.needsWrite = true
	d.recreates = true
	err := r.owned.plan(ctx, d)
	d.stored = stored
	d.confirm = d.reads.ConfirmAfter(r.owned.confirm)
	if err == nil {
		err = d.owner.requireAlive(ctx)
	}
	if err == nil {
		err = d.owner.requireSameSpec(ctx)
	}
	return err
}

func (r *recreation) replace(ctx context.Context, m *stageEnd) (Result, error) {
	backup, err := r.readCopy(ctx)
	if err != nil {
		return Result{}, r.wrapError(err)
	}
	d, err := r.planLive(ctx, m.wrap(r.planReplacement), false)
	if err != nil {
		return Result{}, err
	}
	stored, err := r.swap(ctx, d, backup)
	if apierrors.IsAlreadyExists(err) {
		err = errLostRace
	}
	if err != nil {
		return Result{}, r.wrapError(fmt.Errorf("%w%s", err, rbacHint(err, r.owner, "secrets")))
	}
	return r.finish(ctx, d, stored)
}

// swap copies and deletes the original, creates the replacement, and returns it as stored.
// backup is the Secret that had the copy's name before the original was read.
func (r *recreation) swap(ctx context.Context, d *draft, backup *corev1.Secret) (*corev1.Secret, error) {
	if d.confirm != nil {
		if err := d.confirm(ctx); err != nil {
			return nil, err
		}
	}
	replacement := withoutIdentity(&d.next)
	if err := r.DryRunCreate(ctx, replacement); err != nil {
		return nil, err
	}
	if err := r.ensureCopy(ctx, d.stored, backup); err != nil {
		return nil, err
	}
	// If the original is already deleted, the copy may be newer than the version we planned
	// from.
	if deleted, err := r.DeleteIfPresent(ctx, withoutData(d.stored)); errors.Is(err, ErrStale) || err == nil && !deleted {
		return nil, errLostRace
	} else if err != nil {
		return nil, err
	}
	return r.Create(ctx, replacement)
}
