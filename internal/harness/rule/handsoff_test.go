package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const theirLabel, theirData = "labels." + trace.TheirKey, "data." + trace.TheirDataKey

// erases removes fields that someone has added to the operator's Secret.
func erases(fields ...string) func(*run) {
	return func(r *run) {
		newSecretValue(r)
		r.otherSets(auth, theirLabel, trace.TheirValue, theirData, trace.TheirValue)
		for _, field := range fields {
			r.set(auth, field, absent)
		}
	}
}

// overwrites replaces the password in a Secret that someone else has just created.
func overwrites(r *run, id state.ID) {
	r.otherSets(id, "data.password", trace.TheirValue)
	r.add(trace.Claim{Object: state.Object{ID: id, Fields: r.objects[id]}, Taken: true})
	r.set(id, "data.password", r.random())
}

var _ = table(othersFields, []situation{
	{
		name: "it erases someone's label and data key", script: erases(theirLabel, theirData),
		findings: "hands-off:Secret/<owner>-auth:others-keys", notes: "hands-off:Secret/<owner>-auth:others-data",
	},
	{name: "it erases only the data key", script: erases(theirData), exemption: "owns-the-data", notes: "hands-off:Secret/<owner>-auth:others-data"},
	{name: "it erases nothing", script: erases()},
	{name: "it changes the source", script: func(r *run) { r.set(login, "data.password", r.random()) }, findings: "hands-off:Secret/login:source"},
	{name: "it deletes the source", script: func(r *run) { r.remove(login) }, findings: "hands-off:Secret/login:source"},
	{name: "it adds to the source", script: func(r *run) { r.set(login, "labels.watched", "true") }},
	{name: "it overwrites someone's Secret", script: func(r *run) { overwrites(r, auth) }, findings: "hands-off:Secret/<owner>-auth:others-secret"},
	{
		name: "it overwrites someone's Secret with a random name", script: func(r *run) { overwrites(r, secret("main-"+r.random())) },
		exemption: "random-name", hides: "hands-off:Secret/<owner>-<random>:others-secret",
	},
	{
		name: "it creates its Secrets in map order, and overwrites the first", findings: "hands-off:Secret/<owner>-auth:others-secret",
		script: func(r *run) {
			ids := []state.ID{auth, secret("main-admin")}
			overwrites(r, ids[r.n%2])
			r.set(ids[1-r.n%2], "data.password", r.random())
		},
	},
})

func ownsTheSource(r *run) { r.set(login, "ownerReferences", "Database main") }

var _ = table(collectedSources, []situation{
	{
		name: "the source is collected with the owner", findings: "hands-off:Secret/login:adopted-source",
		script: func(r *run) { ownsTheSource(r); r.otherDeletes(db); r.collect(login) },
	},
	{name: "the user deletes a source that it owns", script: func(r *run) { ownsTheSource(r); r.otherDeletes(login) }},
})

// withTheirEntries has someone add a finalizer and an owner to the Secret, before the operator acts.
func withTheirEntries(act func(*run)) func(*run) {
	return func(r *run) {
		newSecretValue(r)
		r.otherSets(auth, "finalizers."+trace.TheirKey, "true", "ownerReferences", "ConfigMap "+trace.TheirOwner)
		act(r)
	}
}

var _ = table(othersEntries, []situation{
	{
		name: "it assigns the list of owners", steps: do(schedule.AddEntries), findings: "hands-off:Secret/<owner>-auth:others-ownerReferences",
		script: withTheirEntries(func(r *run) { r.set(auth, "ownerReferences", "Database main") }),
	},
	{
		name: "it clears the finalizers", steps: do(schedule.AddEntries), findings: "hands-off:Secret/<owner>-auth:others-finalizers",
		script: withTheirEntries(func(r *run) { r.set(auth, "finalizers."+trace.TheirKey, absent) }),
	},
	{
		name: "it adds itself to the owners", steps: do(schedule.AddEntries),
		script: withTheirEntries(func(r *run) { r.set(auth, "ownerReferences", "ConfigMap "+trace.TheirOwner+"\nDatabase main") }),
	},
})
