package trace_test

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var (
	secretID = state.ID{Kind: "Secret", Namespace: "shop", Name: "db"}
	genValue = rapid.StringMatching("[ \n\"%é]{0,2}Pw7k[0-9a-f]{6}[ \n\"\\\\<&/+密]{0,3}")
	genKey   = rapid.SampledFrom([]string{"password", "settings.ini", "username"})
)

// genFact draws one of the ways in which a run learns of a value.
func genFact(key, value string) *rapid.Generator[trace.Fact] {
	secret := state.Object{ID: secretID, Fields: map[string]string{"data." + key: value}}
	return rapid.SampledFrom([]trace.Fact{
		trace.Input{Object: secret},
		trace.Write{ID: secretID, ByOperator: true, Diff: state.Between(state.Object{}, secret)},
		trace.Write{ByOperator: true, Diff: state.Between(state.Object{}, state.FlattenOutside(map[string][]byte{key: []byte(value)}))},
		trace.Failed{ID: secretID, Data: map[string][]byte{key: []byte(value)}},
	})
}

var bothMasked = regexp.MustCompile(`^got\(‹[^›]+›\),want\(‹[^›]+›\)$`).MatchString

func TestScrubLeavesNoFormOfAValueAndKeepsTheTextAroundIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value := genValue.Draw(t, "value")
		var r trace.Recorder
		r.Add(genFact(genKey.Draw(t, "key"), value).Draw(t, "fact"))
		values := r.Close(trace.Trace{}).Values()
		for _, form := range append(state.Forms(value), strings.TrimSpace(value)) {
			// The backslash of an escape may stay beside the mask.
			got := strings.ReplaceAll(values.Scrub("got("+form+"),want("+form+")"), `\`, "")
			if !bothMasked(got) {
				t.Fatalf("the form %q is scrubbed to %q", form, got)
			}
		}
	})
}

func TestAValueThatHoldsAnotherIsScrubbedWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := genValue.Draw(t, "password")
		uri := "postgres://app:" + password + "@db"
		facts := []trace.Fact{genFact("password", password).Draw(t, "short"), genFact("uri", uri).Draw(t, "long")}
		var r trace.Recorder
		for _, f := range rapid.Permutation(facts).Draw(t, "order") {
			r.Add(f)
		}
		if got := r.Close(trace.Trace{}).Values().Scrub(uri); !state.IsMask(got) {
			t.Fatalf("the URI is scrubbed to %q", got)
		}
	})
}

func TestAFactLeadsToItsLineAndNothingFollowsClose(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var r trace.Recorder
		lines := rapid.SliceOfN(rapid.StringMatching("[a-z]{3}"), 1, 6).Draw(t, "lines")
		for _, text := range lines {
			r.Add(trace.Text{Text: text})
			r.Add(trace.Edited{})
			r.EndLine(text)
		}
		r.Count(func(s *trace.Stats) { s.Invariants = map[string]int{"mine": 1} })
		closed := r.Close(trace.Trace{})
		r.Add(trace.Text{Text: "late"})
		r.Count(func(s *trace.Stats) { s.Invariants["mine"]++ })

		var told []string
		for at := range trace.All[trace.Text](closed) {
			upTo := closed.LinesUpTo(at)
			told = append(told, upTo[len(upTo)-1].Text)
		}
		if d := cmp.Diff(lines, told); d != "" {
			t.Fatalf("the last line before each fact (-want +got):\n%s", d)
		}
		if slices.Contains(trace.Since[trace.Text](&r, 0), trace.Text{Text: "late"}) || closed.Invariants["mine"] != 1 {
			t.Fatal("the record changed after Close")
		}
	})
}
