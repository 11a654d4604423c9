package secretkit

import (
	"context"
	"crypto/rand"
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
	t, owned, err := w.prepareOwned(owner, want)
	if err != nil {
		return Result{}, err
	}
	if keep < 1 {
		return Result{}, t.wrapError(fault.Invalid.Errorf("keep is %d, and has to be at least 1", keep))
	}
	if err := owned.staged.errIfAny("use Ensure"); err != nil {
		return Result{}, t.wrapError(err)
	}
	if want.Recreate {
		return Result{}, t.wrapError(fault.Invalid.Errorf("set Recreate only for Ensure; a new version has a new name anyway"))
	}
	s := versionWriter{target: &t, head: owned, kind: owned.kind}
	s.head.kind = corev1.SecretTypeOpaque
	s.head.immutable = false
	s.head.ifImmutable = "the Secret of this name holds the values of all versions, so copy it to a mutable one and use that name"
	s.head.ifRetyped = s.head.ifImmutable + "; it has to be Opaque"

	// If only an entry has failed, the other entries still get their version.
	res, held := t.apply(ctx, s.planHead)
	if res.Data == nil {
		return Result{}, held
	}
	names := res.stored.record().Managers[want.Ownership.Manager].Versions
	if len(names) == 0 {
		return Result{}, t.wrapError(fault.Preconditions.Errorf("it was stored without its list of versions; check the cluster's mutating webhooks"))
	}
	current, err := s.publish(ctx, res, names[0])
	if err != nil {
		return Result{}, err
	}
	old := versionPruner{target: &t, owned: &s.head, head: res.stored, names: names, inUse: want.InUse}
	if err := old.run(ctx, keep-1); err != nil {
		return Result{}, err
	}
	res.Name = current.Name
	res.version = current.stored
	if current.Operation != controllerutil.OperationResultNone {
		res.Operation = current.Operation
		res.Change.Operation = current.Operation
	}
	return res, held
}

// A versionWriter writes a mutable Secret, called the head, and its immutable versions.
type versionWriter struct {
	*target
	head ownedPlanner
	kind corev1.SecretType // of the versions
}

// planHead plans the head, and puts the name of the version for its data first in its list
// of versions.
func (s *versionWriter) planHead(ctx context.Context, d *draft) error {
	if err := (&recreation{target: s.target, owned: &s.head}).plan(ctx, d); err != nil || d.dataBlocked != nil || d.undecided() {
		return err
	}
	content := pick(d.next.Data, s.keys)
	if missing := missingForType(&corev1.Secret{Type: s.kind, Data: content}); missing != "" {
		return fault.Invalid.Errorf("type %s needs %s", s.kind, missing)
	}
	content["/type"] = []byte(s.kind) // no data key has a slash
	nameFor := func() string {
		sum := digest.Keyed(d.rec.Salt, content)
		return metadata.Name(s.key.Name + "-" + hex.EncodeToString(sum[:8]))
	}
	// Releases have named versions without the key, and a new name would roll the pods.
	share := d.share(s.head.share())
	if slices.Index(share.Versions, nameFor()) == 0 {
		return nil
	}
	content["/key"] = d.ensureVersionKey()
	if name := nameFor(); slices.Index(share.Versions, name) != 0 {
		share.Versions = append([]string{name}, without(share.Versions, name)...)
		d.setShare(s.head.share(), share)
	}
	return nil
}

// versionKey is a data key of the head. Its random value goes into each version's name, which
// stands in the annotations beside the salt, and would otherwise confirm a guess at a value.
const versionKey = "secretkit.version-key"

func (d *draft) ensureVersionKey() []byte {
	if len(d.next.Data[versionKey]) == 0 && !d.storedIsImmutable() {
		data := policy.Data{versionKey: []byte(rand.Text())}
		for key, value := range d.next.Data {
			if key != versionKey {
				data[key] = value
			}
		}
		d.next.Data = data
		d.needsWrite = true
	}
	return d.next.Data[versionKey]
}

// publish ensures that the current version exists and holds the head's values.
func (s *versionWriter) publish(ctx context.Context, head Result, name string) (Result, error) {
	version := s.head
	version.kind = s.kind
	version.immutable = true
	version.ifImmutable = "it is not the version that its name stands for, so delete it"
	version.ifRetyped = version.ifImmutable
	version.declaredData = declaredData{confirm: head.Confirm}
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
			d.recDirty = true
		}
		if d.rec.VersionOf != s.key.Name {
			d.rec.VersionOf = s.key.Name
			d.recDirty = true
		}
		return version.planData(ctx, d)
	}
	t := s.sibling(name, version.keys)
	// If the cache was out of date for the head, it may also hide that this version is
	// being deleted.
	if head.stored.live {
		return t.applyLive(ctx, plan)
	}
	return t.apply(ctx, plan)
}
