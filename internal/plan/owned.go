package plan

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// Owned declares a Secret that belongs to the owner.
type Owned struct {
	Values
	options   own.Options
	kind      corev1.SecretType
	immutable bool
	advice    *advice
	// These are set for a copy.
	source    string
	sourceUID types.UID
}

// advice says what to do about a Secret whose data or type has to change, and cannot.
type advice struct{ ifImmutable, ifRetyped string }

var ownedAdvice = advice{
	ifImmutable: "give it a new name, use EnsureVersioned, or set Recreate",
	ifRetyped:   "set Type to the stored one, or give the Secret a new name, or set Recreate",
}

// NewOwned validates the declaration of an owned Secret.
func NewOwned(values Values, options own.Options, kind corev1.SecretType, immutable bool) (Owned, error) {
	values.writer = writerID{share: shareID{name: options.Manager}, manager: options.Manager, formerManagers: options.FormerManagers, adopts: options.Adopt}
	err := values.validate()
	if err == nil && immutable {
		err = values.Declared.refuseStaged("do not set Immutable")
	}
	return Owned{Values: values, options: options, kind: cmp.Or(kind, corev1.SecretTypeOpaque), immutable: immutable, advice: &ownedAdvice}, err
}

// Plan is the [Planner] of Ensure.
func (o *Owned) Plan(ctx context.Context, in Input) (Plan, error) {
	d, err := o.start(&in)
	if err != nil {
		return Plan{}, err
	}
	p, _, err := o.edit(ctx, &in, &d)
	if err != nil {
		return p.failed(err)
	}
	return o.finish(&in, &d, p)
}

// edit brings the draft's metadata and data up to date. complete is false if it has left data out,
// because that is blocked, or has yet to be generated.
func (o *Owned) edit(ctx context.Context, in *Input, d *draft) (p Plan, complete bool, err error) {
	if p, err = o.claim(in, d); err != nil {
		return p, false, err
	}
	// The answer comes only if the owner is as needed, so nothing is generated for one that is going.
	if p.Needs != 0 && !in.LiveOwner.Given {
		return p, false, ErrAskOwner
	}
	if p, complete, err = o.editData(ctx, in, d, p); err == nil && in.recreates {
		p.Needs |= own.Alive | own.SameSpec // It deletes the Secret, or brings it back from its copy.
	}
	return p, complete, err
}

// claim brings the draft's owner, labels and annotations up to date.
func (o *Owned) claim(in *Input, d *draft) (p Plan, err error) {
	changed, clashes, err := own.Claim(&in.Owner, &d.Object, &o.options)
	p.Clashes = clashes
	if err == nil {
		err = o.setSource(&in.Stored, d)
	}
	if err != nil || !changed {
		return p, err
	}
	d.changed = true
	if stored := in.Stored.object(); in.Owner.TakesOver(&stored, &d.Object) {
		p.Change.Ownership = true
		p.Needs = own.Alive
	}
	return p, nil
}

// editData is the second half of edit. p is the result of the first.
func (o *Owned) editData(ctx context.Context, in *Input, d *draft, p Plan) (_ Plan, complete bool, _ error) {
	if in.NotFound != nil {
		d.kind = o.kind
	}
	retyped := orOpaque(d.kind) != o.kind
	// Digests need the salt, even with no keys.
	d.changed = d.ensureSalt() || d.changed
	decision, err := o.decide(ctx, in, d, in.isFrozen() || retyped)
	p.Needs |= decision.needs
	if err == nil {
		err = checkFamily(&in.Stored, d, o.writer.manager, decision.Verdicts, retyped)
	}
	switch {
	case err != nil:
		return p, false, err
	case retyped:
		p.Blocked = fmt.Errorf("type %s %w to %s; %s", orOpaque(in.Stored.Type), ErrImmutable, o.kind, o.advice.ifRetyped)
	case in.isFrozen() && decision.Changed():
		p.Blocked = immutableError(decision.Verdicts, o.advice.ifImmutable)
	}
	if p.Blocked != nil {
		o.protectUnlisted(&in.Stored, d)
		return p, false, nil
	}
	if o.immutable && !in.isFrozen() {
		immutable := true
		d.immutable = &immutable
		d.changed = true
	}
	err = o.apply(in, d, &decision)
	return o.report(in, &decision, p), !decision.isUndecided(), err
}

// protectUnlisted is for data that is blocked. It records stored keys that are declared but not
// yet in the record as irreplaceable, so that nothing prunes them in the meantime.
func (o *Owned) protectUnlisted(stored *Secret, d *draft) {
	state := stateOf(d.share(o.writer.share))
	for _, key := range o.Declared.Keys {
		if s, listed := state[key]; stored.has(key) && !listed {
			s.Keep = true
			s.Generated = true
			state[key] = s
		}
	}
	d.setState(o.writer.share, state)
}

// immutableError returns an ErrImmutable that lists the keys that would have to change.
func immutableError(verdicts []policy.Verdict, advice string) error {
	return fmt.Errorf("it is immutable, and keys %q %w; %s", writtenKeys(verdicts), ErrImmutable, advice)
}

// Manager returns the name of the manager that declares the Secret.
func (o *Owned) Manager() string { return o.writer.manager }

// Holds reports whether the manager, under its present name or a former one, has a share in rec.
func (o *Owned) Holds(rec *record.Record) bool {
	owns := func(manager string) bool { return rec.Managers[manager].Owns }
	return owns(o.writer.manager) || slices.ContainsFunc(o.writer.formerManagers, owns)
}
