package policy_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/policy"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// dueAsStored reads the due time from the key "lease". Anything else is due now.
func dueAsStored(_ context.Context, current, _ policy.Data) (time.Time, error) {
	at, _ := time.Parse(time.RFC3339, string(current["lease"]))
	return at, nil
}

func TestTokenRotatesOnceForEachChange(t *testing.T) {
	for name, c := range map[string]struct {
		adopted bool
		tokens  []string // with "!" in front, under None
		made    int
	}{
		"repeated":                      {false, []string{"1", "1", "1"}, 1},
		"the first request":             {false, []string{"", "1", "1"}, 2},
		"removed and put back":          {false, []string{"1", "", "1"}, 1},
		"back to an earlier token":      {false, []string{"1", "2", "1"}, 3},
		"adopted with a token":          {true, []string{"1", "1"}, 0},
		"adopted, then asked":           {true, []string{"", "1"}, 1},
		"blocked by None":               {false, []string{"1", "!2", "!3"}, 1},
		"held until Replace":            {false, []string{"1", "!2", "!3", "3", "3"}, 2},
		"adopted under None, and asked": {true, []string{"!1", "2"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStore()
			if c.adopted {
				s = newStore("password", "made-0")
			}
			for _, token := range c.tokens {
				token, frozen := strings.CutPrefix(token, "!")
				e := policy.Rotating("password", s.generate, policy.Triggers{Token: policy.Text(token)})
				if e.Previous = "previous"; frozen {
					e.Update = policy.None
				}
				s.apply(t, e)
			}
			want := map[string]string{"password": fmt.Sprint("made-", c.made)}
			if c.made > 1 || c.adopted && c.made > 0 {
				want["previous"] = fmt.Sprint("made-", c.made-1)
			}
			same(t, "data", want, s.text())
		})
	}
}

func TestSaltedHashFollowsItsInputAndNothingElse(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, last, want := newStore(), "", 0
		for _, password := range rapid.SliceOfN(rapid.StringMatching(`[ab]`), 1, 8).Draw(t, "passwords") {
			s.apply(t, policy.Always("password", policy.Text(password)),
				policy.Always("other", policy.Text(rapid.String().Draw(t, "other"))),
				policy.Rotating("hash", s.generate, policy.Triggers{Inputs: policy.ValuesOf("password")}))
			if password != last {
				last, want = password, want+1
			}
			same(t, "hashes computed", want, s.made)
		}
	})
}

func TestFingerprintOfInputsNeedsTheValueToBeChecked(t *testing.T) {
	fingerprint := func(hash string) policy.KeyState {
		s := newStore("hash", hash)
		s.apply(t, policy.Rotating("hash", never(t), policy.Triggers{Inputs: policy.Text("hunter2")}))
		return s.State["hash"]
	}
	same(t, "for the same value", fingerprint("a"), fingerprint("a"))
	if fingerprint("a") == fingerprint("b") {
		t.Error("the salt and a guess of the input are enough to compute the fingerprint")
	}
}

func TestValuesOfTellsValuesApartAndNeedsThemSettled(t *testing.T) {
	a, _ := policy.ValuesOf("x", "y")(t.Context(), newStore("x", "ab", "y", "c").Data)
	b, _ := policy.ValuesOf("x", "y")(t.Context(), newStore("x", "a", "y", "bc").Data)
	if _, err := policy.ValuesOf("later")(t.Context(), nil); err == nil || string(a) == string(b) {
		t.Errorf("got %q, %q, %v", a, b, err)
	}
}

func TestValueIsReplacedWhenDueAndNoSooner(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s, now, due := newStore("lease", "does not parse"), epoch, epoch
		for _, hours := range rapid.SliceOfN(rapid.IntRange(0, 12), 1, 10).Draw(t, "steps") {
			now = now.Add(time.Duration(hours) * time.Hour)
			d := s.apply(t, policy.Rotating("lease", policy.Generator(policy.Text(now.Add(10*time.Hour).Format(time.RFC3339))), policy.Triggers{Due: dueAsStored, Now: now}))
			same(t, "replaced", !now.Before(due), d.Changed())
			if d.Changed() {
				due = now.Add(10 * time.Hour)
			}
			same(t, "RecheckAt", due, d.RecheckAt)
		}
	})
}

func TestDueIsBlockedByNoneAndCannotLoop(t *testing.T) {
	s := newStore("lease", "expired")
	e := policy.Rotating("lease", s.generate, policy.Triggers{Due: dueAsStored, Now: epoch})
	if _, err := policy.Decide(t.Context(), s.Stored, []policy.Entry{e}); err == nil || !strings.Contains(err.Error(), "due already") {
		t.Errorf("got %v for a generator whose value is born due", err)
	}
	e.Update = policy.None
	same(t, "changed under None", false, s.apply(t, e).Changed())
}

func TestGroupNeverMixesGenerations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStore()
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			delete(s.Data, rapid.SampledFrom([]string{"", "", "crt", "key"}).Draw(t, "lost"))
			e := policy.Entry{
				Update: rapid.SampledFrom([]policy.Update{policy.None, policy.Replace}).Draw(t, "update"),
				When:   policy.Triggers{Token: policy.Text(rapid.StringMatching(`[12]`).Draw(t, "token"))},
				Group: policy.Group{
					Keys: rapid.Permutation([]string{"crt", "key"}).Draw(t, "order"),
					Generate: func(ctx context.Context, current, _ policy.Data) (policy.Data, error) {
						same(t, "current", s.Data, current)
						v, err := s.generate(ctx, nil)
						return policy.Data{"crt": v, "key": v}, err
					},
				},
			}
			if e.Update == policy.None && len(s.Data) == 1 {
				_, err := policy.Decide(t.Context(), s.Stored, []policy.Entry{e})
				same(t, "ErrPartialGroup", true, errors.Is(err, policy.ErrPartialGroup))
				continue
			}
			s.apply(t, e)
			last := fmt.Sprint("made-", s.made)
			same(t, "data", map[string]string{"crt": last, "key": last}, s.text())
		}
	})
}

func TestGroupGeneratorMustReturnItsKeys(t *testing.T) {
	for _, values := range []policy.Data{nil, {"crt": nil}, {"crt": nil, "key": nil, "theirs": nil}} {
		_, err := policy.Decide(t.Context(), policy.Stored{}, []policy.Entry{{Group: policy.Group{
			Keys:     []string{"key", "crt"},
			Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return values, nil },
		}}})
		if err == nil {
			t.Errorf("accepted the keys %v", values)
		}
	}
}

func TestDueMayReturnTheCurrentTimeForNow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore("aging", "a", "lease", "old")
		due := func(_ context.Context, current, _ policy.Data) (time.Time, error) {
			time.Sleep(time.Millisecond)
			if string(current["lease"]) == "old" {
				return time.Now(), nil
			}
			return time.Now().Add(day), nil
		}
		s.apply(t, policy.Rotating("aging", never(t), policy.Triggers{MaxAge: day}), policy.Rotating("lease", s.generate, policy.Triggers{Due: due}))
		same(t, "lease", "made-1", s.text()["lease"])
	})
}
