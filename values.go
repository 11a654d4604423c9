package secretkit

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// declaredData is the caller's declaration of a Secret's data.
type declaredData struct {
	entries []policy.Entry
	keys    []string
	staged  stagedKeys
	issued  []string
	confirm func(context.Context) error
}

func declare(entries []policy.Entry, issued []string, confirm func(context.Context) error) (declaredData, error) {
	keys, err := policy.Keys(entries)
	if err != nil {
		return declaredData{}, err
	}
	if key, ok := undeclared(issued, keys); ok {
		return declaredData{}, fault.Invalid.Errorf("key %.260q is in Issued, and is not declared", key)
	}
	staged, err := findStaged(entries)
	return declaredData{entries, keys, staged, issued, confirm}, err
}

// allKeys returns the declared keys and their stage keys.
func (v declaredData) allKeys() []string { return v.staged.appendStageKeys(v.keys) }

// decide sets the draft's decision for one share. If preview is true, it calls no
// generator.
func (d *draft) decide(ctx context.Context, id shareID, want declaredData, preview bool) (err error) {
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
	if !d.isOnlyShare(id) {
		d.importTriggers(id, stored, want)
		d.restoreOverwrittenTokens(ctx, id, stored, want)
	}
	if d.owner.reader != nil {
		ctx = context.WithValue(ctx, sourceSecretsKey{}, &d.sources)
	}
	switch {
	case d.stageEnd != nil:
		d.decision, err = d.stageEnd.transition(ctx, stored, want.entries, d.stageEnd.key)
	case preview || d.preview:
		d.decision, err = policy.Preview(ctx, stored, want.entries)
	default:
		d.decision, err = policy.Decide(ctx, stored, want.entries)
	}
	if err == nil && !d.isOnlyShare(id) {
		listed := d.listedByOthers(id)
		d.cancelRemovals(func(key string) bool { return listed[key] })
	}
	if d.rotates() {
		d.pollRotations(want.entries)
	}
	return err
}

// cancelRemovals keeps the undeclared keys for which stays returns true.
func (d *draft) cancelRemovals(stays func(key string) bool) {
	for i, v := range d.decision.Verdicts {
		if v.Reason != policy.ReasonUndeclared || !stays(v.Key) {
			continue
		}
		d.decision.Verdicts[i] = policy.Verdict{Key: v.Key, Action: policy.Kept}
		if d.decision.Data != nil { // Removing the key made this map a copy, so it is safe to modify.
			d.decision.Data[v.Key] = d.stored.Data[v.Key]
		}
	}
}

// applyDecision puts the decision into the next version, and validates the result.
func (d *draft) applyDecision(id shareID, want declaredData) error {
	changed := d.decision.Changed()
	if changed || d.notFound != nil {
		d.needsWrite = true
		d.confirm = d.sources.confirmWith(want.confirm)
	}
	if d.undecided() {
		return nil
	}
	if changed {
		d.next.Data = d.decision.Data
	}
	if !d.isOnlyShare(id) {
		d.propagateTriggers(id, d.scratch, d.decision.State)
		d.unlistRemoved(id)
	}
	d.setState(id, d.decision.State)
	d.setOrigins(d.decision.State)
	if !d.needsWrite && !d.recDirty {
		return nil
	}
	return validateContent(&d.next)
}

// immutableError returns an ErrImmutable that lists the keys that would have to change.
func (d *draft) immutableError(advice string) error {
	var keys []string
	for _, v := range d.decision.Verdicts {
		if v.Action.Writes() {
			keys = append(keys, v.Key)
		}
	}
	return fmt.Errorf("it is immutable, and keys %q %w; %s", keys, ErrImmutable, advice)
}
