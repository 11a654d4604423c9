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
// Whoever chooses Name can read and, under Replace, overwrite those keys of any
// Secret that the operator can reach. Do not let a tenant choose Namespace.
type Keys struct {
	Name string
	// Namespace defaults to the owner's.
	Namespace string
	// Manager tells apart controllers that write keys for one owner.
	// After you rename it, call RemoveKeys under the new name and then the old.
	Manager string
	Data    []policy.Entry
	// Issued and Confirm are as in Secret.
	Issued  []string
	Confirm func(context.Context) error
}

// EnsureKeys is Ensure for keys inside someone else's Secret. It adds no owner
// reference and no label, and notes its keys in the record. It never creates the
// Secret: for a missing one the error satisfies apierrors.IsNotFound.
//
// The keys stay when the owner goes, so call RemoveKeys from a finalizer.
func (w *Writer) EnsureKeys(ctx context.Context, owner client.Object, want Keys) (Result, error) {
	return w.ensureKeys(ctx, owner, want, nil)
}

func (w *Writer) ensureKeys(ctx context.Context, owner client.Object, want Keys, m *move) (Result, error) {
	t, g, err := w.forKeys(owner, want)
	if err != nil {
		return Result{}, err
	}
	res, err := t.applyOrMove(ctx, m, g.plan)
	if len(res.Change.Stages) > 0 {
		owner, want := owner.DeepCopyObject().(client.Object), want // The caller may reuse them.
		want.Data = slices.Clone(want.Data)
		res.stored.repeat = func(ctx context.Context, m *move) (Result, error) { return w.ensureKeys(ctx, owner, want, m) }
	}
	return res, err
}

// RemoveKeys removes the keys that EnsureKeys wrote for this owner and manager,
// under any policy, and whatever they hold now. Values that it found there and
// never wrote stay. So do, as policy.Kept, keys that another manager lists or the
// Secret's type requires, and those of an immutable Secret. from.Data is ignored.
//
// It works for an owner that is gone, unless another has taken its name: the keys
// are then that one's, and stay. For an old copy of a living owner the error is
// ErrStale. It always reads live. A missing Secret is no error, unless Secret.Recreate
// is about to bring it back: that gives ErrStale too.
func (w *Writer) RemoveKeys(ctx context.Context, owner client.Object, from Keys) (Change, error) {
	t, g, err := w.forKeys(owner, Keys{Name: from.Name, Namespace: from.Namespace, Manager: from.Manager})
	if err != nil {
		return Change{}, err
	}
	res, err := t.applyLive(ctx, g.planRemoval)
	if !errors.Is(err, errAbsent) {
		return res.Change, err
	}
	// A Secret that is being created again would come back from its copy, with the keys.
	kept, err := newRecreation(t, owned{}).readCopy(ctx)
	if err != nil {
		return Change{}, t.fail(err)
	}
	if kept != nil && isCopyFor(kept, t.key.Name) {
		if rec, _ := record.Read(kept); len(rec.Guests[g.share.name].Keys) > 0 {
			return Change{}, stale(t.key)
		}
	}
	return Change{Operation: controllerutil.OperationResultNone}, nil
}

func (w *Writer) forKeys(owner client.Object, want Keys) (target, guest, error) {
	t, err := w.target(owner, want.Namespace, want.Name)
	if err != nil {
		return target{}, guest{}, err
	}
	data, err := declare(want.Data, want.Issued, want.Confirm)
	if !utf8.ValidString(want.Manager) {
		err = fault.Invalid.Errorf("manager %q is not valid UTF-8", want.Manager)
	}
	t.keys, t.staged = data.keys, data.staged
	return t, guest{data, guestShare(t.owner.Owner, want.Manager)}, t.fail(err)
}

// guest plans keys in someone else's Secret.
type guest struct {
	values
	share shareID
}

func (g *guest) plan(ctx context.Context, d *draft) error {
	if d.absent != nil {
		return fault.Preconditions.Wrap(d.absent)
	}
	if err := d.decide(ctx, g.share, g.values, d.frozen()); err != nil {
		return err
	}
	if d.frozen() && d.decision.Changed() {
		return d.frozenError("name a mutable Secret")
	}
	if err := d.accept(g.share, g.values); err != nil || !d.writes && !d.dirty {
		return err
	}
	// Only its finalizer would take the keys out again.
	return d.owner.alive(ctx)
}

func (g *guest) planRemoval(ctx context.Context, d *draft) error {
	share := d.share(g.share)
	if len(share.Keys) == 0 {
		return d.absent
	}
	now, err := d.owner.read(ctx)
	if err != nil {
		return err
	}
	// A share is recorded by the owner's name, so a successor has the same one.
	succeeded := now != nil && d.owner.UID != "" && now.UID != d.owner.UID
	d.owner.departed = now == nil || now.DeletionTimestamp != nil

	state := d.state(g.share)
	for key, s := range state {
		s.Keep = false
		state[key] = s
	}
	if d.decision, err = policy.Decide(ctx, policy.Stored{Data: d.stored.Data, State: state}, nil); err != nil {
		return err
	}
	// What the Secret cannot lose stays too, or the owner could never go.
	listed := d.listedByOthers(g.share)
	d.spare(func(key string) bool {
		return succeeded || listed[key] || d.frozen() || needs(d.stored, d.decision.Data, key)
	})
	if succeeded {
		return nil
	}
	return d.accept(g.share, g.values)
}
