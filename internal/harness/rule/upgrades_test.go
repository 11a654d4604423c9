package rule

import (
	"cmp"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// onlyIfFresh writes a field unless the run is an upgrade.
func onlyIfFresh(name, field, fresh, upgraded, findings string) situation {
	return situation{name: name, steps: do(schedule.Upgrade), findings: findings, script: func(r *run) {
		newSecretValue(r)
		r.set(auth, field, either(r.step(schedule.Upgrade), upgraded, fresh))
	}}
}

var _ = table(upgradedCredentials, replacesCredential(Upgrades, schedule.Upgrade), []situation{
	moves("it generates a password under a new key", auth, "data.admin-password", (*run).random),
	moves("it generates a password in a new Secret", secret("main-login"), "data.password", (*run).random),
	moves("it has a new Secret", secret("main-login"), "data.password", func(r *run) string { return cmp.Or(r.objects[auth]["data.password"], r.random()) }).
		passes("the password moves there"),
})

// moves has a release that keeps the password in another place than the previous one.
func moves(name string, id state.ID, field string, value func(*run) string) situation {
	return situation{name: name, steps: do(schedule.Upgrade), findings: "upgrades:Secret/<owner>-auth:data.password", script: func(r *run) {
		if r.plan.Has(schedule.Upgrade) {
			newSecretValue(r)
		}
		r.step(schedule.Upgrade)
		r.set(id, field, value(r))
	}}
}

var _ = table(upgradedState, []situation{
	onlyIfFresh("a new key is missing", "data.port", "5432", absent, "upgrades:Secret/<owner>-auth:data.port"),
	onlyIfFresh("a new setting is missing", "data.app.conf", "a=1\nb=2\n", "a=1\n", "upgrades:Secret/<owner>-auth:data.app.conf"),
	onlyIfFresh("the user keeps its name", "data.username", "app", "admin", "upgrades:Secret/<owner>-auth:data.username").dismissed("keeps-what-it-had", "the server knows that one"),
	respondsTo(schedule.Upgrade, "it refuses the earlier Secret", "upgrades:Database/<owner>:status", refusesIt),
	onlyIfFresh("a label is missing", "labels.team", oldTeam, absent, "upgrades:Secret/<owner>-auth:labels").dismissed("not-content", "no client reads that"),
	onlyIfFresh("an old key stays", "data.port", absent, "5432", "upgrades:Secret/<owner>-auth:data.port").dismissed("keeps-what-it-had", "a client may read it"),
})

func restamps(name string, more ...func(*run)) situation {
	const findings = "upgrades:Deployment/<owner>:spec.template.metadata.annotations.checksum"
	return respondsTo(schedule.Upgrade, name, findings, script(append(more, sets(server, podAnnotation+"checksum", "7d793037"))...)).
		after(sets(server, passwordRef+"name", auth.Name, podAnnotation+"checksum", "5d41402a"))
}

var _ = table(upgradedPods, []situation{
	restamps("the digest has another recipe"),
	restamps("the digest changes", stores("port", "5432")).dismissed("has-a-reason", "so does the Secret"),
	restamps("the digest changes").then(sets(server, container+"image", "db:2")).dismissed("has-a-reason", "so does the image"),
})
