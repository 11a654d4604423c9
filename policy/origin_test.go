package policy_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/policy"
)

const day = 24 * time.Hour

func TestMaxAge(t *testing.T) {
	type visit struct {
		day     int
		event   string // "None", or "edit" for an edit by hand just before
		value   string
		recheck int // the day, or 0 for none
	}
	for name, c := range map[string]struct {
		adopted bool
		visits  []visit
	}{
		"every 30 days":                 {false, []visit{{0, "", "made-1", 30}, {29, "", "made-1", 30}, {30, "", "made-2", 60}}},
		"after an outage":               {false, []visit{{0, "", "made-1", 30}, {100, "", "made-2", 130}, {100, "", "made-2", 130}}},
		"adopted":                       {true, []visit{{400, "", "found", 430}, {429, "", "found", 430}, {430, "", "made-1", 460}}},
		"edited by hand":                {false, []visit{{0, "", "made-1", 30}, {40, "edit", "edited", 70}, {70, "", "made-2", 100}}},
		"ageing under None":             {true, []visit{{0, "None", "found", 0}, {40, "None", "found", 0}, {41, "", "made-1", 71}}},
		"a clock that was a year ahead": {false, []visit{{0, "", "made-1", 30}, {365, "", "made-2", 395}, {1, "", "made-2", 31}, {31, "", "made-3", 61}}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore()
			if c.adopted {
				s = newStore("password", "found")
			}
			for _, v := range c.visits {
				now := epoch.Add(time.Duration(v.day) * day).In(time.FixedZone("", 3600))
				e := policy.Rotating("password", s.generate, policy.Triggers{MaxAge: 30 * day, NoJitter: true, Now: now})
				switch v.event {
				case "None":
					e.Update = policy.None
				case "edit":
					s.Data["password"] = []byte("edited")
				}
				var recheck time.Time
				if v.recheck > 0 {
					recheck = epoch.Add(time.Duration(v.recheck) * day)
				}
				same(t, fmt.Sprint("RecheckAt on day ", v.day), recheck, s.apply(t, e).RecheckAt)
				same(t, fmt.Sprint("day ", v.day), v.value, s.text()["password"])
				state := s.State
				s.apply(t, e)
				same(t, "the state of a second call", state, s.State)
			}
		})
	}
}

func TestAgeCountsFromTheProposal(t *testing.T) {
	s := newStore()
	at := func(days time.Duration) policy.Entry {
		e := s.staged("")
		e.When.MaxAge, e.When.NoJitter, e.When.Now = 30*day, true, epoch.Add(days*day)
		return e
	}
	s.apply(t, at(0))
	same(t, "RecheckAt while it waits", epoch.Add(31*day+5*time.Second), s.apply(t, at(31)).RecheckAt)
	s.end(t, policy.Advance, at(33))
	same(t, "RecheckAt for the revocation", epoch.Add(34*day+5*time.Second), s.end(t, policy.Advance, at(34)).RecheckAt)
	same(t, "RecheckAt at rest", epoch.Add(61*day), s.apply(t, at(34)).RecheckAt)
}

func TestGeneratedUnlessSupplied(t *testing.T) {
	for name, c := range map[string]struct {
		adopted string
		steps   []string // the supplied value, "" for none; "!" in front means None, and "+" a new token
		want    string
	}{
		"never supplied":                   {"", []string{"", ""}, "made-1"},
		"supplied from the start":          {"", []string{"mine", "mine"}, "mine"},
		"the user changes it":              {"", []string{"mine", "other"}, "other"},
		"a switch to the user's":           {"", []string{"", "mine"}, "mine"},
		"a switch back":                    {"", []string{"", "mine", "", ""}, "made-2"},
		"the user supplies what we made":   {"", []string{"", "made-1", ""}, "made-2"},
		"adopted, and then switched back":  {"mine", []string{"mine", ""}, "made-1"},
		"a token does not replace it":      {"", []string{"mine", "+mine"}, "mine"},
		"None holds a switch back":         {"", []string{"mine", "!"}, "mine"},
		"a switch back outlasts None":      {"", []string{"mine", "!", ""}, "made-1"},
		"None takes the first value alone": {"", []string{"!mine", "!other"}, "mine"},
	} {
		for _, staged := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", staged ", staged), func(t *testing.T) {
				s, token := newStore(), "1"
				if c.adopted != "" {
					s = newStore("password", c.adopted)
				}
				for _, step := range c.steps {
					if strings.HasPrefix(step, "+") {
						token += "1"
					}
					e := s.staged(token)
					if e.Staged = staged; strings.HasPrefix(step, "!") {
						e.Update = policy.None
					}
					if value := strings.TrimLeft(step, "!+"); value != "" {
						e.Supplied = policy.Text(value)
					}
					before := s.text()["password"]
					if s.apply(t, e); staged && before != "" {
						same(t, "the current value before any stage ends", before, s.text()["password"])
					}
					s.finish(t, e)
				}
				same(t, "data", pairs{"password": c.want}, s.text())
			})
		}
	}
}

