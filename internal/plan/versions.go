package plan

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

// Versioned declares a mutable Secret, called the head, and its immutable versions.
type Versioned struct {
	Owned
	name        string // of the head
	versionKind corev1.SecretType
}

const adviceForHead = "the Secret of this name holds the values of all versions, so copy it to a mutable one and use that name"
const adviceForVersion = "it is not the version that its name stands for, so delete it"

// NewVersioned returns the declaration of a head with this name, whose versions are as o declares.
func NewVersioned(o Owned, name string) (Versioned, error) {
	v := Versioned{o, name, o.kind}
	v.kind = corev1.SecretTypeOpaque
	v.immutable = false
	v.advice = &advice{ifImmutable: adviceForHead, ifRetyped: adviceForHead + "; it has to be Opaque"}
	return v, o.Declared.refuseStaged("use Ensure")
}

// Plan is the [Planner] of the head. It puts the name of the version for the head's data first in
// the manager's list of versions.
func (v *Versioned) Plan(ctx context.Context, in Input) (Plan, error) {
	d, err := v.start(&in)
	if err != nil {
		return Plan{}, err
	}
	p, complete, err := v.edit(ctx, &in, &d)
	if err == nil && complete {
		err = v.listCurrentVersion(&in.Stored, &d)
	}
	if err != nil {
		return p.failed(err)
	}
	return d.finish(&in, p)
}

// versionKey is a data key of the head. Its random value goes into each version's name, which
// stands in the annotations beside the salt, and would otherwise confirm a guess at a value.
const versionKey = "secretkit.version-key"

func (v *Versioned) listCurrentVersion(stored *Secret, d *draft) error {
	content := Pick(d.data, v.Declared.Keys)
	if missing := missingForType(v.versionKind, content, nil); missing != "" {
		return fault.Invalid.Errorf("type %s needs %s", v.versionKind, missing)
	}
	content["/type"] = []byte(v.versionKind) // no data key has a slash
	nameFor := func() string {
		sum := digest.Keyed(d.Record.Salt, content)
		return metadata.Name(v.name + "-" + hex.EncodeToString(sum[:8]))
	}
	// Releases have named versions without the key, and a new name would roll the pods.
	share := d.share(v.writer.share)
	if slices.Index(share.Versions, nameFor()) == 0 {
		return nil
	}
	if len(d.data[versionKey]) == 0 && !stored.isImmutable() {
		data := map[string][]byte{}
		maps.Copy(data, d.data)
		data[versionKey] = []byte(rand.Text())
		d.setData(data)
	}
	content["/key"] = d.data[versionKey]
	if name := nameFor(); slices.Index(share.Versions, name) != 0 {
		share.Versions = append([]string{name}, without(share.Versions, name)...)
		d.setShare(v.writer.share, share)
	}
	return nil
}

// A Version declares the current version of a head.
type Version struct {
	Owned
	head string
	salt []byte
}

// Version returns the declaration of the version that holds the stored head's data. confirm
// checks that data against the API server.
func (v *Versioned) Version(data policy.Data, salt []byte, confirm func(context.Context) error) Version {
	values := Values{Confirm: confirm, writer: v.writer}
	for _, key := range v.Declared.Keys {
		if value, ok := data[key]; ok {
			values.Entries = append(values.Entries, policy.Always(key, policy.Literal(value)))
			values.Declared.Keys = append(values.Declared.Keys, key)
		}
	}
	return Version{Owned{Values: values, options: v.options, kind: v.versionKind, immutable: true, advice: &advice{adviceForVersion, adviceForVersion}}, v.name, salt}
}

// Plan is the [Planner] of the current version.
func (v *Version) Plan(ctx context.Context, in Input) (Plan, error) {
	d := draftOf(&in.Stored)
	p, err := v.claim(&in, &d)
	if err != nil {
		return p.failed(err)
	}
	if len(d.Record.Salt) == 0 {
		d.Record.Salt = v.salt
		d.changed = true
	}
	if d.Record.VersionOf != v.head {
		d.Record.VersionOf = v.head
		d.changed = true
	}
	if p, _, err = v.editData(ctx, &in, &d, p); err != nil {
		return p.failed(err)
	}
	return d.finish(&in, p)
}

// ErrNotAVersion is for a name in the head's list whose Secret does not say so itself.
var ErrNotAVersion = errors.New("is not recorded as a version")

func (v *Versioned) claimOldVersion(in *Input, d *draft) (Plan, error) {
	switch {
	case in.NotFound != nil:
		return Plan{}, in.NotFound
	case in.Stored.Record.VersionOf != v.name:
		return Plan{}, ErrNotAVersion
	}
	return v.claim(in, d)
}

// PlanKeeping is the [Planner] of an old version that stays. It updates the metadata.
func (v *Versioned) PlanKeeping(_ context.Context, in Input) (Plan, error) {
	d := draftOf(&in.Stored)
	p, err := v.claimOldVersion(&in, &d)
	if err != nil {
		return p.failed(err)
	}
	return d.finish(&in, p)
}

// PlanRelease is the [Planner] of an old version that goes. It removes the manager's share.
func (v *Versioned) PlanRelease(_ context.Context, in Input) (Plan, error) {
	d := draftOf(&in.Stored)
	p, err := v.claimOldVersion(&in, &d)
	if err != nil {
		return p.failed(err)
	}
	d.Apply(v.writer.manager, record.Metadata{})
	d.setShare(v.writer.share, record.Share{})
	p.Needs |= own.SameSpec // A delete follows, even if the share was gone already.
	return d.finish(&in, p)
}

// Relisting returns a [Planner] that changes the head's list of versions. If another writer has
// changed the list, it leaves the cleanup to that writer.
func (v *Versioned) Relisting(from, to []string) Planner {
	id := v.writer.share
	return func(_ context.Context, in Input) (Plan, error) {
		d := draftOf(&in.Stored)
		if share := d.share(id); d.Record.Owner == in.Owner.Owner && slices.Equal(share.Versions, from) {
			share.Versions = to
			d.setShare(id, share)
		}
		return d.finish(&in, Plan{})
	}
}
