package rule

import (
	"time"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// leftBehind returns a row in which only the first version of the owner has an object.
func leftBehind(id state.ID, place string, fields ...string) situation {
	return situation{
		name: "an edit leaves a " + id.Kind + " behind", steps: afterEdit.steps, findings: "history-free:" + place,
		script: func(r *run) {
			if r.team() == oldTeam {
				r.set(id, fields...)
			}
			r.step(schedule.Edit)
		},
	}
}

var leftoverSecret = leftBehind(auth, "Secret/<owner>-auth", "data.url", "db://primary")

// appliesLater copies the source at once, and to a second Secret only at first.
func appliesLater(r *run) {
	r.set(secret("main-applied"), "data.password", r.source())
	r.step(schedule.EditSources)
	copiesSource(r)
	r.Ending.RequeueAfter = time.Minute
}

const lastApplied = "history-free:Secret/<owner>-applied:data.password"

var _ = table(againstFresh, []situation{
	leftoverSecret,
	leftBehind(settings, "ConfigMap/<owner>").dismissed("leftover-object", "that is no Secret"),
	leftBehind(settings, "ConfigMap/<owner>", "data.team", oldTeam).dismissed("leftover-object", "another has a random name").
		then(func(r *run) { r.set(object("ConfigMap", "script-"+r.random())) }),
	leftoverSecret.dismissed("retained", "it is meant to stay").then(func(r *run) { r.Retained = []state.ID{auth} }),
	leftBehind(auth, "Secret/<owner>-auth", "immutable", "true").dismissed("old-version", "it is immutable"),
	leftBehind(secret("main-v1"), "Secret/<owner>-v1").dismissed("old-version", "it has a successor").then(func(r *run) { r.set(secret("main-v2")) }),
	leftoverSecret.dismissed("refused-from-the-start", "a fresh owner gets a warning instead").then(func(r *run) {
		if r.team() == newTeam {
			r.warn("UnknownTeam")
		}
	}),
	{
		name: "an edit leaves a generated password behind", steps: afterEdit.steps, script: leftoverSecret.then(ifEdited(newSecretValue)).script,
		exemption: "leftover-credential", notes: leftoverSecret.findings,
	},
	{
		name: "the owner asks to retain what it no longer lists", steps: leftoverSecret.steps, exemption: "policy-retains", notes: leftoverSecret.findings,
		script: func(r *run) { leftoverSecret.script(r); r.set(db, "spec.target.deletionPolicy", "Retain") },
	},
	{
		name: "the owner asks to retain only its volumes", steps: leftoverSecret.steps, findings: leftoverSecret.findings,
		script: func(r *run) { leftoverSecret.script(r); r.set(db, "spec.storage.reclaimPolicy", "Retain") },
	},
	{name: "a second Secret keeps the password that a server last accepted", steps: staleCopy.steps, script: appliesLater, exemption: "last-applied-password", notes: lastApplied},
	{
		name: "pods use the second Secret that keeps the old password", steps: staleCopy.steps, findings: lastApplied,
		script: func(r *run) {
			appliesLater(r)
			r.set(server, "spec.template.spec.volumes[0].secret.secretName", "main-applied")
		},
	},
	{
		name: "it polls until a server accepts the new password", steps: staleCopy.steps, exemption: "last-applied-password", notes: staleCopy.findings,
		script: func(r *run) {
			if staleCopy.script(r); r.plan.Has(schedule.EditSources) {
				r.Ending.RequeueAfter = time.Minute
			}
		},
	},
	{
		name: "it always polls, and one of two copies is stale", steps: staleCopy.steps, findings: "history-free:Secret/<owner>-binding:data.password",
		script: func(r *run) {
			r.set(secret("main-binding"), "data.password", r.source())
			r.step(schedule.EditSources)
			copiesSource(r)
			r.Ending.RequeueAfter = time.Minute
		},
	},
})
