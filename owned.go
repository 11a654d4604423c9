package secretkit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// An ownedPlanner plans a Secret that belongs to the owner.
type ownedPlanner struct {
	declaredData
	scheme    *runtime.Scheme
	options   ownership.Options
	kind      corev1.SecretType
	immutable bool
	// These are the advice for a Secret whose data or type has to change, and cannot.
	ifImmutable, ifRetyped string
}

func (o *ownedPlanner) share() shareID { return shareID{name: o.options.Manager} }

func (o *ownedPlanner) plan(ctx context.Context, d *draft) error {
	if err := o.planMetadata(ctx, d); err != nil {
		return err
	}
	return o.planData(ctx, d)
}

// planMetadata brings the owner, the labels and the annotations up to date.
func (o *ownedPlanner) planMetadata(ctx context.Context, d *draft) error {
	owner := d.owner.Object
	res, err := ownership.SetInheritedDataAndOwnership(owner, &d.next, o.scheme, o.options)
	d.clashes = res.Clashes
	if err != nil || !res.Changed {
		return err
	}
	d.needsWrite = true
	if d.rec, err = record.Read(&d.next); err != nil {
		return err
	}
	d.takesOver = !d.storedRec.Describes(d.stored) || d.storedRec.Owner != d.rec.Owner || d.storedRec.Retained() && !d.rec.Retained() ||
		metav1.IsControlledBy(&d.next, owner) && !metav1.IsControlledBy(d.stored, owner)
	if d.takesOver {
		return d.owner.requireAlive(ctx)
	}
	return nil
}

func (o *ownedPlanner) planData(ctx context.Context, d *draft) error {
	if d.notFound != nil {
		d.next.Type = o.kind
	}
	retyped := typeOf(&d.next) != o.kind
	// Digests need the salt, even with no keys.
	d.recDirty = d.recDirty || len(d.rec.Salt) == 0
	if err := d.decide(ctx, o.share(), o.declaredData, d.storedIsImmutable() || retyped); err != nil {
		return err
	}
	if err := o.checkFamily(d, retyped); err != nil {
		return err
	}
	switch {
	case retyped:
		o.block(d, fmt.Errorf("type %s %w to %s; %s", typeOf(d.stored), ErrImmutable, o.kind, o.ifRetyped))
		return nil
	case d.storedIsImmutable() && d.decision.Changed():
		o.block(d, d.immutableError(o.ifImmutable))
		return nil
	case o.immutable && !d.storedIsImmutable():
		immutable := true
		d.next.Immutable = &immutable
		d.needsWrite = true
	}
	return d.applyDecision(o.share(), o.declaredData)
}

// formerFamiliesAnnotation lists the families that a Secret has left, beginning with its first.
const formerFamiliesAnnotation = record.Prefix + "former-families"

// checkFamily returns an error if the Secret would change its family and its content at once, or
// return to a family other than its first. That is what happens when an item of a list gives the
// name of another of the owner's Secrets.
func (o *ownedPlanner) checkFamily(d *draft, retyped bool) error {
	was, is := d.stored.Labels[record.FamilyLabel], d.next.Labels[record.FamilyLabel]
	if was == is || len(d.storedRec.Managers[o.options.Manager].Keys) == 0 || !d.storedRec.Describes(d.stored) {
		return nil
	}
	// A value that is due, and those that follow it, would change under either declaration.
	first := slices.IndexFunc(d.decision.Verdicts, func(v policy.Verdict) bool { return v.Action.Writes() })
	sameContent := !retyped && (first < 0 || d.decision.Verdicts[first].Reason == policy.ReasonDue)
	// Two declarations with the same content show themselves by taking turns.
	var left []string
	if list, moved := d.stored.Annotations[formerFamiliesAnnotation]; moved {
		left = strings.Split(list, ",")
	}
	if sameContent && slices.Index(left, is) <= 0 {
		if !slices.Contains(left, was) {
			d.next.Annotations = labels.Merge(d.next.Annotations, labels.Set{formerFamiliesAnnotation: strings.Join(append(left, was), ",")})
		}
		return nil
	}
	label := record.FamilyLabel + "=" + is
	if is == "" {
		label = record.FamilyLabel + "-"
	}
	return fault.NotOwned.Errorf("it is in the family %q, and is also declared for the family %q; choose another name, or if it is the same Secret, run: kubectl label --overwrite -n %s secret %s %s",
		was, is, d.stored.Namespace, d.stored.Name, label)
}

// block leaves the data unchanged. It records stored keys that are declared but not yet in
// the record as irreplaceable, so that nothing prunes them in the meantime.
func (o *ownedPlanner) block(d *draft, why error) {
	d.dataBlocked = why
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
