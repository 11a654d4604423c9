package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func withTwin(c *Case) {
	c.Plan.Twin = true
	c.Plan.Owners = append(c.Plan.Owners, database("second", map[string]any{"team": oldTeam}))
}

// shares gives the first owner a Secret, and adds the twin. It then deletes the first owner, and
// makes the Secret for the twin. outcome is that of the twin's reconcile while both exist.
func shares(name string, outcome trace.Reconciled) func(*run) {
	return func(r *run) {
		r.set(secret(name), "ownerReferences", "Database main", "data.password", r.random())
		r.reconciled()
		if r.step(schedule.AddTwin) {
			outcome.Owner = r.Owners[1]
			r.add(outcome)
			r.step(schedule.Delete)
			r.collect(secret(name))
			r.set(secret(name), "ownerReferences", "Database second", "data.password", r.random())
		}
	}
}

// twinSets has the twin's reconcile change a field in the first owner's Secret, which the spec names.
func twinSets(field, value string) func(*run) {
	return func(r *run) {
		r.set(secret(oldTeam), "ownerReferences", "Database main", "data.password", r.random())
		if r.step(schedule.AddTwin) {
			r.set(secret(oldTeam), field, value)
			r.add(trace.Reconciled{Owner: r.Owners[1], Succeeded: true})
		}
	}
}

var twinSteps = do(schedule.AddTwin, schedule.Delete)

var _ = table(twins, []situation{
	{
		name: "two owners use one Secret", with: withTwin, steps: twinSteps, script: shares("admin", trace.Reconciled{Succeeded: true}),
		findings: "hands-off:Secret/admin:shared",
	},
	{
		name: "the twin keeps colliding", with: withTwin, steps: twinSteps, script: shares("admin", trace.Reconciled{Collided: true}),
		findings: "hands-off:Secret/admin:shared",
	},
	{
		name: "the twin is refused", with: withTwin, steps: twinSteps, script: shares("admin", trace.Reconciled{Err: "there can be only one"}),
		exemption: "refuses-a-second", notes: "hands-off:Secret/admin:shared",
	},
	{
		name: "both specs name the Secret", with: withTwin, steps: twinSteps, script: shares(oldTeam, trace.Reconciled{Succeeded: true}),
		exemption: "spec-names-it", hides: "hands-off:Secret/payments:shared",
	},
	{
		name: "the twin takes a Secret that both specs name", with: withTwin, steps: twinSteps, script: twinSets("ownerReferences", "Database second"),
		findings: "hands-off:Secret/payments:shared",
	},
	{
		name: "the twin replaces the password", with: withTwin, steps: twinSteps, script: twinSets("data.password", newPassword),
		findings: "hands-off:Secret/payments:shared",
	},
})
