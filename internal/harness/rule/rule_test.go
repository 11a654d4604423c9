package rule_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// check returns the IDs of what a rule finds after an owner is created.
func check(t *rapid.T, r rule.Name, owner string, facts ...trace.Fact) (ids []string) {
	id := state.ID{Kind: "Database", Namespace: "shop", Name: owner}
	var record trace.Recorder
	record.Add(trace.Write{ID: id, Created: true})
	record.Enter(trace.Steps)
	for _, f := range facts {
		record.Add(f)
	}
	c := &rule.Case{Trace: record.Close(trace.Trace{Owners: []state.ID{id}}), Context: &rule.Context{
		Settings: &rule.Settings{Stable: []string{"password"}}, Tally: rule.NewTally(),
		Wanted: func(rule.Name, rule.Place) bool { return true },
	}}
	found, err := c.Judge(r, rule.Table[r.Rank()].Checks[0])
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range found {
		ids = append(ids, f.ID())
	}
	return ids
}

// sets is a write of the operator's.
func sets(kind, name, field, value string) trace.Write {
	id := state.ID{Kind: kind, Namespace: "shop", Name: name}
	return trace.Write{ID: id, ByOperator: true, Diff: state.Between(state.Object{}, state.Object{ID: id, Fields: map[string]string{field: value}})}
}

func TestAnIDIsTheSameWhateverTheOwnersName(t *testing.T) {
	genOwner := rapid.StringMatching("[b-r][a-z0-9]{0,12}([-.][a-z0-9]{1,12}){0,3}")
	rapid.Check(t, func(t *rapid.T) {
		template := rapid.SampledFrom([]string{"OWNER", "OWNER-auth", "app-OWNER-tls", "OWNER-auth-HASH"}).Draw(t, "template")
		ids := func(owner string) []string {
			inName := owner
			if rapid.Bool().Draw(t, "without dots") {
				inName = strings.ReplaceAll(owner, ".", "-")
			}
			name := strings.NewReplacer("OWNER", inName, "HASH", rapid.StringMatching("[0-9a-f]{8}").Draw(t, "hash")).Replace(template)
			return check(t, rule.Stable, owner, sets("Secret", name, "data.password", "first-1"), sets("Secret", name, "data.password", "second-2"))
		}
		want, got := ids("main"), ids(genOwner.Draw(t, "owner"))
		if len(want) != 1 || !slices.Equal(want, got) {
			t.Fatalf("got %q, and for the owner \"main\" %q", got, want)
		}
	})
}

func TestStableReportsAChangedValueUnlessTheOwnerIsNew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		owner := state.ID{Kind: "Database", Namespace: "shop", Name: "main"}
		lifecycle := func(label string) (facts []trace.Fact) {
			values := rapid.SliceOfN(rapid.SampledFrom([]string{"first-1", "second-2"}), 1, 3).Draw(t, label)
			for _, value := range values {
				facts = append(facts, sets("Secret", "main", "data.password", value))
			}
			if found := check(t, rule.Stable, "main", facts...); len(found) > 0 != (len(slices.Compact(values)) > 1) {
				t.Fatalf("the %s lifecycle has the findings %q", label, found)
			}
			return facts
		}
		first, second := lifecycle("first"), lifecycle("second")
		recreate := []trace.Fact{trace.Write{ID: owner, Gone: true}, trace.Write{ID: owner, Created: true}}
		apart := append(check(t, rule.Stable, "main", first...), check(t, rule.Stable, "main", second...)...)
		if d := cmp.Diff(apart, check(t, rule.Stable, "main", slices.Concat(first, recreate, second)...)); d != "" {
			t.Fatalf("findings (-two runs +one run with two lives):\n%s", d)
		}
	})
}

func TestALeakHasOneIDInEveryFormAndACopyInASecretIsNone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching("Pw7k[0-9a-f]{6}[ \n\"<&/密]{0,3}").Draw(t, "password")
		source := trace.Input{Object: state.Object{ID: state.ID{Kind: "Secret", Name: "login"}, Fields: map[string]string{"data.password": password}}}
		text := "using " + rapid.SampledFrom(state.Forms(password)).Draw(t, "form")
		got := check(t, rule.NoLeak, "main", source,
			trace.Text{Medium: trace.Log, Text: text},
			trace.Text{Medium: trace.Event, Text: "using the Secret login"},
			sets("Secret", "main", "data.username", text),
			sets("ConfigMap", "main", "data.settings", text),
		)
		want := []string{"no-leak:Secret/login:data.password:log", "no-leak:ConfigMap/<owner>:data.settings"}
		if d := cmp.Diff(want, got); d != "" {
			t.Fatalf("findings (-want +got):\n%s", d)
		}
	})
}
