package secretkit

import (
	"context"
	"errors"
	"slices"
	"unicode/utf8"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// Keys declares keys inside a Secret that someone else owns.
//
// WARNING: whoever chooses Name can read these keys in any Secret that the operator can
// access, and can overwrite them under [policy.Replace]. Do not let a tenant choose
// Namespace.
type Keys struct {
	// Name is the name of the existing Secret.
	Name string
	// Namespace defaults to the owner's namespace.
	Namespace string
	// Manager distinguishes controllers that write keys for the same owner. If you have
	// renamed it, call [Writer.RemoveKeys] with the new name and then with the old one.
	Manager string
	// Data declares the keys.
	Data []policy.Entry
	// These work like the fields of [Secret].
	Regenerate bool
	Issued     []string
	Confirm    func(context.Context) error
}

// EnsureKeys is like [Writer.Ensure] for keys inside a Secret that someone else owns. It
// lists the keys in the Secret's record annotation, and adds no owner reference or label.
// It never creates the Secret. If the Secret does not exist, the error satisfies
// apierrors.IsNotFound.
//
// The keys remain when the owner is deleted, so call [Writer.RemoveKeys] from a finalizer.
func (w *Writer) EnsureKeys(ctx context.Context, owner client.Object, want Keys) (Result, error) {
	return w.ensureKeys(ctx, owner, want, nil)
}

func (w *Writer) ensureKeys(ctx context.Context, owner client.Object, want Keys, m *stageEnd) (Result, error) {
	t, p, err := w.prepareKeys(owner, want)
	if err != nil {
		return Result{}, err
	}
	res, err := t.applyOrEndStage(ctx, m, p.plan)
	if len(res.Change.Stages) > 0 {
		owner, want := owner.DeepCopyObject().(client.Object), want // The caller may change the originals.
		want.Data = slices.Clone(want.Data)
		res.stored.rerun = func(ctx context.Context, m *stageEnd) (Result, error) { return w.ensureKeys(ctx, owner, want, m) }
	}
	return res, err
}

// RemoveKeys removes the keys that [Writer.EnsureKeys] wrote for this owner and manager,
// regardless of their update policy and their current values. It ignores from.Data, and
// always reads from the API server. A later EnsureKeys generates new values.
//
// It leaves values that EnsureKeys found in the Secret and never wrote. It also leaves the
// following keys, and reports them as [policy.Kept]:
//
//   - keys that another manager also declares
//   - keys that the Secret's type requires
//   - all keys of an immutable Secret
//
// RemoveKeys works for an owner that has already been deleted. If a new owner has the same
// name, the keys belong to the new owner and remain. If the owner still exists and the
// given copy is out of date, RemoveKeys returns [ErrStale].
//
// A missing Secret is not an error, unless it is being recreated with these keys (see
// [Secret.Recreate]). RemoveKeys then returns ErrStale.
func (w *Writer) RemoveKeys(ctx context.Context, owner client.Object, from Keys) (Change, error) {
	t, p, err := w.prepareKeys(owner, Keys{Name: from.Name, Namespace: from.Namespace, Manager: from.Manager})
	if err != nil {
		return Change{}, err
	}
	res, err := t.applyLive(ctx, func(ctx context.Context, d *draft) error {
		err := p.planRemoval(ctx, d)
		d.confirm = func(ctx context.Context) error { return t.forgetKeys(ctx, &d.owner) }
		return err
	})
	// With no keys to remove, they may have been lost.
	if errors.Is(err, errAbsent) || err == nil && res.Operation == controllerutil.OperationResultNone {
		if err := t.forgetKeys(ctx, &ownerCheck{Owner: t.owner, reader: t.Live}); err != nil {
			return Change{}, t.wrapError(err)
		}
	}
	if !errors.Is(err, errAbsent) {
		return res.Change, err
	}
	// A Secret that is being recreated would be restored from its copy, including the keys.
	backup, err := t.readCopy(ctx)
	if err != nil {
		return Change{}, t.wrapError(err)
	}
	if backup != nil && isCopyFor(backup, t.key.Name) {
		if rec, _ := record.Read(backup); len(rec.KeysOnly[p.share.name].Keys) > 0 {
			return Change{}, staleError(t.key)
		}
	}
	return Change{Operation: controllerutil.OperationResultNone}, nil
}

func (w *Writer) prepareKeys(owner client.Object, want Keys) (target, keysPlanner, error) {
	t, err := w.newTarget(owner, want.Namespace, want.Name)
	if err != nil {
		return target{}, keysPlanner{}, err
	}
	data, err := declare(want.Data, want.Issued, want.Confirm)
	if !utf8.ValidString(want.Manager) {
		err = fault.Invalid.Errorf("manager %q is not valid UTF-8", want.Manager)
	}
	data.regenerate, data.keysOnly, data.manager = want.Regenerate, true, want.Manager
	t.declaredData = data
	return t, keysPlanner{data, keysOnlyShare(t.owner.Owner, want.Manager)}, t.wrapError(err)
}

// A keysPlanner plans keys in a Secret that someone else owns.
type keysPlanner struct {
	declaredData
	share shareID
}

func (p *keysPlanner) plan(ctx context.Context, d *draft) error {
	if d.notFound != nil {
		return fault.Preconditions.Wrap(d.notFound)
	}
	if err := d.decide(ctx, p.share, p.declaredData, d.storedIsImmutable()); err != nil {
		return err
	}
	if d.storedIsImmutable() && d.decision.Changed() {
		return d.immutableError("name a mutable Secret")
	}
	if err := d.applyDecision(p.share, p.declaredData); err != nil || !d.needsWrite && !d.recDirty {
		return err
	}
	// Only the owner's finalizer removes the keys, so do not write any once it is being
	// deleted.
	return d.owner.requireAlive(ctx)
}

func (p *keysPlanner) planRemoval(ctx context.Context, d *draft) error {
	share := d.share(p.share)
	if len(share.Keys) == 0 {
		return d.notFound
	}
	now, err := d.owner.read(ctx)
	if err != nil {
		return err
	}
	// Shares are recorded under the owner's name, so a new owner of that name has the same
	// share.
	hasSuccessor := now != nil && d.owner.UID != "" && now.UID != d.owner.UID
	d.owner.cleaningUp = now == nil || now.DeletionTimestamp != nil

	state := d.state(p.share)
	for key, s := range state {
		s.Keep = false
		state[key] = s
	}
	if d.decision, err = policy.Decide(ctx, policy.Stored{Data: d.stored.Data, State: state}, nil); err != nil {
		return err
	}
	// Keep the keys that cannot be removed. An error would block the owner's finalizer
	// forever.
	listed := d.listedByOthers(p.share)
	d.cancelRemovals(func(key string) bool {
		return hasSuccessor || listed[key] || d.storedIsImmutable() || typeRequiresKey(d.stored, d.decision.Data, key)
	})
	if hasSuccessor {
		return nil
	}
	return d.applyDecision(p.share, p.declaredData)
}
