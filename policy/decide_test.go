package policy_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/policy"
)

func same[T any](t rapid.TB, what string, want, got T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

// A store keeps decisions as a real one would, through JSON.
type store struct {
	policy.Stored
	made int // calls of generate
}

func newStore(pairs ...string) *store {
	s := &store{Stored: policy.Stored{Data: policy.Data{}, Salt: []byte("salt")}}
	for i := 0; i < len(pairs); i += 2 {
		s.Data[pairs[i]] = []byte(pairs[i+1])
	}
	return s
}

func (s *store) generate(context.Context, policy.Data) ([]byte, error) {
	s.made++
	return fmt.Appendf(nil, "made-%d", s.made), nil
}

func (s *store) apply(t rapid.TB, entries ...policy.Entry) policy.Decision {
	t.Helper()
	before := s.text()
	d, err := policy.Decide(context.Background(), s.Stored, entries)
	if err != nil {
		t.Fatal(err)
	}
	same(t, "Decide's input", before, s.text())
	state, err := json.Marshal(d.State)
	s.Data, s.State = d.Data, nil
	same(t, "storing the state", nil, errors.Join(err, json.Unmarshal(state, &s.State)))
	same(t, "Changed", !cmp.Equal(before, s.text()), d.Changed())
	return d
}

func (s *store) text() map[string]string {
	text := map[string]string{}
	for k, v := range s.Data {
		text[k] = string(v)
	}
	return text
}

func never(t rapid.TB) func(context.Context, policy.Data) ([]byte, error) {
	return func(context.Context, policy.Data) ([]byte, error) {
		t.Error("a source ran whose value may not be written")
		return nil, nil
	}
}

func genEntries(s *store) *rapid.Generator[[]policy.Entry] {
	return rapid.SliceOfDistinct(rapid.Custom(func(t *rapid.T) policy.Entry {
		e := policy.Entry{
			Key:    rapid.StringMatching(`[abc]`).Draw(t, "key"),
			Update: rapid.SampledFrom([]policy.Update{"", policy.None, policy.Replace}).Draw(t, "update"),
		}
		if rapid.Bool().Draw(t, "generated") {
			e.Generate = s.generate
		} else {
			e.Value = policy.Text(rapid.StringMatching(`[xy]?`).Draw(t, "text"))
		}
		if rapid.Bool().Draw(t, "triggered") {
			e.When.Token = policy.Text(rapid.StringMatching(`[12]?`).Draw(t, "token"))
			e.When.Inputs = policy.Text(rapid.StringMatching(`[12]`).Draw(t, "inputs"))
			e.Previous = e.Key + ".previous"
		}
		return e
	}), func(e policy.Entry) string { return e.Key })
}

func TestAnyHistoryKeepsThePromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStore("theirs", "kept", "a", "")
		frozen := map[string]bool{}
		for _, entries := range rapid.SliceOfN(genEntries(s), 1, 6).Draw(t, "history") {
			for _, e := range entries {
				frozen[e.Key] = e.Update != policy.Replace
			}
			before, made := s.text(), s.made
			preview, err := policy.Preview(t.Context(), s.Stored, entries)
			same(t, "Preview's error", nil, err)
			same(t, "generators that Preview called", made, s.made)
			first := s.apply(t, entries...)
			same(t, "Preview's Changed", first.Changed(), preview.Changed())

			after := s.text()
			for k, v := range before {
				if now, ok := after[k]; (frozen[k] || k == "theirs") && (!ok || now != v) {
					t.Fatalf("key %s went from %q to %q under None", k, v, now)
				}
			}
			made = s.made
			second := s.apply(t, entries...)
			same(t, "data the second time", after, s.text())
			same(t, "state the second time", first.State, second.State)
			same(t, "generators called the second time", made, s.made)
		}
	})
}

func TestEachKeyGetsItsVerdict(t *testing.T) {
	s := newStore("empty", "", "found", "theirs")
	s.apply(t, policy.Always("left", policy.Text("1")), policy.Once("stays", s.generate), policy.Always("found", policy.Text("theirs")),
		policy.Always("edited", policy.Text("1")), policy.Always("same", policy.Text("1")), policy.Once("flipped", s.generate))
	d := s.apply(t,
		policy.Entry{Key: "empty", Value: never(t)},
		policy.Entry{Key: "flipped", Update: " replace\n", Generate: never(t)},
		policy.Always("edited", func(_ context.Context, settled policy.Data) ([]byte, error) {
			return fmt.Appendf(nil, "%v %s", settled, settled["flipped"]), nil
		}),
		policy.Always("same", policy.Text("1")),
		policy.Always("nil", func(context.Context, policy.Data) ([]byte, error) { return nil, nil }),
	)
	same(t, "verdicts", []policy.Verdict{
		{Key: "empty", Action: policy.Kept},
		{Key: "flipped", Action: policy.Unchanged},
		{Key: "edited", Action: policy.Replaced, Reason: policy.ReasonSourceChanged},
		{Key: "same", Action: policy.Unchanged},
		{Key: "nil", Action: policy.Created, Reason: policy.ReasonAbsent},
		{Key: "left", Action: policy.Removed, Reason: policy.ReasonUndeclared},
	}, d.Verdicts)
	same(t, "data", map[string]string{
		"empty": "", "found": "theirs", "stays": "made-1", "flipped": "made-2",
		"edited": `["empty" "flipped"] made-2`, "same": "1", "nil": "",
	}, s.text())
	same(t, "a nil value, which some stores delete", false, d.Data["nil"] == nil)
}

