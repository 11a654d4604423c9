package secretkit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/metadata"
)

// A recreation is Ensure for a Secret that may be deleted and created again.
//
// The original is deleted only beside a copy of that very version, and locked to it. So a
// copy may go once a live read, made after the copy's, shows an original in another version.
type recreation struct {
	*target
	owned *owned
	copy  *target
}

var errMovedOn = errors.New("another writer came first")

func newRecreation(t target, o owned) *recreation {
	return &recreation{&t, &o, t.sibling(metadata.Name(t.key.Name+copySuffix), nil)}
}

func (r *recreation) ensure(ctx context.Context, m *move) (Result, error) {
	for range maxAttempts {
		res, err := r.applyOrMove(ctx, m, r.plan)
		if errors.Is(err, ErrImmutable) {
			res, err = r.replace(ctx, m)
		} else if err != nil {
			return res, err
		}
		if err == nil && (res.Change.Recreated || r.Cached(ctx, r.copy.key) != nil) {
			err = r.fail(r.dropCopy(ctx))
		}
		if err == nil {
			return res, nil
		} else if !errors.Is(err, errMovedOn) {
			return Result{}, err
		}
		r.metrics.conflict()
	}
	return Result{}, fmt.Errorf("secret %s %w, %d times running", r.key, ErrStale, maxAttempts)
}

func (r *recreation) dryRun(ctx context.Context) (*draft, error) {
	d, err := r.planLive(ctx, r.plan, true)
	if err == nil && d.blocked != nil {
		d, err = r.planLive(ctx, r.planReplacement, true)
	}
	if errors.Is(err, errMovedOn) {
		return nil, stale(r.key)
	}
	return d, err
}

// plan starts from the copy, if the original is absent and has left one.
func (r *recreation) plan(ctx context.Context, d *draft) error {
	if d.absent != nil {
		kept, err := r.readCopy(ctx)
		if err != nil {
			return err
		}
		if kept != nil && isCopyFor(kept, r.key.Name) {
			original, err := renamed(kept, r.key.Name, "")
			if err != nil {
				return err
			}
			original.UID = kept.UID // so that it is taken over only as an existing Secret is
			err = cmp.Or(d.startFrom(original), r.planAnew(ctx, d))
			d.next.UID = ""
			return err
		}
	}
	if _, fenced := d.next.Annotations[fence]; fenced {
		d.next.Annotations, d.writes = maps.Clone(d.next.Annotations), true
		delete(d.next.Annotations, fence)
	}
	return r.owned.plan(ctx, d)
}

// planReplacement plans the Secret that is to take the stored one's place.
func (r *recreation) planReplacement(ctx context.Context, d *draft) error {
	if d.absent != nil {
		return errMovedOn
	}
	retyped, frozen := typeOf(d.stored) != r.owned.kind, d.frozen()
	if len(d.stored.Finalizers) > 0 {
		return fmt.Errorf("it %w, and cannot be created again while it has the finalizers %q", ErrImmutable, d.stored.Finalizers)
	}
	if err := r.planAnew(ctx, d); err != nil {
		return err
	}
	if !retyped && (!frozen || !d.decision.Changed()) {
		return errMovedOn
	}
	return nil
}

// planAnew plans as if the type and the data could change. An immutable Secret stays immutable.
func (r *recreation) planAnew(ctx context.Context, d *draft) error {
	stored := d.stored
	thawed := *stored
	thawed.Immutable, d.next.Type = nil, r.owned.kind
	d.stored, d.writes, d.recreates = &thawed, true, true
	err := r.owned.plan(ctx, d)
	d.stored, d.confirm = stored, d.copied.confirmWith(r.owned.confirm)
	if err == nil {
		err = d.owner.alive(ctx)
	}
	if err == nil {
		err = d.owner.current(ctx)
	}
	return err
}

func (r *recreation) replace(ctx context.Context, m *move) (Result, error) {
	kept, err := r.readCopy(ctx)
	if err != nil {
		return Result{}, r.fail(err)
	}
	d, err := r.planLive(ctx, m.wrap(r.planReplacement), false)
	if err != nil {
		return Result{}, err
	}
	stored, err := r.swap(ctx, d, kept)
	if apierrors.IsAlreadyExists(err) {
		err = errMovedOn
	}
	if err != nil {
		return Result{}, r.fail(fmt.Errorf("%w%s", err, missingVerb(err, r.owner, "secrets")))
	}
	return r.finish(ctx, d, stored)
}

// swap returns the replacement as stored. kept is what had the copy's name before the original was read.
func (r *recreation) swap(ctx context.Context, d *draft, kept *corev1.Secret) (*corev1.Secret, error) {
	if d.confirm != nil {
		if err := d.confirm(ctx); err != nil {
			return nil, err
		}
	}
	replacement := withoutIdentity(&d.next)
	if err := r.TryCreate(ctx, replacement); err != nil {
		return nil, err
	}
	if err := r.keepCopy(ctx, d.stored, kept); err != nil {
		return nil, err
	}
	// If it is gone already, the copy may be of a later version than the one that was planned from.
	if deleted, err := r.TryDelete(ctx, withoutData(d.stored)); errors.Is(err, ErrStale) || err == nil && !deleted {
		return nil, errMovedOn
	} else if err != nil {
		return nil, err
	}
	return r.Create(ctx, replacement)
}
