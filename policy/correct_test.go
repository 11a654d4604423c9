package policy_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/secretkit/secretkit/policy"
)

func (s *store) supplying(value string) policy.Entry {
	e := s.staged("")
	if value != "" {
		e.Supplied = policy.Text(value)
	}
	return e
}

// published stores a rotation from "old" to "bad" that clients never finish.
func published(t *testing.T) *store {
	s := newStore()
	s.apply(t, s.supplying("old"))
	s.apply(t, s.supplying("bad"))
	s.end(t, policy.Advance, s.supplying("bad"))
	return s
}

func TestPublishedRotationFollowsACorrection(t *testing.T) {
	for correction, want := range map[string]string{"old": "old", "new": "new", "": "made-1"} {
		s := published(t)
		d := s.apply(t, s.supplying(correction))
		same(t, "verdicts", "[{password Replaced Reverted} {password.previous Replaced Reverted}]", fmt.Sprint(d))
		same(t, "data", pairs{"password": "old", "password.previous": "bad"}, s.text())
		same(t, "a second call writes", false, s.apply(t, s.supplying(correction)).Changed())
		s.finish(t, s.supplying(correction))
		same(t, "in the end", pairs{"password": want}, s.text())
	}
}

func TestUserWhoRepeatsAMistakeCanCorrectItAgain(t *testing.T) {
	s := published(t)
	for _, step := range [][2]string{{"old", "old"}, {"bad", "bad"}, {"new", "old"}} {
		s.apply(t, s.supplying(step[0]))
		same(t, "after "+step[0], step[1], s.text()["password"])
	}
}

// A release stored an abandoned value as the previous one, with the same state.
func TestPreviousValueOfUnknownPastIsNeverPublished(t *testing.T) {
	s := published(t)
	state := s.State["password.previous"]
	same(t, "decoding", nil, state.UnmarshalJSON([]byte(`{"left":""}`)))
	s.State["password.previous"] = state
	same(t, "it writes", false, s.apply(t, s.supplying("old")).Changed())
}

func TestAbandonedValueWaitsAndACorrectedOneDoesNot(t *testing.T) {
	for _, c := range []struct {
		input    string
		later    time.Duration
		proposes bool
	}{{"refused", 0, false}, {"refused", time.Minute, true}, {"corrected", 0, true}, {"", 0, true}} {
		s := newStore()
		at := func(input string, later time.Duration) policy.Entry {
			e := s.supplying(input)
			e.When.Now = epoch.Add(later)
			return e
		}
		s.apply(t, at("old", 0))
		s.apply(t, at("refused", 0))
		s.end(t, policy.Abandon, at("refused", 0))
		same(t, "after Abandon", pairs{"password": "old"}, s.text())
		d := s.apply(t, at(c.input, c.later))
		same(t, fmt.Sprint(c), c.proposes, d.Stages["password"] == policy.Proposed)
		if !c.proposes {
			same(t, "RecheckAt", epoch.Add(time.Minute), d.RecheckAt)
		}
	}
}

func TestNextValueThatHasBecomeDueIsReplacedAndNotPublished(t *testing.T) {
	s := newStore()
	entry := func(token string, days int) policy.Entry {
		now := epoch.AddDate(0, 0, days)
		return policy.Entry{
			Update: policy.Replace, Staged: true, When: policy.Triggers{Token: policy.Text(token), Due: dueAsStored, Now: now},
			Group: policy.Group{Keys: []string{"password", "lease"}, Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
				value, err := s.generate(ctx, nil)
				return policy.Data{"password": value, "lease": []byte(now.AddDate(0, 0, 10).Format(time.RFC3339))}, err
			}},
		}
	}
	s.apply(t, entry("1", 0))
	s.apply(t, entry("2", 1))
	_, err := policy.Advance(t.Context(), s.Stored, []policy.Entry{entry("2", 11)}, "password")
	refused(t, err, "cannot be published: it is due")
	s.finish(t, entry("2", 11))
	same(t, "password", "made-3", s.text()["password"])
}

