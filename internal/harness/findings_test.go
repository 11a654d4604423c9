package harness

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var (
	emptyTrace = new(trace.Recorder).Close(trace.Trace{})
	// Some names start others, or differ from them only where a regexp has a dot.
	genName  = rapid.SampledFrom([]string{"<owner>", "<owner>-auth", "<owner>.auth", "<owner>-auth-old", "shared"})
	genField = rapid.SampledFrom([]string{"", "data.password", "status.conditions[Ready]", "data.token:log"})
	genRule  = rapid.Map(rapid.SampledFrom(rule.Table), func(r rule.Rule) rule.Name { return r.Name })
)

func secretFinding(r rule.Name, name, field string) found {
	return found{Finding: rule.Finding{Rule: r, Place: rule.Place{Kind: "Secret", Name: name, Field: field}, Trace: emptyTrace}}
}

func keptIDs(all findings, ignore ...string) (ids []string) {
	kept, _, _ := all.filter(ignore)
	for _, f := range kept {
		ids = append(ids, f.ID())
	}
	return ids
}

func TestAnIDAcceptsItsOwnObjectsAndNoOthers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, field := genRule.Draw(t, "rule"), genField.Draw(t, "field")
		var all findings
		for _, name := range rapid.SliceOfNDistinct(genName, 2, 4, rapid.ID).Draw(t, "names") {
			all = append(all, secretFinding(r, name, rapid.SampledFrom([]string{field, "labels"}).Draw(t, "own field")))
		}
		other, merged := all[0], all[1]
		for _, f := range all[2:] {
			merged.Also = append(merged.Also, f.Finding)
		}
		if d := cmp.Diff([]string{other.ID()}, keptIDs(all, merged.ID())); d != "" {
			t.Fatalf("ignoring %s (-want +kept):\n%s", merged.ID(), d)
		}
		const stale = "stable:Secret/gone"
		_, accepted, unmatched := all.filter([]string{stale, merged.ID()})
		if len(accepted) != len(all)-1 || !slices.Equal(unmatched, []string{stale}) {
			t.Fatalf("ignoring %s: accepted %q, unmatched %q", merged.ID(), accepted, unmatched)
		}
	})
}

// collect keeps what is news, as a search does.
func collect(seen []found) (all findings) {
	for _, f := range seen {
		if !all.explain(f.Rule, f.Place) {
			all = append(all, f)
		}
	}
	return all
}

var genFindings = rapid.SliceOfN(rapid.Custom(func(t *rapid.T) found {
	return secretFinding(genRule.Draw(t, "rule"), genName.Draw(t, "name"), "data.password")
}), 2, 10)

func TestTheOrderOfDiscoveryDoesNotChangeTheReport(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seen := genFindings.Draw(t, "seen")
		shuffled := rapid.Permutation(seen).Draw(t, "shuffled")
		if d := cmp.Diff(keptIDs(collect(seen)), keptIDs(collect(shuffled))); d != "" {
			t.Fatalf("findings (-one order +another):\n%s", d)
		}
	})
}

// Another seed may show a symptom and miss its cause.
func TestTheIDsOfAReportAcceptAnyPartOfWhatWasSeen(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seen := genFindings.Draw(t, "seen")
		ignore := keptIDs(collect(seen))
		part := seen[rapid.IntRange(0, len(seen)-1).Draw(t, "missed"):]
		if left := keptIDs(collect(part), ignore...); len(left) > 0 {
			t.Fatalf("ignoring %q leaves %q", ignore, left)
		}
	})
}

func TestTheIDOfARewriteAcceptsMapOrderAndNoOtherCause(t *testing.T) {
	all := findings{secretFinding(rule.Deterministic, "a", "data.x"), secretFinding(rule.Stable, "b", "data.x")}
	if got := keptIDs(all, "quiet:Secret/a:data.x", "quiet:Secret/b:data.x"); !slices.Equal(got, []string{"stable:Secret/b:data.x"}) {
		t.Errorf("kept %q", got)
	}
}