func TestCarelessSourceCannotChangeAValue(t *testing.T) {
	s := newStore("old", "stored")
	s.apply(t, policy.Once("old", s.generate), policy.Once("new", s.generate),
		policy.Always("wipe", func(_ context.Context, settled policy.Data) ([]byte, error) {
			clear(settled["old"])
			clear(settled["new"])
			clear(settled)
			return nil, nil
		}))
	same(t, "data", map[string]string{"old": "stored", "new": "made-1", "wipe": ""}, s.text())
}

func TestPreviewDoesNotGuessPastAGenerator(t *testing.T) {
	s := newStore("settings", "old", "user", "app")
	d, err := policy.Preview(t.Context(), s.Stored, []policy.Entry{
		policy.Once("password", never(t)), {Key: "token", Value: never(t)}, policy.Always("settings", never(t)), policy.Once("user", never(t)),
	})
	same(t, "error", nil, err)
	same(t, "decision", policy.Decision{Verdicts: []policy.Verdict{
		{Key: "password", Action: policy.Created, Reason: policy.ReasonAbsent},
		{Key: "token", Action: policy.Created, Reason: policy.ReasonAbsent},
		{Key: "settings", Action: policy.Undecided},
		{Key: "user", Action: policy.Kept},
	}}, d)
}

func TestBadEntriesAreRefusedBeforeAnythingRuns(t *testing.T) {
	group := policy.Group{Keys: []string{"x", "first"}, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return nil, nil }}
	for want, e := range map[string]policy.Entry{
		"entry 2 of 2 has no key":        {Value: never(t)},
		`key "first" is declared twice`:  policy.Once("first", never(t)),
		`"first" is declared twice`:      {Group: group},
		`"a" is declared twice`:          {Key: "a", Previous: "a", Value: never(t)},
		`unknown update policy "Always"`: {Key: "a", Update: "Always", Value: never(t)},
		"exactly one of Value and":       {Key: "a"},
		"one of Value and Generate":      {Key: "a", Value: never(t), Generate: never(t)},
		"with a Group cannot have Key":   {Key: "a", Group: group},
		"its Group has no Generate":      {Group: policy.Group{Keys: []string{"a"}}},
		"has no key, or an empty one":    {Group: policy.Group{Generate: group.Generate}},
	} {
		if _, err := policy.Decide(t.Context(), policy.Stored{}, []policy.Entry{policy.Once("first", never(t)), e}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSourceErrorStopsAllAndQuotesNoValue(t *testing.T) {
	const stored, fresh = "s3\"cr\\et\n", "fresh-value"
	cause := errors.New("unreachable")
	d, err := policy.Decide(t.Context(), newStore("password", stored).Stored, []policy.Entry{
		policy.Once("password", never(t)),
		policy.Always("new", policy.Text(fresh)),
		policy.Always("dsn", func(_ context.Context, d policy.Data) ([]byte, error) {
			p := d["password"]
			return nil, fmt.Errorf("%s %q %x %v %s %s: %w", p, p, p, p, base64.StdEncoding.EncodeToString(p), d["new"], cause)
		}),
		policy.Once("later", never(t)),
	})
	same(t, "decision", policy.Decision{}, d)
	same(t, "text", `key "dsn": [redacted] "[redacted]" [redacted] [[redacted]] [redacted] [redacted]: unreachable`, err.Error())
	same(t, "errors.Is", true, errors.Is(err, cause))
	for ; err != nil; err = errors.Unwrap(err) {
		if text := fmt.Sprintf("%v %+v %#v", err, err, err); strings.Contains(text, fresh) {
			t.Errorf("a value is in %s", text)
		}
	}
}

func TestParseUpdateTakesWhatPeopleType(t *testing.T) {
	for text, want := range map[string]policy.Update{"": policy.None, " ": policy.None, "NONE": policy.None, "replace\r\n": policy.Replace, "Re place": ""} {
		if got, err := policy.ParseUpdate(text); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func TestGetRefusesAKeyThatIsDeclaredLater(t *testing.T) {
	uri := policy.Always("uri", policy.From("password", func(password []byte) ([]byte, error) { return password, nil }))
	value := []byte("constant")
	password := policy.Always("password", policy.Literal(value))
	clear(value)

	s := newStore("password", "stored")
	_, err := policy.Decide(t.Context(), s.Stored, []policy.Entry{uri, password})
	refused(t, err, `key "uri": key "password" is not among []; a source sees only the entries that are declared before it`)
	s.apply(t, password, uri)
	same(t, "data", pairs{"password": "constant", "uri": "constant"}, s.text())
}
