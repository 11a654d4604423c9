package secretkit

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/rollout"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// Secret declares the desired state of a Secret.
type Secret struct {
	// Name is used unchanged. Use [metadata.Name] to shorten a derived name that may be too
	// long.
	Name string
	// Namespace defaults to the owner's namespace.
	Namespace string
	// Type defaults to Opaque.
	Type corev1.SecretType
	// Immutable makes the Secret immutable. The flag is never cleared, whoever set it.
	Immutable bool
	// Recreate deletes the Secret and creates it again under the same name when its type or
	// its immutable data has to change. A temporary copy preserves its values and other
	// writers' keys and metadata, so a crash at any point loses nothing. For a Secret with
	// finalizers, Ensure still returns [ErrImmutable].
	Recreate bool
	// Ownership sets the Secret's labels and annotations, and controls adoption and
	// retention.
	Ownership ownership.Options
	// Data declares the Secret's keys. An entry can use the values of earlier entries.
	Data []policy.Entry

	// Regenerate generates a lost value again, instead of returning [ErrCredentialLost]. Set it
	// if deleting the Secret is how your users get a new password. The owner is then not
	// annotated.
	Regenerate bool
	// Issued lists further declared keys that must not be missing, because you know that their
	// values are in use. If one is missing, Ensure returns [ErrCredentialLost].
	Issued []string
	// Confirm, if set, is called before data is written, and its error prevents the write.
	// If an entry uses the Data of another [Result], set this field to that Result's
	// Confirm method, so that no value is copied from a stale cache. [Result.Source] does
	// not need it.
	Confirm func(context.Context) error
	// InUse, if set, is called before [Writer.EnsureVersioned] deletes an old version, in
	// place of the default check of pods and workloads. The version is kept if InUse returns
	// true, and an error fails the call. Ensure ignores this field.
	InUse func(ctx context.Context, name string) (bool, error)
}

// Ensure creates or updates the Secret to match want, and returns what is stored. It writes
// the Secret at most once, unless it has to recreate it (see [Secret.Recreate]).
//
//   - If the cached Secret needs no change, Ensure makes no other request.
//   - If the Secret does not exist, Ensure reads the owner from the API server and then
//     creates the Secret. It returns [ownership.ErrOwnerGone] if the owner no longer exists
//     or is being deleted.
//   - If the Secret exists, Ensure updates it, provided that it belongs to the owner or may
//     be taken over (see [ownership.SetInheritedDataAndOwnership]). [policy.Decide]
//     determines the data. Labels, annotations and keys that others wrote are left alone.
//   - If another writer changes the Secret first, Ensure reads it again and retries.
//
// A generated value under [policy.None], or of a staged entry, is never generated twice. If it
// or its Secret is gone, Ensure returns [ErrCredentialLost]. To know that, it annotates the
// owner on the API server, once for each such Secret. It does not modify the owner that you
// pass, so your next update of the owner or its status returns a conflict.
//
// If owner is out of date, Ensure can still add a key or set a label. For any other change
// it returns [ErrStale].
//
// An error means that nothing was written, except in these cases:
//
//   - An entry failed and kept its stored values. The other entries went on.
//   - The error is [ErrImmutable], and the metadata was updated.
//   - The API server's response was lost, or the owner has yet to be annotated.
//   - A recreation was interrupted. The next call finishes it.
//   - A webhook dropped part of the write.
//
// On error the Result is empty and its Data is nil, with one exception. If a Supplied function
// or a generator fails and the entry's stored values are still right, the Result describes
// what is stored, so that you can continue to reconcile with it.
func (w *Writer) Ensure(ctx context.Context, owner client.Object, want Secret) (Result, error) {
	t, owned, err := w.prepare(owner, &want)
	defer w.Metrics.watch(&t)
	if err != nil {
		return Result{}, err
	}
	return resultOf(t.Ensure(ctx, &owned, want.Recreate))
}

// DryRun returns the change that [Writer.Ensure] would make, or the error with which Ensure
// would reject it. It reads from the API server, writes nothing and calls no generator. It
// therefore cannot validate values that have yet to be generated, and it reports keys that
// may depend on such a value as [policy.Undecided].
func (w *Writer) DryRun(ctx context.Context, owner client.Object, want Secret) (Change, error) {
	t, owned, err := w.prepare(owner, &want)
	if err != nil {
		return Change{}, err
	}
	change, err := t.DryRun(ctx, &owned, want.Recreate)
	return Change(change), err
}

func (w *Writer) prepare(owner client.Object, want *Secret) (write.Target, plan.Owned, error) {
	t, err := write.NewTarget((*host)(w), owner, want.Namespace, want.Name)
	if err != nil {
		return t, plan.Owned{}, err
	}
	values := plan.Values{Entries: want.Data, Issued: want.Issued, Confirm: want.Confirm, Regenerate: want.Regenerate}
	owned, err := plan.NewOwned(values, own.Options(want.Ownership), want.Type, want.Immutable)
	return t, owned, t.Wrap(err)
}

// EnsureVersioned is like [Writer.Ensure] for immutable Secrets whose content has to
// change. For each distinct content it creates a version: an immutable Secret of type
// want.Type, whose name is want.Name followed by a keyed hash. Point your pods at
// [Result.Name], and call [Result.Confirm] first if that changes the pods.
//
// The Secret named want.Name is mutable and Opaque. It holds the values, the salt and the
// list of versions, so generated values outlive every version. This Secret and its versions
// get the same owner and metadata.
//
// EnsureVersioned keeps the newest keep versions, including the current one. It deletes an
// older one once no unfinished pod in the Secret's namespace refers to it, and no Deployment,
// ReplicaSet, StatefulSet, DaemonSet, Job or CronJob may start such a pod. Set want.InUse if
// something else uses the versions.
//
// An old version stays if its use cannot be found out, as when the role may not list those
// kinds, or if its record annotation cannot be read. That is no error. It is logged, and
// recorded in a VersionLeft event.
//
// After an error, the next call finishes the work.
func (w *Writer) EnsureVersioned(ctx context.Context, owner client.Object, want Secret, keep int) (Result, error) {
	t, owned, err := w.prepare(owner, &want)
	defer w.Metrics.watch(&t)
	if err != nil {
		return Result{}, err
	}
	versioned, err := plan.NewVersioned(owned, want.Name)
	switch {
	case keep < 1:
		err = fault.Invalid.Errorf("keep is %d, and has to be at least 1", keep)
	case want.Recreate:
		err = fault.Invalid.Errorf("set Recreate only for Ensure; a new version has a new name anyway")
	case err == nil:
		return resultOf(t.EnsureVersioned(ctx, &versioned, keep, want.InUse))
	}
	return Result{}, t.Wrap(err)
}

// UsedByPods returns a function for [Secret.InUse], for a role that may list pods but not
// every kind of workload. It makes the checks that [Writer.EnsureVersioned] makes by default,
// and skips the kinds of workload that the role may not read.
//
// Use opts, such as [client.MatchingLabels], to narrow the list of pods.
func (w *Writer) UsedByPods(namespace string, opts ...client.ListOption) func(ctx context.Context, name string) (bool, error) {
	opts = slices.Clone(opts)
	return func(ctx context.Context, name string) (bool, error) {
		if w.Live == nil || namespace == "" {
			return false, fault.Invalid.Errorf("UsedByPods needs a namespace, and the Writer's field Live")
		}
		return rollout.IsInUse(ctx, w.Live, client.ObjectKey{Namespace: namespace, Name: name}, opts...)
	}
}
