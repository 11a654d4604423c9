package policy

import (
	"context"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
)

// recordTriggers notes the token and inputs of values that have none.
// Those that they have stay, so that a change is still due later.
func (s *step) recordTriggers(ctx context.Context, values Data) (err error) {
	if s.token == "" {
		_, err = s.readToken(ctx)
	}
	if err == nil && s.inputs == "" {
		_, err = s.readInputs(ctx, values)
	}
	return err
}

// request returns the reason for which new values are asked for, or none.
func (s *step) request(ctx context.Context) (Reason, error) {
	if changed, err := s.readToken(ctx); changed || err != nil {
		return ReasonTokenChanged, err
	}
	if changed, err := s.readInputs(ctx, s.stored.Data); changed || err != nil {
		return ReasonInputsChanged, err
	}
	if s.readAge(s.origin) {
		return ReasonDue, nil
	}
	return "", nil
}

// followTriggers notes the triggers that new values were made for.
func (s *step) followTriggers(ctx context.Context, values Data, from origin) error {
	if _, err := s.readToken(ctx); err != nil {
		return err
	}
	// Nothing comes due for a value that may not be replaced, or that is the user's.
	if _, err := s.readInputs(ctx, values); err != nil || s.frozen || from.supplied {
		return err
	}
	s.readAge(from)
	return s.refuseIfDue(ctx, values)
}

func (s *step) refuseIfDue(ctx context.Context, values Data) error {
	due, err := s.readDue(ctx, values)
	if due && err == nil {
		err = fault.Preconditions.Errorf("its new value is due already at %s, and would be replaced without end",
			s.entry.When.Now.UTC().Format(time.RFC3339))
	}
	return err
}

func (s *step) readAge(o origin) (due bool) {
	when := &s.entry.When
	if when.MaxAge == 0 {
		return false
	}
	at := o.made.Add(when.MaxAge)
	if !at.After(when.Now) {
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
	return advance(&s.token, fingerprint(s.stored.Salt, "token", s.anchor, token)), nil
}

func (s *step) readInputs(ctx context.Context, values Data) (changed bool, err error) {
	if s.entry.When.Inputs == nil {
		return false, nil
	}
	inputs, err := s.entry.When.Inputs(ctx, s.settled)
	if err != nil {
		return false, err
	}
	parts, own := [][]byte{inputs}, s.own(values)
	for _, k := range own.keys() {
		parts = append(parts, own[k])
	}
	return advance(&s.inputs, fingerprint(s.stored.Salt, "inputs", s.anchor, parts...)), nil
}

// advance records next, and reports whether it replaced another fingerprint.
func advance(recorded *string, next string) (changed bool) {
	changed = *recorded != "" && *recorded != next
	*recorded = next
	return changed
}

func (s *step) readDue(ctx context.Context, values Data) (due bool, err error) {
	if s.entry.When.Due == nil {
		return false, nil
	}
	at, err := s.entry.When.Due(ctx, s.own(values), s.settled)
	if err != nil || !at.After(s.entry.When.Now) {
		return true, err
	}
	s.recheckBy(at)
	return false, nil
}

func (d *decider) recheckBy(at time.Time) {
	if d.RecheckAt.IsZero() || at.Before(d.RecheckAt) {
		d.RecheckAt = at
	}
}
