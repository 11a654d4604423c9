package secretkit

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// declaredData is the caller's declaration of a Secret's data.
type declaredData struct {
	entries []policy.Entry
	keys    []string
	staged  stagedKeys
	issued  []string
	confirm func(context.Context) error

	regenerate bool
	// adopts is true if the owner would take over a Secret that was restored from another namespace.
	adopts bool
	// These say whose annotation on the owner protects the values.
	keysOnly       bool
	manager        string
	formerManagers []string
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
	return declaredData{entries: withClock(entries), keys: keys, staged: staged, issued: issued, confirm: confirm}, err
}

// withClock gives the current time to staged entries that have none, so that they too say
// when to check their rotation again.
func withClock(entries []policy.Entry) []policy.Entry {
	lacksClock := func(e policy.Entry) bool { return e.Staged && e.When.Now.IsZero() }
	if !slices.ContainsFunc(entries, lacksClock) {
		return entries
	}
	entries = slices.Clone(entries)
	for i := range entries {
		if lacksClock(entries[i]) {
			entries[i].When.Now = time.Now()
		}
	}
	return entries
}

func (v declaredData) refusesBlank(key string) bool {
	return slices.ContainsFunc(v.entries, func(e policy.Entry) bool {
		return refusesBlanks(&e) && (slices.Contains(keysOf(&e), key) || e.Staged && slices.Contains(keysOf(&e), staging.Base(key)))
	})
}

// allKeys returns the declared keys and their stage keys.
func (v declaredData) allKeys() []string { return v.staged.appendStageKeys(v.keys) }

// decide sets the draft's decision for one share. If preview is true, it calls no
// generator.
func (d *draft) decide(ctx context.Context, id shareID, want declaredData, preview bool) error {
	lost, err := d.checkLost(ctx, want)
	if err != nil {
		return err
	}
	if len(d.rec.Salt) == 0 {
		d.rec.Salt = make([]byte, record.SaltSize)
		_, _ = rand.Read(d.rec.Salt) // it never fails
	}
	stored := policy.Stored{Data: lost.data, State: d.state(id), Salt: d.rec.Salt}
	d.readOrigins(stored.State, want)
	if !d.isOnlyShare(id) {
		d.importTriggers(id, stored, want)
		d.restoreOverwrittenTokens(ctx, id, stored, want)
	}
	if d.owner.reader != nil {
		ctx = d.reads.Context(ctx)
	}
	switch {
	case d.stageEnd != nil:
		d.decision, err = d.stageEnd.transition(ctx, stored, want.entries, d.stageEnd.key)
	case preview || d.preview:
		d.decision, err = policy.Preview(ctx, stored, want.entries)
	default:
		d.decision, err = policy.Decide(ctx, stored, want.entries)
	}
	switch {
	case isHeld(err) && len(lost.data) == len(d.stored.Data): // Otherwise a dropped key may not have been made again.
		d.held = err
	case err != nil && lost.unlessRenewed != nil:
		return fault.CredentialLost.Errorf("%w: %w", err, lost.unlessRenewed)
	case isHeld(err):
		return errors.Unwrap(err)
	case err != nil:
		return err
	}
	if !d.isOnlyShare(id) {
		listed := d.listedByOthers(id)
		d.cancelRemovals(func(key string) bool { return listed[key] })
	}
	return nil
}

// isHeld reports whether err is only about entries that have kept their stored values.
func isHeld(err error) bool { return err != nil && errors.As(err, &staging.HeldError{}) }

// leavesOutdated reports whether one of those values should have changed with something else.
func leavesOutdated(err error) bool {
	var held staging.HeldError
	return errors.As(err, &held) && held.Outdated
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
		d.confirm = d.reads.ConfirmAfter(want.confirm)
	}
	if d.undecided() {
		return nil
	}
	if changed {
		d.next.Data = d.decision.Data
		d.outdateNotes()
	}
	if !d.isOnlyShare(id) {
		d.propagateTriggers(id, d.scratch, d.decision.State)
		d.unlistRemoved(id)
	}
	d.setState(id, d.decision.State)
	d.setOrigins(want)
	d.usePermission(want.keys)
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
