package secretkit

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/write"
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
	t, keys, err := w.prepareKeys(owner, &want)
	defer w.Metrics.watch(&t)
	if err != nil {
		return Result{}, err
	}
	return resultOf(t.EnsureKeys(ctx, &keys))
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
	t, keys, err := w.prepareKeys(owner, &Keys{Name: from.Name, Namespace: from.Namespace, Manager: from.Manager})
	if err != nil {
		return Change{}, err
	}
	change, err := t.RemoveKeys(ctx, &keys)
	return Change(change), err
}

func (w *Writer) prepareKeys(owner client.Object, want *Keys) (write.Target, plan.Keys, error) {
	t, err := write.NewTarget((*host)(w), owner, want.Namespace, want.Name)
	if err != nil {
		return t, plan.Keys{}, err
	}
	values := plan.Values{Entries: want.Data, Issued: want.Issued, Confirm: want.Confirm, Regenerate: want.Regenerate}
	keys, err := plan.NewKeys(values, t.Owner.Owner, want.Manager)
	return t, keys, t.Wrap(err)
}
