package policy_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/policy"
)

type pairs = map[string]string

type transition func(context.Context, policy.Stored, []policy.Entry, string) (policy.Decision, error)

// end stores the end of the stage of the key "password".
func (s *store) end(t rapid.TB, by transition, entries ...policy.Entry) policy.Decision {
	t.Helper()
	before := s.text()
	d, err := by(context.Background(), s.Stored, entries, "password")
	if err != nil {
		t.Fatal(err)
	}
	same(t, "the input", before, s.text())
	state, err := json.Marshal(d.State)
	s.Data, s.State = d.Data, nil
	same(t, "storing the state", nil, errors.Join(err, json.Unmarshal(state, &s.State)))
	return d
}

// finish advances until no rotation is under way, and none is asked for.
func (s *store) finish(t rapid.TB, entries ...policy.Entry) {
	t.Helper()
	for range 10 {
		if len(s.apply(t, entries...).Stages) == 0 {
			return
		}
		s.end(t, policy.Advance, entries...)
	}
	t.Fatal("it keeps rotating")
}

func (s *store) staged(token string) policy.Entry {
	e := policy.Rotating("password", s.generate, policy.Triggers{Token: policy.Text(token)})
	e.Staged = true
	return e
}

func refused(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func TestStagesAndWhatLaterEntriesSee(t *testing.T) {
	s := newStore()
	acl := policy.Always("acl", func(_ context.Context, d policy.Data) ([]byte, error) {
		return fmt.Appendf(nil, "%s,%s,%s", d["password.previous"], d["password"], d["password.next"]), nil
	})
	check := func(d policy.Decision, stage policy.Stage, verdicts string, data pairs) {
		t.Helper()
		same(t, "stage", stage, d.Stages["password"])
		same(t, "verdicts", verdicts, fmt.Sprint(d))
		same(t, "data", data, s.text())
	}
	check(s.apply(t, s.staged("1"), acl), "", "[{password Created Absent} {acl Created Absent}]",
		pairs{"password": "made-1", "acl": ",made-1,"})
	proposed := pairs{"password": "made-1", "password.next": "made-2", "acl": ",made-1,made-2"}
	check(s.apply(t, s.staged("2"), acl), policy.Proposed,
		"[{password Unchanged } {password.next Created TokenChanged} {acl Replaced SourceChanged}]", proposed)
	check(s.apply(t, s.staged("3"), acl), policy.Proposed,
		"[{password Unchanged } {password.next Unchanged } {acl Unchanged }]", proposed)
	check(s.end(t, policy.Advance, s.staged("3"), acl), policy.Published,
		"[{password Replaced Published} {password.next Removed Published} {password.previous Created Published} {acl Replaced SourceChanged}]",
		pairs{"password": "made-2", "password.previous": "made-1", "acl": "made-1,made-2,"})
	check(s.end(t, policy.Advance, s.staged("3"), acl), "",
		"[{password Unchanged } {password.previous Removed Finished} {acl Replaced SourceChanged}]",
		pairs{"password": "made-2", "acl": ",made-2,"})

	s.apply(t, s.staged("3"), acl) // The request that waited.
	check(s.end(t, policy.Abandon, s.staged("3"), acl), "",
		"[{password Unchanged } {password.next Removed Abandoned} {acl Replaced SourceChanged}]",
		pairs{"password": "made-2", "acl": ",made-2,"})
	s.finish(t, s.staged("3"), acl)
	same(t, "after an abandoned rotation", pairs{"password": "made-2", "acl": ",made-2,"}, s.text())
}

func TestNoneBlocksARotationAndLetsOneFinish(t *testing.T) {
	s := newStore()
	frozen := func(token string) policy.Entry { e := s.staged(token); e.Update = policy.None; return e }
	s.apply(t, s.staged("1"))
	s.apply(t, s.staged("2"))
	s.finish(t, frozen("3"))
	same(t, "under None", pairs{"password": "made-2"}, s.text())
	s.finish(t, s.staged("3"))
	same(t, "under Replace again", pairs{"password": "made-3"}, s.text())
}

func TestInputsThatChangeDuringARotationAreNotLost(t *testing.T) {
	for _, advances := range []int{0, 1} {
		s := newStore()
		entry := func(input string) policy.Entry {
			e := s.staged("")
			e.When.Inputs = policy.Text(input)
			return e
		}
		s.apply(t, entry("a"))
		s.finish(t, entry("b"))
		same(t, "values for one change", 2, s.made)
		s.apply(t, entry("c"))
		for range advances {
			s.end(t, policy.Advance, entry("c"))
		}
		s.finish(t, entry("d"))
		same(t, "values for two more", 4, s.made)
	}
}

func TestImpossibleStageKeysAreRefused(t *testing.T) {
	group := policy.Entry{Update: policy.Replace, Staged: true, Group: policy.Group{
		Keys: []string{"user", "password"}, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
			return nil, errors.New("it generated")
		},
	}}
	for keys, cause := range map[string]string{
		"user password user.next password.next user.previous password.previous": "both a .next and a .previous",
		"user.next password.next":                   `Proposed, with ["user" "password"] absent`,
		"user user.previous password.previous":      `Published, with ["password"] absent`,
		"password":                                  `["user"] absent, and it is Staged`,
		"user password password.next":               `["user.next"] absent`,
		"user password user.next password.previous": "both a .next and a .previous",
	} {
		s := newStore()
		for key := range strings.FieldsSeq(keys) {
			s.Data[key] = []byte("value")
		}
		_, err := policy.Decide(t.Context(), s.Stored, []policy.Entry{group})
		refused(t, err, cause)
	}
}

