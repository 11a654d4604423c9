package report_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/report"
	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var (
	secretID = state.ID{Kind: "Secret", Namespace: "shop", Name: "db"}
	// A shape is a value with @ in place of the part that is secret.
	genPassword = rapid.StringMatching("[\n \"#]{0,2}(@[=: %é]{0,2}(\r?\n)?){1,3}")
	genOneLine  = rapid.StringMatching("[ \"#]{0,2}@[=: \"%é@]{0,5}\n?")
	genFile     = rapid.StringMatching("((user|token)(=| = |: )\"?@\"?\r?\n){2,4}")
	genTokens   = rapid.StringMatching("(@:(admin|reader)\n){2,3}")
	genWrapped  = rapid.SampledFrom([]string{"@\n@==\n", "-----BEGIN KEY-----\n@\n@=x\n-----END KEY-----\n"})
	keys        = []struct {
		name  string
		shape *rapid.Generator[string]
	}{
		{"password", rapid.OneOf(genPassword, genFile)},
		{"value", rapid.OneOf(genOneLine, genPassword, genFile, genTokens)},
		{"settings", rapid.OneOf(genFile, genWrapped)},
	}
)

// finding returns one in which a key changes, and the new value gets everywhere.
func finding(key, before, after string, form, padding int) rule.Finding {
	path := state.Path{ID: secretID, Field: "data." + key}
	change := state.Difference{Path: path, A: before, InA: true, B: after, InB: true}
	forms := state.Forms(after)
	// With padding, the value lies across the point at which text is cut short.
	text := strings.Repeat(".", padding) + forms[form%len(forms)]
	var r trace.Recorder
	r.Add(trace.Write{ID: secretID, Diff: []state.Difference{{Path: path, B: before, InB: true}}})
	r.Add(trace.Write{ID: secretID, ByOperator: true, Diff: []state.Difference{change}})
	r.Note(text)
	r.EndLine(text)
	copied := state.Difference{Path: state.Path{ID: state.ID{Kind: "ConfigMap", Name: "db"}, Field: "data.copy"}, B: text, InB: true}
	t := r.Close(trace.Trace{})
	return rule.Finding{
		Rule: rule.NoLeak, Trace: t, What: text, Quote: text,
		Diff: []state.Difference{change, copied}, Also: []rule.Finding{{Place: rule.Place{Kind: "Secret", Name: text}, Trace: t}},
	}
}

// If a report is the same for two values, it tells nothing of either.
func TestAReportIsTheSameWhateverTheSecretHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		padding := rapid.SampledFrom([]int{0, 195, 392, 792, 1592}).Draw(t, "padding")
		form := rapid.IntRange(0, 14).Draw(t, "form")
		for _, key := range keys {
			before, after := key.shape.Draw(t, "before"), key.shape.Draw(t, "after")
			with := func(secret string) string {
				return report.Finding(finding(key.name, strings.ReplaceAll(before, "@", secret+"0"), strings.ReplaceAll(after, "@", secret+"1"), form, padding))
			}
			if d := cmp.Diff(with("Pw7kQ2mZ"), with("Xr4tB9nL")); d != "" {
				t.Fatalf("the key %q (-one value +another):\n%s", key.name, d)
			}
		}
	})
}

func TestADiffOfAFileNamesTheSettingThatChangedAndNoOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfNDistinct(rapid.StringMatching("DB_[A-Z]{4}"), 2, 5, rapid.ID).Draw(t, "names")
		changed := rapid.SampledFrom(names).Draw(t, "changed")
		var file string
		for _, name := range names {
			file += fmt.Sprintf("%s = old\n", name)
		}
		got := report.Finding(finding("settings.py", file, strings.Replace(file, changed+" = old", changed+" = new", 1), 0, 0))
		for _, name := range names {
			if strings.Contains(got, name) != (name == changed) {
				t.Fatalf("%s changed, and the report is:\n%s", changed, got)
			}
		}
	})
}
