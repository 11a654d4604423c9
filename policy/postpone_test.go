package policy_test

import (
	"context"
	"testing"
	"time"

	"github.com/secretkit/secretkit/policy"
)

type opensAt time.Time

func (w opensAt) Opens(now time.Time) time.Time {
	if now.After(time.Time(w)) {
		return now
	}
	return time.Time(w)
}

func TestWindowHoldsOnlyWhatStillWorks(t *testing.T) {
	opens := epoch.Add(7 * day)
	dueAt := func(e *policy.Entry, due, expires time.Time) {
		e.When.Due = func(_ context.Context, current, _ policy.Data) (time.Time, error) {
			if string(current["password"]) == "made-1" {
				return due, nil
			}
			return epoch.Add(99 * day), nil
		}
		if !expires.IsZero() {
			e.When.Expires = func(policy.Data) time.Time { return expires }
		}
	}
	token := func(e *policy.Entry) { e.When.Token = policy.Text("2") }
	inputs := func(e *policy.Entry) { e.When.Inputs = policy.Text("2") }
	for name, c := range map[string]struct {
		edit func(*policy.Entry)
		held bool
	}{
		"a token":                     {token, true},
		"its age":                     {func(e *policy.Entry) { e.When.MaxAge = time.Hour }, true},
		"a supplied value":            {func(e *policy.Entry) { e.Supplied = policy.Text("mine") }, true},
		"inputs":                      {inputs, false},
		"inputs behind a token":       {func(e *policy.Entry) { token(e); inputs(e) }, false},
		"inputs of a staged entry":    {func(e *policy.Entry) { inputs(e); e.Staged = true }, true},
		"due, with time to spare":     {func(e *policy.Entry) { dueAt(e, epoch, epoch.Add(14*day)) }, true},
		"due, with too little time":   {func(e *policy.Entry) { dueAt(e, epoch, epoch.Add(12*day)) }, false},
		"due, with no known expiry":   {func(e *policy.Entry) { dueAt(e, epoch, time.Time{}) }, false},
		"damaged, and behind a token": {func(e *policy.Entry) { token(e); dueAt(e, time.Time{}, epoch.Add(99*day)) }, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore()
			e := policy.Rotating("password", s.generate, policy.Triggers{
				Token: policy.Text("1"), Inputs: policy.Text("1"), MaxAge: 99 * day, Window: opensAt(opens), Now: epoch,
			})
			same(t, "the first value is stored", true, s.apply(t, e).Changed())
			c.edit(&e)
			e.When.Now = epoch.Add(day)
			d := s.apply(t, e)
			same(t, "held", c.held, !d.Changed())
			if c.held {
				same(t, "RecheckAt", opens, d.RecheckAt)
				e.When.Now = opens
				same(t, "replaced in the window", true, s.apply(t, e).Changed())
			}
		})
	}
}
