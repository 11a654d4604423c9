package policy

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
)

// recordTriggers records the token and inputs if none are recorded yet. It keeps existing
// fingerprints, so that a pending change still fires later, and records no inputs for values that
// have yet to be verified.
func (s *step) recordTriggers(ctx context.Context, values Data) (err error) {
	if s.token == "" {
		_, err = s.readToken(ctx)
	}
	if err == nil && s.inputs == "" && s.entry.When.Verify == nil {
		_, err = s.readInputs(ctx, values)
	}
	return err
}

// firedTrigger checks the token, the inputs and the age. It returns the reason for
// replacing the values, or "" if there is none.
func (s *step) firedTrigger(ctx context.Context) (Reason, error) {
	if changed, err := s.readToken(ctx); changed || err != nil {
		return ReasonTokenChanged, err
	}
	if stale, err := s.isStale(ctx); stale || err != nil {
		return ReasonInputsChanged, err
	}
	if s.readAge(s.origin) {
		return ReasonDue, nil
	}
	return "", nil
}

// recordHandledTriggers records the token and inputs that new values were created for.
func (s *step) recordHandledTriggers(ctx context.Context, values Data, from origin) error {
	if _, err := s.readToken(ctx); err != nil {
		return err
	}
	// A value under None or from the user is never due.
	if _, err := s.readInputs(ctx, values); err != nil || s.underNone || from.supplied {
		return err
	}
	s.readAge(from)
	return s.errIfDue(ctx, values)
}

func (s *step) errIfDue(ctx context.Context, values Data) error {
	due, err := s.readDue(ctx, values)
	if due && err == nil {
		err = fault.Preconditions.Errorf("its new value is due already at %s, and would be replaced without end",
			s.now().UTC().Format(time.RFC3339))
	}
	return err
}

func (s *step) readAge(o origin) (due bool) {
	when := &s.entry.When
	if when.MaxAge == 0 {
		return false
	}
	at := o.made.Add(when.MaxAge)
	if !when.NoJitter {
		at = at.Add(-when.MaxAge / 1_000_000 * time.Duration(o.jitter))
	}
	if !at.After(s.now()) {
		return true
	}
	s.recheckBy(at)
	return false
}

func (s *step) readToken(ctx context.Context) (changed bool, err error) {
	if s.entry.When.Token == nil {
		return false, nil
	}
	token, err := s.entry.When.Token(ctx, s.settled)
	if err != nil || len(token) == 0 && s.token != "" {
		return false, err
	}
	return updateFingerprint(&s.token, fingerprint(s.stored.Salt, "token", s.anchor, token)), nil
}

// isStale reads the inputs, and reports whether the stored values are not right for them.
func (s *step) isStale(ctx context.Context) (bool, error) {
	recorded := s.inputs
	changed, err := s.readInputs(ctx, s.stored.Data)
	if err != nil || s.entry.When.Verify == nil || s.inputs == recorded {
		return changed, err
	}
	right, err := s.entry.When.Verify(ctx, s.entryValues(s.stored.Data), s.settled)
	return !right, err
}

// carryInputs records the inputs for renewed values, unless a change of them is pending.
func (s *step) carryInputs(ctx context.Context, renewed Data) error {
	before := *s
	if changed, err := before.readInputs(ctx, s.stored.Data); changed || err != nil || s.inputs == "" {
		return err
	}
	_, err := s.readInputs(ctx, renewed)
	return err
}

func (s *step) readInputs(ctx context.Context, values Data) (changed bool, err error) {
	if s.entry.When.Inputs == nil {
		return false, nil
	}
	inputs, err := s.entry.When.Inputs(ctx, s.settled)
	if err != nil {
		return false, err
	}
	keys := make([]string, 0, 4)
	for i := range s.size() {
		keys = append(keys, s.key(i))
	}
	slices.Sort(keys)
	parts := append(make([][]byte, 0, 4), inputs)
	for _, key := range keys {
		if value, ok := values[key]; ok {
			parts = append(parts, value)
		}
	}
	return updateFingerprint(&s.inputs, fingerprint(s.stored.Salt, "inputs", s.anchor, parts...)), nil
}

// updateFingerprint records next, and reports whether it replaced a different fingerprint.
func updateFingerprint(recorded *string, next string) (changed bool) {
	changed = *recorded != "" && *recorded != next
	*recorded = next
	return changed
}

func (s *step) readDue(ctx context.Context, values Data) (due bool, err error) {
	if s.entry.When.Due == nil {
		return false, nil
	}
	at, err := s.entry.When.Due(ctx, s.entryValues(values), s.settled)
	if err != nil || !at.After(s.now()) {
		return true, err
	}
	s.recheckBy(at)
	return false, nil
}

func (s *step) dueReason(values Data) Reason {
	if s.entry.When.DueReason == nil {
		return ReasonDue
	}
	return cmp.Or(s.entry.When.DueReason(s.entryValues(values)), ReasonDue)
}

// recheckBy is for a time at which a decision changes.
func (d *decider) recheckBy(at time.Time) {
	d.RecheckAt = staging.Earliest(d.RecheckAt, at)
	d.dueAt = staging.Earliest(d.dueAt, at)
}

// poll is for a wait whose end nobody knows.
func (s *step) poll() { s.RecheckAt = staging.Earliest(s.RecheckAt, s.now().Add(staging.Poll)) }
