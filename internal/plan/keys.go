package plan

import (
	"context"
	"unicode/utf8"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// Keys declares keys in a Secret that someone else owns.
type Keys struct{ Values }

// NewKeys validates the declaration of such keys.
func NewKeys(values Values, owner record.Owner, manager string) (Keys, error) {
	if !utf8.ValidString(manager) {
		return Keys{}, fault.Invalid.Errorf("manager %q is not valid UTF-8", manager)
	}
	values.writer = writerID{share: keysOnlyShare(owner, manager), manager: manager}
	err := values.validate()
	return Keys{values}, err
}

// Plan is the [Planner] of EnsureKeys.
func (k *Keys) Plan(ctx context.Context, in Input) (Plan, error) {
	if in.NotFound != nil {
		return Plan{}, fault.Preconditions.Wrap(in.NotFound)
	}
	d := draftOf(&in.Stored)
	d.ensureSalt() // It is stored with the first key.
	decision, err := k.decide(ctx, &in, &d, in.isFrozen())
	p := Plan{Needs: decision.needs}
	if err != nil {
		return p.failed(err)
	}
	if in.isFrozen() && decision.Changed() {
		return p.failed(immutableError(decision.Verdicts, "name a mutable Secret"))
	}
	if err := k.apply(&in, &d, &decision); err != nil {
		return p.failed(err)
	}
	// Only the owner's finalizer removes the keys, so do not write any once it is being deleted.
	if d.changed {
		p.Needs |= own.Alive
	}
	return k.finish(&in, &d, k.report(&in, &decision, p))
}

// IsListedIn reports whether rec lists a key of this owner and manager.
func (k *Keys) IsListedIn(rec *record.Record) bool { return len(k.writer.share.of(rec).Keys) > 0 }

// PlanRemoval is the [Planner] of RemoveKeys.
func (k *Keys) PlanRemoval(ctx context.Context, in Input) (p Plan, err error) {
	d, id := draftOf(&in.Stored), k.writer.share
	switch {
	case in.NotFound != nil:
		return p, in.NotFound
	case !k.IsListedIn(&d.Record):
		return d.finish(&in, p)
	case !in.LiveOwner.Given:
		return p, ErrAskOwner
	}
	// Shares are recorded under the owner's name, so a new owner of that name has the same share.
	now := in.LiveOwner.Object
	hasSuccessor := now != nil && in.Owner.UID != "" && now.UID != in.Owner.UID

	c := decision{before: stateOf(d.share(id))}
	for key, s := range c.before {
		s.Keep = false
		c.before[key] = s
	}
	if c.Decision, c.Outcome, err = decider.Decide(ctx, decide.Request{Data: d.data, State: c.before}, nil); err != nil {
		return p, err
	}
	// Keep the keys that cannot be removed. An error would block the owner's finalizer forever.
	listed := d.listedByOthers(id)
	c.cancelRemovals(&in.Stored, func(key string) bool {
		return hasSuccessor || listed[key] || in.isFrozen() || typeRequiresKey(in.Stored.Secret, c.Data, key)
	})
	if !hasSuccessor {
		if err := k.apply(&in, &d, &c); err != nil {
			return p, err
		}
	}
	p, err = d.finish(&in, k.report(&in, &c, p))
	if now == nil || now.DeletionTimestamp != nil { // Its keys go, whatever its spec was.
		p.Needs = 0
	}
	return p, err
}
