package rule_test

import (
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func source(password string) trace.Input {
	return trace.Input{Object: state.Object{ID: state.ID{Kind: "Secret", Name: "login"}, Fields: map[string]string{"data.password": password}}}
}

func TestAnIDHoldsNoPartOfAValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`correct-horse-[a-z]{3,8}-[0-9]{2}`).Draw(t, "password")
		ids := check(t, rule.NoLeak, "main", source(password), sets("ConfigMap", "main-"+password, state.Exists, "true"))
		if len(ids) == 0 || strings.Contains(strings.Join(ids, " "), "correct-horse") {
			t.Fatal(ids)
		}
	})
}

func TestAPasswordThatIsAPlainWordChangesNoID(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ids := check(t, rule.Stable, "main", source(rapid.SampledFrom([]string{"password", "Secret", "stable"}).Draw(t, "word")), sets("Secret", "main", "data.password", "first-1"), sets("Secret", "main", "data.password", "second-2"))
		if ids[0] != "stable:Secret/<owner>:data.password" {
			t.Fatal(ids)
		}
	})
}

func TestALeakThatIsQuotedTwiceIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`Pw7kQ2mZ["\\\n]x`).Draw(t, "password")
		line := fmt.Sprintf("error=%q", fmt.Sprintf("bad login %q", password))
		if ids := check(t, rule.NoLeak, "main", source(password), trace.Text{Medium: trace.Log, Text: line}); len(ids) == 0 {
			t.Fatal("no finding")
		}
	})
}
