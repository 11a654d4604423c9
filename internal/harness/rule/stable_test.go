package rule

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const unstablePassword = "stable:Secret/<owner>-auth:data.password"

func newSecretValue(r *run) { r.set(auth, "data.password", r.random()) }

// issuedTwice has the outside store replace a credential before a Secret gets it.
func issuedTwice(r *run) {
	if r.faulted {
		r.set(store, "data.db/password", r.random())
	}
	password := r.random()
	r.set(store, "data.db/password", password)
	r.set(auth, "data.password", password)
}

var _ = table(listedKeys, []situation{
	{
		name: "a listed key is generated twice", with: stablePassword, findings: unstablePassword,
		script: func(r *run) { newSecretValue(r); newSecretValue(r) },
	},
	{
		name: "an edit replaces a listed key", with: stablePassword, steps: []schedule.Step{editTeam}, findings: unstablePassword,
		script: func(r *run) { newSecretValue(r); r.step(schedule.Edit); newSecretValue(r) },
	},
	{
		name: "it deletes its own Secret and generates another", with: stablePassword, findings: unstablePassword,
		script: func(r *run) { newSecretValue(r); r.remove(auth); newSecretValue(r) },
	},
	{
		name: "another key changes", with: stablePassword,
		script: func(r *run) { r.set(auth, "data.token", r.random()); r.set(auth, "data.token", r.random()) },
	},
	{
		name: "an edit removes the key, and it comes back", with: stablePassword, steps: []schedule.Step{editTeam},
		exemption: "switched-off", hides: unstablePassword,
		script: func(r *run) {
			newSecretValue(r)
			r.step(schedule.Edit)
			r.set(auth, "data.password", absent)
			r.reconciled()
			newSecretValue(r)
		},
	},
	{
		name: "someone deletes the Secret", with: stablePassword, exemption: "deleted-by-others", hides: unstablePassword,
		script: func(r *run) { newSecretValue(r); r.otherDeletes(auth); newSecretValue(r) },
	},
	{
		name: "a restore replaces a Secret beside the owner", with: stablePassword, findings: unstablePassword,
		script: func(r *run) { newSecretValue(r); r.add(trace.Restored{}); newSecretValue(r) },
	},
	{
		name: "a restore replaces a Secret in another namespace", with: stablePassword, exemption: "other-tenant", hides: unstablePassword,
		script: func(r *run) {
			far := state.ID{Kind: "Secret", Namespace: "system", Name: auth.Name}
			r.set(far, "data.password", r.random())
			r.add(trace.Restored{})
			r.set(far, "data.password", r.random())
		},
	},
	{
		name: "a server replaces a listed credential that nobody got", with: stablePassword, steps: []schedule.Step{failedWrite}, script: issuedTwice,
		exemption: "never-used", hides: "stable:outside/db:password",
	},
})

var passwordReplacedAfterFault = situation{
	name: "a fault replaces a password", steps: []schedule.Step{failedRead}, findings: unstablePassword,
	script: func(r *run) {
		newSecretValue(r)
		if r.faulted {
			newSecretValue(r)
		}
	},
}

var _ = table(generatedKeys, []situation{
	passwordReplacedAfterFault,
	passwordReplacedAfterFault.contested(),
	{
		name: "a fault replaces a password, and another key is listed", with: func(c *Case) { c.Stable = []string{"token"} },
		steps: []schedule.Step{failedRead}, script: passwordReplacedAfterFault.script, findings: unstablePassword,
	},
	{
		name: "the Secret was collected unseen, and has a new UID", steps: []schedule.Step{failedRead},
		script: func(r *run) {
			newSecretValue(r)
			if r.faulted {
				r.write(trace.Write{ID: auth, ByOperator: true, Replaced: true}, "data.password", r.random())
			}
		},
	},
	{
		name: "a server replaces a credential that nobody got", steps: []schedule.Step{failedWrite}, script: issuedTwice,
		exemption: "never-used", hides: "stable:outside/db:password",
	},
	{
		name: "a URL holds a password whose write failed", steps: []schedule.Step{failedWrite},
		exemption: "copy-of-a-lost-value", hides: "stable:Secret/<owner>-client:data.url",
		script: func(r *run) {
			if r.faulted {
				r.set(secret("main-client"), "data.url", "db://"+failsToStore(r))
			}
			r.set(secret("main-client"), "data.url", "db://"+r.random())
		},
	},
	{
		name: "a fault changes a value that is not random", steps: []schedule.Step{failedRead},
		exemption: "derived", hides: "stable:Secret/<owner>-auth:data.url",
		script: func(r *run) {
			r.set(auth, "data.url", "db://primary")
			r.set(auth, "data.url", either(r.faulted, "db://localhost", "db://primary"))
		},
	},
	{
		name: "the password rotates in every run", steps: []schedule.Step{failedRead}, exemption: "rotates", hides: unstablePassword,
		script: func(r *run) { newSecretValue(r); newSecretValue(r) },
	},
})

func TestStableReportsAChangedValueUnlessTheOwnerIsNew(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		genLife := rapid.SliceOfN(rapid.SampledFrom([]string{"first-1", "second-2"}), 1, 3)
		count := func(lives ...[]string) int {
			s := situation{with: stablePassword, script: func(r *run) {
				for _, life := range lives {
					for _, value := range life {
						r.set(auth, "data.password", value)
					}
					r.otherDeletes(db)
					r.set(auth, "data.password", absent)
					r.apply(r.plan.Owners[0])
				}
			}}
			return len(judge(t, s.newCase(), Stable, listedKeys))
		}
		first, second := genLife.Draw(t, "first"), genLife.Draw(t, "second")
		if changes := len(slices.Compact(slices.Clone(first))) > 1; changes != (count(first) > 0) {
			t.Fatalf("the first life has %d findings", count(first))
		}
		if together, apart := count(first, second), count(first)+count(second); together != apart {
			t.Fatalf("one run with two lives has %d findings, and two runs have %d", together, apart)
		}
	})
}
