package policy

import (
	"context"

	"github.com/secretkit/secretkit/internal/staging"
)

// continueRotation decides an entry whose stage the caller does not end. New triggers stay
// pending. A stage can last a long time, so renewals still happen, and a correction of the
// user's input is followed.
func (s *step) continueRotation(ctx context.Context, stage Stage) (err error) {
	if !s.skippedValue {
		err = s.recordTriggers(ctx, s.stored.Data)
	}
	if err != nil {
		return err
	}
	if s.skippedValue || s.underNone {
		action := Unchanged
		if s.underNone {
			action = Kept
		}
		s.keep(action, nil)
		s.keepStage(stage, action)
		return nil
	}
	var wanted Data // nil for an entry whose values are generated
	if s.entry.supplied() || s.entry.tracksSource() {
		wanted, err = s.makeValues(ctx)
	}
	switch {
	case err != nil:
	case stage == Proposed:
		err = s.continueProposed(ctx, wanted)
	default:
		err = s.continuePublished(ctx, wanted)
	}
	if err != nil {
		s.storeAll(wanted) // so that they are redacted from the error
	}
	return err
}

// continueProposed keeps the next values fit to be published. No client has them yet, so
// they can be replaced or removed at any time.
func (s *step) continueProposed(ctx context.Context, wanted Data) error {
	next, from := s.storedValues(staging.Next), s.originOf(staging.Next)
	switch {
	case wanted == nil && from.supplied: // The user has stopped supplying a value.
		return s.generateNext(ctx, ReasonSourceChanged, false)
	case wanted == nil:
		if due, err := s.readDue(ctx, next); err != nil {
			return err
		} else if due {
			return s.generateNext(ctx, ReasonDue, s.entry.Group.Renew != nil)
		}
	case s.storedEquals(wanted, ""):
		s.origin.supplied = s.entry.supplied()
		s.keep(Unchanged, nil)
		s.removeStageKeys(staging.Next, ReasonAbandoned)
		return nil
	case s.storedEquals(wanted, staging.Next):
		from.supplied = s.entry.supplied()
	default:
		next, from = wanted, s.newOrigin()
	}

	if s.inPlace(next) { // The current values have expired, or the user has gone back to a renewal of them.
		s.origin, s.inputs = from, s.inputsOfNext()
		s.storeAll(next)
		s.recordWritten(ReasonPublished)
		s.removeStageKeys(staging.Next, ReasonPublished)
		return nil
	}
	if err := s.check(next, from); err != nil {
		return err
	}
	if err := s.keepOrRenew(ctx); err != nil {
		return err
	}
	if s.storedEquals(next, staging.Next) {
		s.recordNext(Unchanged, "", from, s.inputsOfNext())
	} else {
		s.storeNext(next)
		s.recordNext(Replaced, ReasonSourceChanged, from, "")
	}
	return nil
}

// generateNext replaces the next values with the entry's own, or renews them.
func (s *step) generateNext(ctx context.Context, reason Reason, renew bool) (err error) {
	var values Data
	from := s.newOrigin()
	switch {
	case s.stored.Preview && s.entry.Value == nil:
		s.skippedValue = true
	case renew:
		from = s.originOf(staging.Next)
		values, err = s.generateGroup(ctx, s.entry.Group.Renew, s.storedValues(staging.Next))
	default:
		if values, err = s.makeValues(ctx); err == nil {
			_, err = s.readToken(ctx) // The new values answer a request that was waiting.
		}
	}
	s.storeNext(values)
	if err == nil && values != nil {
		err = s.errIfDue(ctx, values)
	}
	if err == nil {
		err = s.keepOrRenew(ctx)
	}
	s.recordNext(Replaced, reason, from, "")
	return err
}
