package secretkit

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// owned plans a Secret that is the owner's.
type owned struct {
	values
	scheme    *runtime.Scheme
	options   ownership.Options
	kind      corev1.SecretType
	immutable bool
}

func (o *owned) share() shareID { return shareID{name: o.options.Manager} }

func (o *owned) plan(ctx context.Context, d *draft) error {
	if err := o.planMetadata(ctx, d); err != nil {
		return err
	}
	return o.planData(ctx, d)
}

// planMetadata brings the owner, the labels and the annotations up to date.
func (o *owned) planMetadata(ctx context.Context, d *draft) error {
	owner := d.owner.Object
	res, err := ownership.SetInheritedDataAndOwnership(owner, &d.next, o.scheme, o.options)
	d.clashes = res.Clashes
	if err != nil || !res.Changed {
		return err
	}
	d.writes = true
	if d.rec, err = record.Read(&d.next); err != nil {
		return err
	}
	d.takes = !d.before.Describes(d.stored) || d.before.Owner != d.rec.Owner || d.before.Retained() && !d.rec.Retained() ||
		metav1.IsControlledBy(&d.next, owner) && !metav1.IsControlledBy(d.stored, owner)
	if d.takes {
		return d.owner.alive(ctx)
	}
	return nil
}

func (o *owned) planData(ctx context.Context, d *draft) error {
	if d.absent != nil {
		d.next.Type = o.kind
	}
	retyped := typeOf(&d.next) != o.kind
	// Digests need the salt, even with no keys.
	d.dirty = d.dirty || len(d.rec.Salt) == 0
	if err := d.decide(ctx, o.share(), o.values, d.frozen() || retyped); err != nil {
		return err
	}
	switch {
	case retyped:
		o.block(d, fmt.Errorf("type %s %w to %s; set Type to the stored one, or give the Secret a new name, or set Recreate", typeOf(d.stored), ErrImmutable, o.kind))
		return nil
	case d.frozen() && d.decision.Changed():
		o.block(d, d.frozenError("give it a new name, use EnsureVersioned, or set Recreate"))
		return nil
	case o.immutable && !d.frozen():
		immutable := true
		d.next.Immutable = &immutable
		d.writes = true
	}
	return d.accept(o.share(), o.values)
}

// block leaves the data as it is. Declared keys that the record does not know
// yet are noted as irreplaceable, so that nothing prunes them meanwhile.
func (o *owned) block(d *draft, why error) {
	d.blocked = why
	d.decision = policy.Decision{}
	state := d.state(o.share())
	for _, key := range o.keys {
		_, known := state[key]
		if _, present := d.stored.Data[key]; present && !known {
			state[key] = policy.KeyState{Keep: true, Generated: true}
		}
	}
	d.setState(o.share(), state)
}
