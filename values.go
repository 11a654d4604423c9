package secretkit

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// values is what a caller declares of a Secret's data.
type values struct {
	entries []policy.Entry
	keys    []string
	staged  stagedKeys
	issued  []string
	confirm func(context.Context) error
}

func declare(entries []policy.Entry, issued []string, confirm func(context.Context) error) (values, error) {
	keys, err := policy.Keys(entries)
	if err != nil {
		return values{}, err
	}
	if key, ok := undeclared(issued, keys); ok {
		return values{}, fault.Invalid.Errorf("key %.260q is in Issued, and is not declared", key)
	}
	staged, err := findStaged(entries)
	return values{entries, keys, staged, issued, confirm}, err
}

// allKeys includes the stage keys.
func (v values) allKeys() []string { return v.staged.plus(v.keys) }

// decide sets the draft's decision for one share. With preview it calls no generator.
func (d *draft) decide(ctx context.Context, id shareID, want values, preview bool) (err error) {
	for _, key := range want.issued {
		if _, ok := d.stored.Data[key]; !ok {
			return fmt.Errorf("key %q %w; restore it, or drop it from Issued to get a new value", key, ErrCredentialLost)
		}
	}
	if len(d.rec.Salt) == 0 {
		d.rec.Salt = make([]byte, record.SaltSize)
		_, _ = rand.Read(d.rec.Salt) // it never fails
	}
	stored := policy.Stored{Data: d.stored.Data, State: d.state(id), Salt: d.rec.Salt}
	d.readOrigins(stored.State, want)
	if !d.alone(id) {
		d.learnTriggers(id, stored, want)
		d.recallTokens(ctx, id, stored, want)
	}
	if d.owner.reader != nil {
		ctx = context.WithValue(ctx, copiedKey{}, &d.copied)
	}
	switch {
	case d.move != nil:
		d.decision, err = d.move.by(ctx, stored, want.entries, d.move.key)
	case preview || d.preview:
		d.decision, err = policy.Preview(ctx, stored, want.entries)
	default:
		d.decision, err = policy.Decide(ctx, stored, want.entries)
	}
	if err == nil && !d.alone(id) {
		listed := d.listedByOthers(id)
		d.spare(func(key string) bool { return listed[key] })
	}
	if d.rotates() {
		d.pollRotations(want.entries)
	}
	return err
}

// spare takes back the removal of the undeclared keys that stay.
func (d *draft) spare(stays func(key string) bool) {
	for i, v := range d.decision.Verdicts {
		if v.Reason != policy.ReasonUndeclared || !stays(v.Key) {
			continue
		}
		d.decision.Verdicts[i] = policy.Verdict{Key: v.Key, Action: policy.Kept}
		if d.decision.Data != nil { // a copy, since a key was removed from it
			d.decision.Data[v.Key] = d.stored.Data[v.Key]
		}
	}
}

// accept puts the decision into the next version, and checks that it can be stored.
func (d *draft) accept(id shareID, want values) error {
	changed := d.decision.Changed()
	if changed || d.absent != nil {
		d.writes = true
		d.confirm = d.copied.confirmWith(want.confirm)
	}
	if d.undecided() {
		return nil
	}
	if changed {
		d.next.Data = d.decision.Data
	}
	if !d.alone(id) {
		d.tellTriggers(id, d.scratch, d.decision.State)
		d.unlistRemoved(id)
	}
	d.setState(id, d.decision.State)
	d.setOrigins(d.decision.State)
	if !d.writes && !d.dirty {
		return nil
	}
	return validateContent(&d.next)
}

// frozenError says which keys an immutable Secret keeps from changing.
func (d *draft) frozenError(advice string) error {
	var keys []string
	for _, v := range d.decision.Verdicts {
		if v.Action.Writes() {
			keys = append(keys, v.Key)
		}
	}
	return fmt.Errorf("it is immutable, and keys %q %w; %s", keys, ErrImmutable, advice)
}
