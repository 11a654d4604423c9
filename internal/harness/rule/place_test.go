package rule

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func TestAnIDIsTheSameWhateverTheOwnersName(t *testing.T) {
	genOwner := rapid.StringMatching("[b-r][a-z0-9]{0,12}([-.][a-z0-9]{1,12}){0,3}")
	rapid.Check(t, func(t *rapid.T) {
		template := rapid.SampledFrom([]string{"OWNER", "OWNER-auth", "app-OWNER-tls", "OWNER-auth-HASH"}).Draw(t, "template")
		ids := func(owner string) string {
			inName := either(rapid.Bool().Draw(t, "without dots"), strings.ReplaceAll(owner, ".", "-"), owner)
			id := secret(strings.NewReplacer("OWNER", inName, "HASH", rapid.StringMatching("[0-9a-f]{8}").Draw(t, "hash")).Replace(template))
			s := situation{
				with: func(c *Case) {
					stablePassword(c)
					c.Plan = schedule.Schedule{Owners: []client.Object{database(owner, nil)}}
					c.Samples = nil
				},
				script: func(r *run) { r.set(id, "data.password", "first-1"); r.set(id, "data.password", "second-2") },
			}
			findings, _ := idsOf(judge(t, s.newCase(), Stable, listedKeys))
			return findings
		}
		if want, got := ids("main"), ids(genOwner.Draw(t, "owner")); want == "" || got != want {
			t.Fatalf("got %q, and for the owner \"main\" %q", got, want)
		}
	})
}

func TestAnIDHoldsNoPartOfAValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := situation{
			with:   sourceIs(rapid.StringMatching(`correct-horse-[a-z]{3,8}-[0-9]{2}`).Draw(t, "password")),
			script: func(r *run) { r.set(object("ConfigMap", "main-"+r.source())) },
		}
		if got, _ := idsOf(judge(t, s.newCase(), NoLeak, leakedValues)); got != "no-leak:ConfigMap/<owner>-<secret>:name" {
			t.Fatalf("got %q", got)
		}
	})
}

func TestAPasswordThatIsAPlainWordChangesNoID(t *testing.T) {
	for _, word := range []string{"password", "Secret", "stable"} {
		got, _ := idsOf(judge(t, passwordReplacedAfterFault.using(sourceIs(word)).newCase(), Stable, generatedKeys))
		wantIDs(t, word, got, unstablePassword)
	}
}

func TestAnIDHoldsNoWordOfAnOutsidePathThatDiffersBetweenRuns(t *testing.T) {
	c := situation{script: func(r *run) { r.set(store, "data.apps/"+either(r.n == 0, "apple", "pear")+"/password", r.random()) }}.newCase()
	c.LearnPaths(c.Trace, c.rerun(trace.Ending))
	if got := c.place(state.Path{ID: store, Field: "data.apps/plum/password"}).String(); got != "outside/apps/<random>:password" {
		t.Errorf("got %s", got)
	}
}