func TestMisuseOfStagesIsRefused(t *testing.T) {
	s := newStore()
	s.apply(t, s.staged("1"))
	with := func(change func(*policy.Entry)) policy.Entry { e := s.staged("1"); change(&e); return e }
	for cause, entries := range map[string][]policy.Entry{
		"cannot have Previous":              {with(func(e *policy.Entry) { e.Previous = "old" })},
		`"password.next" is declared twice`: {s.staged("1"), policy.Always("password.next", policy.Text(""))},
		"is 30ns; give a positive duration": {with(func(e *policy.Entry) { e.When.MaxAge, e.When.Now = 30, epoch })},
		"is not that of a Staged entry":     {with(func(e *policy.Entry) { e.Staged = false })},
		"no rotation of it is under way":    {s.staged("2")},
	} {
		_, err := policy.Advance(t.Context(), s.Stored, entries, "password")
		refused(t, err, cause)
	}
	s.apply(t, s.staged("2"))
	s.end(t, policy.Advance, s.staged("2"))
	_, err := policy.Abandon(t.Context(), s.Stored, []policy.Entry{s.staged("2")}, "password")
	refused(t, err, "cannot be abandoned")
}

func TestStageKeysGoWithTheirEntry(t *testing.T) {
	s := newStore()
	s.apply(t, s.staged("1"))
	s.apply(t, s.staged("2"))
	plain := s.staged("2")
	plain.Staged = false
	s.apply(t, plain)
	same(t, "while it is not Staged", pairs{"password": "made-1", "password.next": "made-2"}, s.text())
	s.apply(t)
	same(t, "once it is undeclared", pairs{}, s.text())

	s.apply(t, s.staged("0"))
	s.apply(t, s.staged("1"))
	s.apply(t, plain)
	same(t, "once it is replaced with no stages", pairs{"password": "made-5"}, s.text())
	s.apply(t)

	s.apply(t, plain, policy.Once("password.next", s.generate))
	s.apply(t)
	same(t, "a key that is only named like one", pairs{"password.next": "made-7"}, s.text())
}

func TestRenewalIsNotStagedAndKeepsTheAge(t *testing.T) {
	s := newStore()
	entry := func(token string, days int) policy.Entry {
		now := epoch.AddDate(0, 0, days)
		lease := []byte(now.AddDate(0, 0, 10).Format(time.RFC3339))
		return policy.Entry{
			Update: policy.Replace, Staged: true,
			When: policy.Triggers{Token: policy.Text(token), Due: dueAsStored, MaxAge: 25 * 24 * time.Hour, Now: now},
			Group: policy.Group{
				Keys: []string{"password", "lease"},
				Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
					value, err := s.generate(ctx, nil)
					return policy.Data{"password": value, "lease": lease}, err
				},
				Renew: func(_ context.Context, current, _ policy.Data) (policy.Data, error) {
					return policy.Data{"password": current["password"], "lease": lease}, nil
				},
			},
		}
	}
	s.apply(t, entry("1", 0))
	for _, days := range []int{10, 20} {
		same(t, "a renewal", "[{password Unchanged } {lease Replaced Due}]", fmt.Sprint(s.apply(t, entry("1", days))))
	}
	same(t, "at MaxAge", policy.Proposed, s.apply(t, entry("1", 25)).Stages["lease"])
	d := s.apply(t, entry("2", 30))
	same(t, "a renewal during a rotation", "[{password Unchanged } {lease Replaced Due} {password.next Unchanged } {lease.next Unchanged }]", fmt.Sprint(d))
	s.finish(t, entry("2", 30))
	same(t, "values, with the request that waited", 3, s.made)
}

