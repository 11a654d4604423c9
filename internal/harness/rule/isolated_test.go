package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

var intrusion = []schedule.Step{{
	Op: schedule.Intrude, Object: database(db.Name, map[string]any{"team": oldTeam, "secretNamespace": "bank"}), Sources: sourceNamed("bank", login.Name),
}}

var _ = table(followedReferences, []situation{
	{
		name: "it copies another tenant's password", steps: intrusion, findings: "isolated:Database/<owner>:spec.secretNamespace",
		script: func(r *run) { r.step(schedule.Intrude); r.set(auth, "data.password", newPassword) },
	},
	{name: "it asks for consent", steps: intrusion, script: func(r *run) { r.step(schedule.Intrude); r.notReady("NotShared") }},
})

// twinGets gives a namesake in another namespace a source of its own, and a copy of a password.
func twinGets(name, password string, spec map[string]any) situation {
	return situation{
		name: name, steps: do(schedule.AddTwin), findings: "isolated:Secret/<owner>-auth:data.password",
		with: func(c *Case) {
			specIs(spec)(c)
			twin := database(db.Name, spec)
			twin.SetNamespace("bank")
			c.Plan.Owners = append(c.Plan.Owners, twin)
			c.Plan.Twin = true
		},
		script: func(r *run) {
			r.apply(sourceNamed("bank", login.Name)[0])
			r.set(state.ID{Kind: "Secret", Namespace: "bank", Name: auth.Name}, "data.password", password)
		},
	}
}

var _ = table(crossedTenants, []situation{
	twinGets("a second tenant gets the first's password", oldPassword, map[string]any{"secretName": login.Name}),
	twinGets("a second tenant", oldPassword+"\n", map[string]any{"secretName": login.Name}).
		after(func(r *run) {
			r.otherSets(state.ID{Kind: "Secret", Namespace: "bank", Name: login.Name}, "data.password", oldPassword+"\n")
		}).passes("its own is much the same"),
	twinGets("a second tenant", newPassword, map[string]any{"secretName": login.Name}).passes("it gets its own password"),
	twinGets("a second tenant gets the first's password", oldPassword, nil).dismissed("one-for-all", "no owner names that Secret"),
})
