package policy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/redact"
	"github.com/secretkit/secretkit/internal/staging"
)

// failures holds the errors of the entries that a decision went on without.
type failures struct {
	errs     []error
	outdated bool
	// lacksKey is true if an entry has failed that has no stored value. Later entries may need
	// it, and it may be the new name of a key that is no longer declared.
	lacksKey bool
}

// maxFailures keeps the message short enough for a condition.
const maxFailures = 10

func (f failures) err() error {
	if len(f.errs) == 0 {
		return nil
	}
	return staging.HeldError{Err: errors.Join(f.errs...), Outdated: f.outdated}
}

// goOnAfter undoes what entries[i] did before it failed, and keeps its stored values. The
// first verdicts of the decision are those of the earlier entries. It returns an error if
// the decision cannot go on.
func (d *decider) goOnAfter(ctx context.Context, cause error, entries []Entry, i, verdicts int) error {
	failed := newStep(d, &entries[i])
	err := fmt.Errorf("key %q: %w", failed.key(0), redact.As(redact.Values(cause.Error(), d.stored.Data, d.Data), cause))
	if class, _ := fault.ClassOf(cause); class == fault.Stale || ctx.Err() != nil || errors.As(cause, &staging.BlockingError{}) {
		return err
	}
	bySupply := errors.As(cause, &staging.SupplyError{})
	outdated := !bySupply && failed.entry.follows()
	earlierChanged := slices.ContainsFunc(d.Verdicts[:verdicts], func(v Verdict) bool { return v.Action.Writes() })
	switch {
	case failed.isNew() && len(d.stored.State) > 0 && !d.endsStageOf(failed.entry):
		failed.undo(verdicts)
		outdated = true
		d.failures.lacksKey = true
	case outdated && earlierChanged && !errors.As(cause, &staging.StandaloneError{}):
		d.start(entries)
		for j := range i {
			if s := newStep(d, &entries[j]); !s.onlyRenew(ctx) {
				return err
			}
		}
		if !failed.hold(ctx, false) {
			return err
		}
	default:
		if failed.undo(verdicts); !failed.hold(ctx, bySupply) {
			return err
		}
	}
	if len(d.failures.errs) < maxFailures {
		d.failures.errs = append(d.failures.errs, err)
	}
	d.failures.outdated = d.failures.outdated || outdated
	return nil
}

// undo puts the entry's keys back as they are stored, and drops all but the first verdicts.
func (s *step) undo(verdicts int) {
	for _, v := range s.Verdicts[verdicts:] {
		if v.Action == Removed {
			s.removed--
		}
	}
	s.Verdicts = s.Verdicts[:verdicts]
	delete(s.postponed, s.anchor)
	keys := s.entry.appendStageKeys(append([]string{s.entry.Key, s.entry.Previous}, s.entry.Group.Keys...))
	for _, key := range keys {
		delete(s.settled, key)
		delete(s.Stages, key)
		if s.ownsData {
			restore(s.Data, s.stored.Data, key)
		}
		if s.ownsState {
			restore(s.states, s.stored.State, key)
		}
	}
}

func restore[V []byte | decide.KeyState](to, from map[string]V, key string) {
	if value, ok := from[key]; ok {
		to[key] = value
	} else {
		delete(to, key)
	}
}

func (s *step) isNew() bool { return len(s.absent("")) == s.size() }

// onlyRenew is for an entry that has to wait for one that failed. A value that expires cannot
// wait, so it is still renewed, and so is what is made from it. onlyRenew returns false if the
// decision cannot go on.
func (s *step) onlyRenew(ctx context.Context) bool {
	if s.isNew() {
		return s.failures.lacksKey && !s.endsStageOf(s.entry)
	}
	if verdicts := len(s.Verdicts); !s.entry.Staged && (s.entry.When.Due != nil || s.followsReplaced(ctx)) {
		if s.decide(ctx) == nil {
			return true
		}
		s.undo(verdicts)
		s.readState()
	}
	return s.hold(ctx, true)
}

// followsReplaced reports whether the entry's inputs or value depend on a key that this decision
// has replaced, as those of a keystore do on a renewed leaf.
func (s *step) followsReplaced(ctx context.Context) bool {
	source := s.entry.When.Inputs
	if s.entry.tracksSource() {
		source = s.entry.Value
	}
	isReplaced := func(v Verdict) bool { return v.Action == Replaced }
	if source == nil || s.skippedValue || s.underNone || s.entry.supplied() || !slices.ContainsFunc(s.Verdicts, isReplaced) {
		return false
	}
	before := maps.Clone(s.settled)
	for _, v := range s.Verdicts {
		if isReplaced(v) {
			before[v.Key] = bytes.Clone(s.stored.Data[v.Key])
		}
	}
	was, _ := source(ctx, before) // An error counts as another result.
	is, err := source(ctx, s.settled)
	if s.failures.lacksKey && s.entry.tracksSource() && !bytes.Equal(was, s.stored.Data[s.entry.Key]) {
		return false // It may also have read the key that is missing.
	}
	return err == nil && !bytes.Equal(was, is)
}

// hold keeps the entry's stored values and leaves its triggers pending. With renew, they are
// still renewed if they are due. It returns false if there are no such values, or if the call
// is to end the entry's stage.
func (s *step) hold(ctx context.Context, renew bool) bool {
	absent := s.absent("")
	stage, err := s.readStage(absent)
	if err != nil || len(absent) > 0 || s.endsStageOf(s.entry) {
		return false
	}
	verdicts := len(s.Verdicts)
	if !renew || s.underNone || s.skippedValue || s.keepOrRenew(ctx) != nil {
		s.undo(verdicts)
		s.keep(Kept, nil)
	}
	s.keepStage(stage, Kept)
	return true
}