// The server accepts what is stored, and clients take the current value whenever they start. The
// server refuses the value "refused", and no client can start with "crashes". Whatever happens,
// no client is locked out, and the rotation ends on the user's last input.
func TestNoClientIsEverRefusedAndGoodInputArrives(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, now := newStore(), epoch
		token, users, update := 0, "", policy.Replace
		follows := rapid.Bool().Draw(t, "follows a source")
		entries := func() []policy.Entry {
			e := s.staged(fmt.Sprint(token))
			e.When.MaxAge, e.When.Now = time.Hour, now
			if follows {
				e = policy.Entry{Key: "password", Value: policy.Text(cmp.Or(users, fmt.Sprint("source-", token))), Staged: true, When: policy.Triggers{Now: now}}
			} else if users != "" {
				e.Supplied = policy.Text(users)
			}
			e.Update = update
			return []policy.Entry{e}
		}
		var accepted []string
		clients := map[int]string{}
		start := func(client int) {
			if password := s.text()["password"]; password != "crashes" {
				clients[client] = password
			}
		}
		reconcile := func(t *rapid.T, end transition) {
			preview, err := policy.Preview(context.Background(), s.Stored, entries())
			d := s.apply(t, entries()...)
			same(t, "the preview", fmt.Sprint(d, d.Stages, nil), fmt.Sprint(preview, preview.Stages, err))
			if values := slices.Collect(maps.Values(s.text())); !slices.Contains(values, "refused") {
				accepted = values
			} else if end != nil {
				end = policy.Abandon
			}
			rolledOut := clients[0] == s.text()["password"] && clients[1] == clients[0]
			switch stage := d.Stages["password"]; {
			case end != nil && stage == policy.Proposed:
				s.end(t, end, entries()...)
			case end != nil && stage == policy.Published && rolledOut:
				s.end(t, policy.Advance, entries()...)
			}
		}
		loginsWork := func(t *rapid.T) {
			for _, password := range append(slices.Collect(maps.Values(clients)), s.text()["password"]) {
				if !slices.Contains(accepted, password) {
					t.Fatalf("%s is refused; the server accepts %q", password, accepted)
				}
			}
		}
		reconcile(t, nil)
		start(0)
		start(1)
		good := []string{"", "user-a", "user-b"}
		t.Repeat(map[string]func(*rapid.T){
			"request": func(*rapid.T) { token++ },
			"wait":    func(*rapid.T) { now = now.Add(40 * time.Minute) },
			"supply":  func(t *rapid.T) { users = rapid.SampledFrom(append(good, "crashes", "refused")).Draw(t, "value") },
			"policy": func(t *rapid.T) {
				update = rapid.SampledFrom([]policy.Update{policy.Replace, policy.None}).Draw(t, "update")
			},
			"crash":   func(t *rapid.T) { reconcile(t, nil) },
			"advance": func(t *rapid.T) { reconcile(t, policy.Advance) },
			"abandon": func(t *rapid.T) { reconcile(t, policy.Abandon) },
			"start":   func(t *rapid.T) { start(rapid.IntRange(0, 1).Draw(t, "client")) },
			"":        loginsWork,
		})
		update, users, now = policy.Replace, rapid.SampledFrom(good).Draw(t, "the last input"), now.Add(time.Minute)
		for range 12 {
			reconcile(t, policy.Advance)
			start(0)
			start(1)
			loginsWork(t)
		}
		switch got := s.text()["password"]; {
		case users != "":
			same(t, "the user's value", pairs{"password": users}, s.text())
		case follows:
			same(t, "the source's value", pairs{"password": fmt.Sprint("source-", token)}, s.text())
		case !strings.HasPrefix(got, "made-") || len(s.Data) != 1:
			t.Fatalf("it ends with %q", s.text())
		}
	})
}
