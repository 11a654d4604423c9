package secretkit

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// Writer writes Secrets and other child objects. Create one with [NewWriter].
//
// A Writer is safe for concurrent use, and saves requests if you keep it. It logs each write to the
// context's logger at debug level, with key names and no values.
type Writer struct {
	// Client makes the writes and the cached reads. Use mgr.GetClient(). If its cache has
	// not synced after two seconds, as under a role without list and watch, reads go to
	// Live until it has.
	Client client.Client
	// Live reads directly from the API server. Use mgr.GetAPIReader(). Calls return an
	// error if it is nil, mgr.GetClient(), a cache.Cache or a [snapshot.Reader].
	Live client.Reader

	// Recorder, if set, records an event on the owner for each write of a Secret.
	Recorder events.EventRecorder
	// Metrics, if set, counts writes, conflicts, rotations and kept keys.
	Metrics *Metrics
}

// NewWriter returns a Writer that uses the client and the API reader of a
// controller-runtime Manager.
func NewWriter(mgr interface {
	GetClient() client.Client
	GetAPIReader() client.Reader
}) *Writer {
	return &Writer{Client: mgr.GetClient(), Live: mgr.GetAPIReader()}
}

// Cleaner returns an [ownership.Cleaner] that uses w's clients. It looks for Secrets in the
// given namespaces, or in all namespaces if none is given.
func (w *Writer) Cleaner(namespaces ...string) *ownership.Cleaner {
	return &ownership.Cleaner{Client: w.Client, Live: w.Live, Namespaces: namespaces}
}

// Sweeper returns an [ownership.Sweeper] that uses w's clients and Metrics. Pass one object
// of each owner kind, and add the sweeper to your Manager with mgr.Add.
func (w *Writer) Sweeper(owners ...client.Object) *ownership.Sweeper {
	return &ownership.Sweeper{Client: w.Client, Live: w.Live, Owners: owners, OnSweep: func(report ownership.Report, err error) {
		w.Metrics.ObserveSweep(report, err)
	}}
}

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
	return w.ensure(ctx, owner, want, nil)
}

func (w *Writer) ensure(ctx context.Context, owner client.Object, want Secret, m *stageEnd) (Result, error) {
	t, owned, err := w.prepareOwned(owner, want)
	if err != nil {
		return Result{}, err
	}
	res, err := (&recreation{&t, &owned, want.Recreate}).ensure(ctx, m)
	if len(res.Change.Stages) > 0 {
		owner, want := owner.DeepCopyObject().(client.Object), want // The caller may change the originals.
		want.Data = slices.Clone(want.Data)
		res.stored.rerun = func(ctx context.Context, m *stageEnd) (Result, error) { return w.ensure(ctx, owner, want, m) }
	}
	return res, err
}

// DryRun returns the change that [Writer.Ensure] would make, or the error with which Ensure
// would reject it. It reads from the API server, writes nothing and calls no generator. It
// therefore cannot validate values that have yet to be generated, and it reports keys that
// may depend on such a value as [policy.Undecided].
func (w *Writer) DryRun(ctx context.Context, owner client.Object, want Secret) (Change, error) {
	t, owned, err := w.prepareOwned(owner, want)
	if err != nil {
		return Change{}, err
	}
	d, err := (&recreation{&t, &owned, want.Recreate}).dryRun(ctx)
	if err != nil {
		return Change{}, err
	}
	return d.change(), t.wrapError(cmp.Or(d.dataBlocked, d.held))
}

func (w *Writer) prepareOwned(owner client.Object, want Secret) (target, ownedPlanner, error) {
	t, err := w.newTarget(owner, want.Namespace, want.Name)
	if err != nil {
		return target{}, ownedPlanner{}, err
	}
	data, err := declare(want.Data, want.Issued, want.Confirm)
	if err == nil && want.Immutable {
		err = data.staged.errIfAny("do not set Immutable")
	}
	data.regenerate, data.adopts = want.Regenerate, want.Ownership.Adopt
	data.manager, data.formerManagers = want.Ownership.Manager, want.Ownership.FormerManagers
	t.declaredData = data
	return t, ownedPlanner{
		declaredData: data, scheme: w.Client.Scheme(), options: want.Ownership,
		kind: cmp.Or(want.Type, corev1.SecretTypeOpaque), immutable: want.Immutable,
		ifImmutable: "give it a new name, use EnsureVersioned, or set Recreate",
		ifRetyped:   "set Type to the stored one, or give the Secret a new name, or set Recreate",
	}, t.wrapError(err)
}

func (w *Writer) newTarget(owner client.Object, namespace, name string) (target, error) {
	if err := live.CheckClients(w.Client, w.Live); err != nil {
		return target{}, fmt.Errorf("writer: %w", err)
	}
	id, err := live.Identify(owner, w.Client.Scheme())
	if err != nil {
		return target{}, fmt.Errorf("secret %.260q: %w", name, err)
	}
	return target{
		Secrets: live.Secrets{Client: w.Client, Live: w.Live}, observer: observer{w.Recorder, w.Metrics}, writer: w,
		owner: id, key: client.ObjectKey{Namespace: cmp.Or(namespace, id.Namespace), Name: name},
	}, nil
}