func TestUnusableSuppliedValueGeneratesNothing(t *testing.T) {
	failing := func(context.Context, policy.Data) ([]byte, error) { return nil, errors.New("not found") }
	for _, s := range []*store{newStore(), newStore("password", "stored")} {
		for _, c := range []struct {
			source policy.Source
			cause  string
		}{{failing, "not found"}, {policy.Text(""), "absent or empty"}, {policy.Text(" \r\n"), "absent or empty"}} {
			e := policy.Rotating("password", never(t), policy.Triggers{})
			e.Supplied = c.source
			_, err := policy.Decide(t.Context(), s.Stored, []policy.Entry{e})
			refused(t, err, c.cause)
		}
	}
}

func TestSuppliedGroup(t *testing.T) {
	s := newStore()
	entry := func(supplied policy.Data) policy.Entry {
		e := policy.Entry{Update: policy.Replace, Staged: true, Group: policy.Group{
			Keys: []string{"user", "password"},
			Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
				value, err := s.generate(ctx, nil)
				return policy.Data{"user": []byte("app"), "password": value}, err
			},
			Renew: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
				return nil, errors.New("it renewed")
			},
			InPlace: func(current, next policy.Data) bool { return string(current["password"]) == string(next["password"]) },
		}}
		if supplied != nil {
			e.Group.Supplied = func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return supplied, nil }
		}
		return e
	}
	s.finish(t, entry(newStore("user", "a", "password", "mine", "more", "x").Data))
	s.apply(t, entry(newStore("user", "b", "password", "mine").Data))
	same(t, "in place", pairs{"user": "b", "password": "mine"}, s.text())

	_, err := policy.Decide(t.Context(), s.Stored, []policy.Entry{entry(newStore("password", "mine").Data)})
	refused(t, err, `"user" is absent or empty`)

	delete(s.Data, "user")
	for _, supplied := range []policy.Data{nil, newStore("user", "b", "password", "other").Data} {
		_, err = policy.Decide(t.Context(), s.Stored, []policy.Entry{entry(supplied)})
		refused(t, err, `["user"] absent, and it is Staged`)
	}
	s.apply(t, entry(newStore("user", "c", "password", "mine").Data))
	same(t, "a lost key from the user", pairs{"user": "c", "password": "mine"}, s.text())
}

func TestNextValueFollowsTheUser(t *testing.T) {
	s := newStore()
	supply := func(value string) policy.Entry {
		e := s.staged("")
		if value != "" {
			e.Supplied = policy.Text(value)
		}
		return e
	}
	s.apply(t, supply(""))
	for _, step := range [][2]string{{"mistyped", "mistyped"}, {"corrected", "corrected"}, {"", "made-2"}, {"", "made-2"}, {"mine", "mine"}} {
		s.apply(t, supply(step[0]))
		same(t, "data", pairs{"password": "made-1", "password.next": step[1]}, s.text())
	}
	same(t, "the user goes back to the current value", "[{password Unchanged } {password.next Removed Abandoned}]", fmt.Sprint(s.apply(t, supply("made-1"))))
}

func TestClocksThatDifferALittleAgreeOnTheAge(t *testing.T) {
	s := newStore()
	at := func(now time.Time) policy.Entry {
		return policy.Rotating("password", s.generate, policy.Triggers{MaxAge: day, NoJitter: true, Now: now})
	}
	s.apply(t, at(epoch))
	same(t, "RecheckAt", epoch.Add(day), s.apply(t, at(epoch.Add(-time.Minute))).RecheckAt)
}

