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

// Writer writes Secrets and other children. Make one with NewWriter. It keeps no state, and is safe for concurrent use.
// It logs each write, by key names, to the context's logger at debug level.
type Writer struct {
	// Client may be cached: mgr.GetClient().
	Client client.Client
	// Live is never cached: mgr.GetAPIReader(). Nil, a cache.Cache or a
	// snapshot.Reader is an error. WARNING: do not pass mgr.GetClient(). It reads
	// from the cache, and the library cannot detect that.
	Live client.Reader

	// Recorder, if set, gets an event on the owner for each write of a Secret.
	Recorder events.EventRecorder
	// Metrics, if set, counts writes, conflicts, rotations and kept keys.
	Metrics *Metrics
}

// NewWriter returns a Writer with the two clients of a manager.Manager.
func NewWriter(mgr interface {
	GetClient() client.Client
	GetAPIReader() client.Reader
}) *Writer {
	return &Writer{Client: mgr.GetClient(), Live: mgr.GetAPIReader()}
}

// Cleaner returns a cleaner with w's clients. It looks in the namespaces, or with none, everywhere.
func (w *Writer) Cleaner(namespaces ...string) *ownership.Cleaner {
	return &ownership.Cleaner{Client: w.Client, Live: w.Live, Namespaces: namespaces}
}

// Sweeper returns a sweeper with w's clients and Metrics, for the kinds of the owners.
// Add it to the manager.
func (w *Writer) Sweeper(owners ...client.Object) *ownership.Sweeper {
	return &ownership.Sweeper{Client: w.Client, Live: w.Live, Owners: owners, OnSweep: func(report ownership.Report, err error) {
		w.Metrics.ObserveSweep(report, err)
	}}
}

// Secret declares a Secret.
type Secret struct {
	// Name is used as it is; metadata.Name shortens a derived one.
	Name string
	// Namespace defaults to the owner's.
	Namespace string
	// Type defaults to Opaque.
	Type corev1.SecretType
	// Immutable sets the Secret's flag. Once set, by anyone, it stays.
	Immutable bool
	// Recreate replaces the Secret under its name where its type or immutable data has to
	// change. Its values, and others' keys and metadata, carry over through a copy, so a
	// crash at any point loses nothing. A Secret with finalizers still gives ErrImmutable.
	// Every manager of the Secret has to set it.
	Recreate  bool
	Ownership ownership.Options
	Data      []policy.Entry

	// Issued lists declared keys whose values are in use elsewhere, as the
	// owner's status may show. If one is not stored, as when a restore is under
	// way, the error is ErrCredentialLost instead of a new value.
	Issued []string
	// Confirm, if set, has to succeed before data is written. Where a source uses
	// another Result's Data, set it to that Result's Confirm: no value is then passed on
	// from a stale cache. Result.Source needs none.
	Confirm func(context.Context) error
	// InUse, if set, is asked before EnsureVersioned deletes an old version, and
	// keeps it by returning true. Writer.UsedByPods gives the usual one.
	// Its error fails the call. Ensure ignores it.
	InUse func(ctx context.Context, name string) (bool, error)
}

// Ensure makes the Secret what want declares, in at most one write, and returns
// what is stored.
//
//   - If Client's copy needs no change, it makes no other request.
//   - An absent Secret is created, once a live read shows that the owner exists
//     and is not being deleted. Otherwise the error is ownership.ErrOwnerGone.
//   - An existing one is updated, if it is the owner's or may be taken; see
//     ownership.SetInheritedDataAndOwnership. Data follows policy.Decide. Labels,
//     annotations and keys that others wrote are left alone.
//   - If another writer comes first, it reads again and decides again.
//
// An old copy of the owner can add a key and set a label. For any other change
// the error is ErrStale.
//
// On error nothing was written, except after ErrImmutable, a lost reply, a Recreate
// that the next call finishes, or a webhook that dropped part of the write. The Result
// is then empty, with one exception: if an entry's Supplied fails and every key is
// stored, it describes those, so that you can carry on. Its Data is nil otherwise.
func (w *Writer) Ensure(ctx context.Context, owner client.Object, want Secret) (Result, error) {
	return w.ensure(ctx, owner, want, nil)
}

func (w *Writer) ensure(ctx context.Context, owner client.Object, want Secret, m *move) (Result, error) {
	t, whole, err := w.forOwned(owner, want)
	if err != nil {
		return Result{}, err
	}
	var res Result
	if want.Recreate {
		res, err = newRecreation(t, whole).ensure(ctx, m)
	} else {
		res, err = t.applyOrMove(ctx, m, whole.plan)
	}
	if len(res.Change.Stages) > 0 {
		owner, want := owner.DeepCopyObject().(client.Object), want // The caller may reuse them.
		want.Data = slices.Clone(want.Data)
		res.stored.repeat = func(ctx context.Context, m *move) (Result, error) { return w.ensure(ctx, owner, want, m) }
	}
	return res, err
}

// DryRun returns the change that Ensure would make now, or its refusal. It reads
// live, writes nothing and calls no generator. So it cannot judge values that
// have yet to be made, and keys that may depend on one are policy.Undecided.
func (w *Writer) DryRun(ctx context.Context, owner client.Object, want Secret) (Change, error) {
	t, whole, err := w.forOwned(owner, want)
	if err != nil {
		return Change{}, err
	}
	var d *draft
	if want.Recreate {
		d, err = newRecreation(t, whole).dryRun(ctx)
	} else {
		d, err = t.planLive(ctx, whole.plan, true)
	}
	if err != nil {
		return Change{}, err
	}
	return d.change(), t.fail(d.blocked)
}

func (w *Writer) forOwned(owner client.Object, want Secret) (target, owned, error) {
	t, err := w.target(owner, want.Namespace, want.Name)
	if err != nil {
		return target{}, owned{}, err
	}
	data, err := declare(want.Data, want.Issued, want.Confirm)
	if err == nil && want.Immutable {
		err = data.staged.refuse("do not set Immutable")
	}
	t.keys, t.staged = data.keys, data.staged
	return t, owned{
		values: data, scheme: w.Client.Scheme(), options: want.Ownership,
		kind: cmp.Or(want.Type, corev1.SecretTypeOpaque), immutable: want.Immutable,
	}, t.fail(err)
}

func (w *Writer) target(owner client.Object, namespace, name string) (target, error) {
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
