package policy

import (
	"context"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
)

// recordTriggers notes the token and inputs of a frozen value that has none.
// Those that it has stay, so that a change is still due once the policy allows.
func (s *step) recordTriggers(ctx context.Context) (err error) {
	if s.token == "" {
		_, err = s.readToken(ctx)
	}
	if err == nil && s.inputs == "" {
		_, err = s.readInputs(ctx, s.stored.Data)
	}
	return err
}

// dueTrigger returns the reason to replace the stored value, or none.
func (s *step) dueTrigger(ctx context.Context) (Reason, error) {
	if changed, err := s.readToken(ctx); changed || err != nil {
		return ReasonTokenChanged, err
	}
	if changed, err := s.readInputs(ctx, s.stored.Data); changed || err != nil {
		return ReasonInputsChanged, err
	}
	if due, err := s.readDue(ctx, s.stored.Data); due || err != nil {
		return ReasonDue, err
	}
	return "", nil
}

// followTriggers notes the triggers that new values were made for.
func (s *step) followTriggers(ctx context.Context, values Data) error {
	if _, err := s.readToken(ctx); err != nil {
		return err
	}
	if _, err := s.readInputs(ctx, values); err != nil || s.frozen {
		return err
	}
	due, err := s.readDue(ctx, values)
	if due && err == nil {
		err = fault.Preconditions.Errorf("its new value is due already at %s, and would be replaced without end",
			s.entry.When.Now.UTC().Format(time.RFC3339))
	}
	return err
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
	if s.RecheckAt.IsZero() || at.Before(s.RecheckAt) {
		s.RecheckAt = at
	}
	return false, nil
}