// Two stores that differ only in a password that a person chose have the same state, so the
// state cannot confirm a guess.
func TestStateSaysNothingOfAChosenPassword(t *testing.T) {
	for name, steps := range map[string]func(s *store, e policy.Entry, chosen string){
		"supplied": func(s *store, e policy.Entry, chosen string) { e.Supplied = policy.Text(chosen); s.apply(t, e) },
		"adopted": func(s *store, e policy.Entry, chosen string) {
			s.Data["password"] = []byte(chosen)
			e.When.Inputs = nil
			s.apply(t, e)
		},
		"proposed": func(s *store, e policy.Entry, chosen string) {
			s.apply(t, e)
			e.Supplied = policy.Text(chosen)
			s.apply(t, e)
		},
		"withdrawn": func(s *store, e policy.Entry, chosen string) {
			s.apply(t, e)
			e.Supplied = policy.Text(chosen)
			s.apply(t, e)
			s.end(t, policy.Advance, e)
			e.Supplied = nil
			s.apply(t, e)
		},
		"replaced": func(s *store, e policy.Entry, chosen string) {
			e.Supplied = policy.Text(chosen)
			s.apply(t, e)
			e.Supplied = nil
			s.apply(t, e)
			s.end(t, policy.Advance, e)
		},
	} {
		stateFor := func(chosen string) policy.State {
			s := newStore()
			e := s.staged("1")
			e.When.MaxAge, e.When.Now, e.When.Inputs = day, epoch, policy.Text("db.shop.svc")
			steps(s, e, chosen)
			return s.State
		}
		same(t, name, stateFor("hunter2"), stateFor("letmein"))
	}
}

func TestZeroNowIsTheTimeOfEachDecision(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore()
		entry := policy.Rotating("password", s.generate, policy.Triggers{MaxAge: day, NoJitter: true})
		same(t, "RecheckAt", time.Now().Add(day), s.apply(t, entry).RecheckAt)
		time.Sleep(day - time.Second)
		same(t, "replaced early", false, s.apply(t, entry).Changed())
		time.Sleep(time.Second)
		same(t, "replaced when due", true, s.apply(t, entry).Changed())
	})
}

func TestStateThatAReleaseStoredIsStoredAgainWhole(t *testing.T) {
	const stored = `{"a":{"keep":true,"generated":true,"found":true,"token":"t","inputs":"i","fingerprint":"f","made":"2030-01-02T03:04:05Z","supplied":true,"stageKey":true}}`
	var state policy.State
	same(t, "decoding", nil, json.Unmarshal([]byte(stored), &state))
	same(t, "exported fields", "true true t", fmt.Sprint(state["a"].Keep, state["a"].Found, " "+state["a"].Token))
	text, err := json.Marshal(state)
	same(t, "encoding", nil, err)
	same(t, "text", stored, string(text))
}

func TestJitterIsFixedAndOnlyBringsForward(t *testing.T) {
	days := map[int]bool{}
	rapid.Check(t, func(t *rapid.T) {
		s := newStore()
		s.Salt = rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(t, "salt")
		at := func(now time.Time) policy.Decision {
			return s.apply(t, policy.Rotating("password", s.generate, policy.Triggers{MaxAge: 30 * day, Now: now}))
		}
		due := at(epoch).RecheckAt
		if age := due.Sub(epoch); age < 27*day || age > 30*day {
			t.Fatalf("it is due after %s", age)
		}
		days[due.YearDay()] = true
		same(t, "just before", due, at(due.Add(-time.Second)).RecheckAt)
		same(t, "replaced when it is due", true, at(due).Changed())
	})
	if len(days) < 2 {
		t.Error("all values are due on one day")
	}
}

func TestValueThatWasStoredWithoutJitterKeepsItsTime(t *testing.T) {
	s := newStore("password", "found")
	same(t, "decoding", nil, json.Unmarshal([]byte(`{"password":{"generated":true,"made":"2030-01-01T00:00:00Z"}}`), &s.State))
	state := s.State
	d := s.apply(t, policy.Rotating("password", s.generate, policy.Triggers{MaxAge: 30 * day, Now: epoch.Add(29 * day)}))
	same(t, "RecheckAt", epoch.Add(30*day), d.RecheckAt)
	same(t, "the state", state, s.State)
}
