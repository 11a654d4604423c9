package secretkit

import (
	"context"
	"encoding/hex"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

// EnsureVersioned is Ensure for immutable Secrets whose content has to change.
// Each content gets an immutable Secret of want.Type, named want.Name and a keyed
// hash; point the pods at Result.Name, after Result.Confirm if that changes them.
//
// The Secret want.Name itself is mutable and Opaque. It holds the values, the salt
// and the list of versions, so generated values outlive every version.
// All of them get the same owner and metadata.
//
// The newest keep versions stay, the current one included, and older ones are
// deleted. Keep at least 2, so that pods can start while a rollout is under way,
// and set want.InUse for a rollout that is stuck. An old version whose record
// cannot be read stays, and is logged.
// After an error, the next call finishes what this one began.
func (w *Writer) EnsureVersioned(ctx context.Context, owner client.Object, want Secret, keep int) (Result, error) {
	t, whole, err := w.forOwned(owner, want)
	if err != nil {
		return Result{}, err
	}
	if keep < 1 {
		return Result{}, t.fail(fault.Invalid.Errorf("keep is %d, and has to be at least 1", keep))
	}
	if err := whole.staged.refuse("use Ensure"); err != nil {
		return Result{}, t.fail(err)
	}
	if want.Recreate {
		return Result{}, t.fail(fault.Invalid.Errorf("set Recreate only for Ensure; a new version has a new name anyway"))
	}
	s := series{target: &t, head: whole, kind: whole.kind}
	s.head.kind, s.head.immutable = corev1.SecretTypeOpaque, false

	res, err := t.apply(ctx, s.planHead)
	if err != nil {
		return Result{}, err
	}
	names := res.stored.record().Managers[want.Ownership.Manager].Versions
	if len(names) == 0 {
		return Result{}, t.fail(fault.Preconditions.Errorf("it was stored without its list of versions; check the cluster's mutating webhooks"))
	}
	current, err := s.publish(ctx, res, names[0])
	if err != nil {
		return Result{}, err
	}
	old := expiry{target: &t, owned: &s.head, head: res.stored, names: names, inUse: want.InUse}
	if err := old.run(ctx, keep-1); err != nil {
		return Result{}, err
	}
	res.Name, res.version = current.Name, current.stored
	if current.Operation != controllerutil.OperationResultNone {
		res.Operation, res.Change.Operation = current.Operation, current.Operation
	}
	return res, nil
}

// A series is a mutable Secret, its head, and the immutable versions of that.
type series struct {
	*target
	head owned
	kind corev1.SecretType // of the versions
}

// planHead also puts the name for the data first in the head's list.
func (s *series) planHead(ctx context.Context, d *draft) error {
	if err := s.head.plan(ctx, d); err != nil || d.blocked != nil || d.undecided() {
		return err
	}
	content := pick(d.next.Data, s.keys)
	if lack := lacks(&corev1.Secret{Type: s.kind, Data: content}); lack != "" {
		return fault.Invalid.Errorf("type %s needs %s", s.kind, lack)
	}
	content["/type"] = []byte(s.kind) // no data key has a slash
	sum := digest.Keyed(d.rec.Salt, content)
	name := metadata.Name(s.key.Name + "-" + hex.EncodeToString(sum[:8]))
	if share := d.share(s.head.share()); slices.Index(share.Versions, name) != 0 {
		share.Versions = append([]string{name}, without(share.Versions, name)...)
		d.setShare(s.head.share(), share)
	}
	return nil
}

// publish makes the current version hold the head's values.
func (s *series) publish(ctx context.Context, head Result, name string) (Result, error) {
	version := s.head
	version.kind, version.immutable, version.values = s.kind, true, values{confirm: head.Confirm}
	for _, key := range s.keys {
		if value, ok := head.Data[key]; ok {
			version.entries = append(version.entries, policy.Always(key, policy.Text(string(value))))
			version.keys = append(version.keys, key)
		}
	}
	plan := func(ctx context.Context, d *draft) error {
		if err := version.planMetadata(ctx, d); err != nil {
			return err
		}
		if len(d.rec.Salt) == 0 {
			d.rec.Salt = head.stored.salt
			d.dirty = true
		}
		if d.rec.VersionOf != s.key.Name {
			d.rec.VersionOf = s.key.Name
			d.dirty = true
		}
		return version.planData(ctx, d)
	}
	t := s.sibling(name, version.keys)
	// A cache that was behind on the head may also hide that this version is being deleted.
	if head.stored.live {
		return t.applyLive(ctx, plan)
	}
	return t.apply(ctx, plan)
}