func TestEntryThatFailsStopsOnlyWhatItMayBeDerivedFrom(t *testing.T) {
	fail := func(context.Context, policy.Data) ([]byte, error) { return nil, errors.New("it fails") }
	for name, c := range map[string]struct {
		failing policy.Entry
		changed string
	}{
		"a supplied value": {policy.Entry{Key: "b", Update: policy.Replace, Generate: never(t), Supplied: fail}, "a c"},
		"a generator":      {policy.Rotating("b", fail, policy.Triggers{Token: policy.Text("2")}), "a c"},
		"a derived value":  {policy.Always("b", fail), "c"},
	} {
		s := newStore()
		around := func(token string, b policy.Entry) []policy.Entry {
			when := policy.Triggers{Token: policy.Text(token)}
			return []policy.Entry{policy.Rotating("a", s.generate, when), b, policy.Rotating("c", s.generate, when)}
		}
		good := func(token string) policy.Entry {
			return policy.Rotating("b", s.generate, policy.Triggers{Token: policy.Text(token)})
		}
		s.apply(t, around("1", good("1"))...)
		d, err := policy.Decide(t.Context(), s.Stored, around("2", c.failing))
		refused(t, err, `key "b": it fails`)
		var changed []string
		for _, key := range []string{"a", "b", "c"} {
			if d.Data != nil && string(d.Data[key]) != s.text()[key] {
				changed = append(changed, key)
			}
		}
		same(t, name, c.changed, strings.Join(changed, " "))

		s.Data, s.State = d.Data, d.State
		same(t, name+": the request of a stays pending", c.changed == "c", s.apply(t, around("2", good("2"))...).Verdicts[0].Action.Writes())

	}
}

func TestValueThatExpiresIsRenewedWhateverFailsBesideIt(t *testing.T) {
	fail := func(context.Context, policy.Data) ([]byte, error) { return nil, errors.New("it fails") }
	lease := func(days int) policy.Entry {
		now := epoch.AddDate(0, 0, days)
		return policy.Rotating("lease", policy.Generator(policy.Text(now.AddDate(0, 0, 10).Format(time.RFC3339))), policy.Triggers{Due: dueAsStored, Now: now})
	}
	old, added := policy.Always("old", policy.Text("kept")), policy.Entry{Key: "new", Update: policy.Replace, Generate: never(t), Supplied: fail}
	for name, entries := range map[string][]policy.Entry{
		"a later source":                       {lease(10), policy.Always("old", fail)},
		"a new key, which replaces an old one": {added, lease(10)},
		"a new key that a later one may need":  {added, policy.Always("old", never(t)), policy.Always("newer", never(t)), lease(10)},
	} {
		s := newStore()
		s.apply(t, lease(0), old)
		d, err := policy.Decide(t.Context(), s.Stored, entries)
		refused(t, err, "it fails")
		s.Data = d.Data
		same(t, name, pairs{"lease": epoch.AddDate(0, 0, 20).Format(time.RFC3339), "old": "kept"}, s.text())
	}
	d, err := policy.Decide(t.Context(), newStore().Stored, []policy.Entry{lease(0), added})
	refused(t, err, "it fails")
	same(t, "the decision for an empty store", true, d.Data == nil)
}

func TestRotationThatCannotEndOnThePreviousValueGoesForwardAgain(t *testing.T) {
	s := published(t)
	for _, step := range []struct {
		minutes time.Duration
		current string
	}{{0, "old"}, {14, "old"}, {600, "old"}, {614, "old"}, {615, "bad"}, {645, "bad"}, {674, "bad"}, {675, "old"}} {
		e := s.supplying("new")
		e.When.Now = epoch.Add(step.minutes * time.Minute)
		s.apply(t, e)
		same(t, fmt.Sprint("the current value after minute ", int(step.minutes)), step.current, s.text()["password"])
	}
}

func TestAlternatingRolesNeverMeetOnOneRole(t *testing.T) {
	s := newStore()
	login := func(user, password string) policy.Entry {
		given := func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
			return newStore("user", user, "password", password).Data, nil
		}
		return policy.Entry{Update: policy.Replace, Staged: true, Group: policy.Group{Keys: []string{"user", "password"}, Generate: given, Supplied: given}}
	}
	s.apply(t, login("a", "first"))
	s.apply(t, login("b", "second"))
	s.end(t, policy.Advance, login("b", "second"))
	s.apply(t, login("a", "third"))
	s.end(t, policy.Advance, login("a", "third"))
	s.apply(t, login("a", "third"))
	same(t, "data", pairs{"user": "b", "password": "second", "user.next": "a", "password.next": "third"}, s.text())
}

// The rotation may have been requested because the generated value had leaked.
func TestGeneratedValueThatARotationWentBackToIsStillReplaced(t *testing.T) {
	s := newStore()
	s.apply(t, s.supplying(""))
	s.apply(t, s.supplying("bad"))
	s.end(t, policy.Advance, s.supplying("bad"))
	s.finish(t, s.supplying(""))
	same(t, "data", pairs{"password": "made-2"}, s.text())
}
