package plan

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// A decision is what should happen to the keys of one share.
type decision struct {
	policy.Decision
	decide.Outcome
	before decide.State
	orders map[string]decide.Order
	stalls []error
	reads  []decide.Read
	held   error
	needs  own.Need // is also set with an error
}

// isUndecided reports whether a preview has skipped values that have yet to be generated.
func (c *decision) isUndecided() bool { return c.Data == nil && c.Changed() }

// ensureSalt gives the record a salt, and reports whether it had none.
func (d *draft) ensureSalt() (added bool) {
	if len(d.Record.Salt) > 0 {
		return false
	}
	d.Record.Salt = make([]byte, record.SaltSize)
	_, _ = rand.Read(d.Record.Salt) // it never fails
	return true
}

// decide returns the decision for the declared keys, and does not change d. If preview is true,
// it calls no generator.
func (v *Values) decide(ctx context.Context, in *Input, d *draft, preview bool) (c decision, err error) {
	lost, err := v.checkLost(in, &d.Record)
	c.needs = lost.needs
	if err != nil {
		return c, err
	}
	id := v.writer.share
	request := decide.Request{Data: lost.data, State: d.share(id).Keys, Salt: d.Record.Salt, Keys: v.Declared.Keys}
	request.Namespace, request.Name = in.Stored.Namespace, in.Stored.Name
	shared := !d.isOnlyShare(id)
	if shared || len(in.Stored.Origins) > 0 {
		request.State = stateOf(d.share(id))
		v.addOrigins(request.State, &in.Stored)
	}
	if shared {
		v.importTriggers(request, in.Owner.Owner, d)
		v.restoreOverwrittenTokens(ctx, request, &in.Stored)
	}
	c.before = request.State
	c.orders = ordersOf(&in.Stored)
	if err := v.refuseAbandoned(in, c.orders); err != nil {
		return c, err
	}
	request.Orders = c.orders
	request.End = in.End
	request.Preview = in.End == nil && (preview || in.Preview)
	run := func(ctx context.Context) { c.Decision, c.Outcome, err = decider.Decide(ctx, request, v.Entries) }
	if request.Preview {
		run(ctx)
	} else {
		c.reads = decide.Reading(ctx, run)
	}
	switch {
	case err == nil:
	case IsHeld(err) && len(lost.data) == len(in.Stored.Data): // Otherwise a dropped key may not have been made again.
		c.held = err
	case lost.unlessRenewed != nil:
		return c, fault.CredentialLost.Errorf("%w: %w", err, lost.unlessRenewed)
	case IsHeld(err):
		return c, errors.Unwrap(err)
	default:
		return c, err
	}
	if shared {
		listed := d.listedByOthers(id)
		c.cancelRemovals(&in.Stored, func(key string) bool { return listed[key] })
	}
	return c, nil
}

// IsHeld reports whether err is only about entries that have kept their stored values.
func IsHeld(err error) bool { return err != nil && errors.As(err, &staging.HeldError{}) }

// LeavesOutdated reports whether one of those values should have changed with something else.
func LeavesOutdated(err error) bool {
	var held staging.HeldError
	return errors.As(err, &held) && held.Outdated
}

// cancelRemovals keeps the undeclared keys for which stays returns true.
func (c *decision) cancelRemovals(stored *Secret, stays func(key string) bool) {
	for i, v := range c.Verdicts {
		if v.Reason != policy.ReasonUndeclared || !stays(v.Key) {
			continue
		}
		c.Verdicts[i] = policy.Verdict{Key: v.Key, Action: policy.Kept}
		if c.Data != nil { // Removing the key made this map a copy, so it is safe to modify.
			c.Data[v.Key] = stored.Data[v.Key]
		}
	}
}

// report returns p with what the caller has to know of the decision.
func (v *Values) report(in *Input, c *decision, p Plan) Plan {
	p.Change.Keys = c.Verdicts
	p.Change.Stages = c.Stages
	p.RecheckAt = c.RecheckAt
	p.Schedule = Schedule{c.DueAt, c.Postponed}
	p.Held = c.held
	p.Stalls = c.stalls
	if !writesData(in, c) {
		return p
	}
	if v.Confirm != nil {
		p.Confirm = append(p.Confirm, v.Confirm)
	}
	for _, read := range c.reads {
		p.Confirm = append(p.Confirm, read.Confirm)
	}
	return p
}

func writesData(in *Input, c *decision) bool {
	return c.Changed() || in.NotFound != nil || in.recreates
}

// apply puts the decision into the draft, and validates the result.
func (v *Values) apply(in *Input, d *draft, c *decision) error {
	d.changed = d.changed || writesData(in, c)
	if c.isUndecided() {
		return nil
	}
	if c.Changed() {
		d.setData(c.Data)
		d.outdateNotes(writtenKeys(c.Verdicts))
	}
	id := v.writer.share
	if !d.isOnlyShare(id) {
		d.propagateTriggers(in.Owner.Owner, id, c.before, c.Outcome.State)
		d.unlistRemoved(id, c.Verdicts)
	}
	d.setState(id, c.Outcome.State)
	v.setOrigins(d, c)
	before, after := v.trackRotations(in.End, d, c)
	c.stalls = v.unwatched(after)
	if c.Changed() {
		v.recordChanges(&in.Stored, d, c, before, after)
	}
	if d.changed && id.keysOnly && d.share(id).Empty() {
		d.forgetRemoved()
	}
	d.usePermission(v.Declared.Keys)
	if !d.changed {
		return nil
	}
	return validateContent(d.kind, d.data, d.Annotations)
}

// finish is like draft.finish, and refuses staged keys that could not rotate.
func (v *Values) finish(in *Input, d *draft, p Plan) (Plan, error) {
	finished, err := d.finish(in, p)
	if err == nil && finished.Next != nil && len(p.Change.Stages) == 0 {
		err = checkRoomToRotate(v.Declared.staged, &in.Stored, finished.Next)
	}
	if err != nil {
		return p.failed(err)
	}
	return finished, nil
}

// writtenKeys returns the data keys that are known to change.
func writtenKeys(verdicts []policy.Verdict) (keys []string) {
	for _, v := range verdicts {
		if v.Action.Writes() {
			keys = append(keys, v.Key)
		}
	}
	return keys
}
