package rule

import (
	"testing"

	"github.com/secretkit/secretkit/internal/harness/schedule"
)

var switchPolicy = editSpec(map[string]any{"team": newTeam, "deletionPolicy": "Never"})

var childKinds = []string{"ConfigMap", "Deployment", "Ingress", "NetworkPolicy", "PodDisruptionBudget", "Role", "Service", "ServiceAccount", "StatefulSet"}

func staleChildLabels() (ids string) {
	for _, kind := range childKinds {
		ids += " history-free:" + kind + "/<owner>:labels"
	}
	return ids
}

var _ = table(againstFresh, []situation{
	{
		name: "ten kinds of child keep a label", steps: afterEdit.steps, exemption: unrelated, findings: staleLabel.findings, notes: staleChildLabels(),
		script: func(r *run) {
			team := either(r.step(schedule.Edit), oldTeam, absent)
			r.set(auth, "labels.team", team)
			for _, kind := range childKinds {
				r.set(object(kind, "main"), "labels.team", team)
			}
		},
		verify: func(t *testing.T, found []Finding) {
			if merged := Merge(found); len(merged) != 2 {
				t.Errorf("got %d causes, want one finding and one note", len(merged))
			}
		},
	},
	setOnce(server, "spec.template.spec.volumes[0].secret.secretName", "Deployment/<owner>:spec.template.spec.volumes"),
	{
		name: "a Role keeps access to a Secret", steps: afterEdit.steps, findings: "history-free:Role/<owner>:rules",
		script: func(r *run) {
			r.set(auth, "data.password", oldPassword)
			r.set(object("Role", "main"), "rules[0].resourceNames[0]", either(r.step(schedule.Edit), auth.Name, absent))
		},
	},
	setOnce(settings, "data.team", "ConfigMap/<owner>:data.team"),
	{name: "a Secret stays after the harness has switched a policy", steps: []schedule.Step{switchPolicy}, script: leftoverSecret.script, exemption: "policy-switched", notes: leftoverSecret.findings},
	{
		name: "a Secret stays after a generated owner has switched a policy", with: func(c *Case) { c.Samples = nil },
		steps: []schedule.Step{switchPolicy}, script: leftoverSecret.script, findings: leftoverSecret.findings,
	},
})

var _ = table(leftovers, []situation{
	{name: "a copy outlives an owner whose policy the harness has switched", steps: []schedule.Step{switchPolicy}, script: orphanedCopy.script, exemption: "policy-switched", notes: orphan},
	{
		name: "a copy outlives an owner after the harness has chosen to retain it", steps: []schedule.Step{editSpec(map[string]any{"team": newTeam, "onRemoval": "Retain"})},
		script: orphanedCopy.script, exemption: "policy-switched", notes: orphan,
	},
})

var _ = table(leakedValues, []situation{
	{name: "it logs a password after the harness has switched a policy", steps: []schedule.Step{switchPolicy}, script: logsTheSource, findings: loggedSource},
})
