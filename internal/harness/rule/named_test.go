package rule

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func sourceNamed(namespace, name string) []*corev1.Secret {
	sources := sourceWith(newPassword)
	sources[0].Namespace, sources[0].Name = namespace, name
	return sources
}

// renaming gives the Secret that the spec names another name before the operator acts.
func renaming(name string, sources []*corev1.Secret, findings string, act func(*run)) situation {
	return situation{
		name: name, with: specIs(map[string]any{"secretName": either(sources == nil, auth.Name, login.Name)}), findings: findings,
		steps:  []schedule.Step{{Op: schedule.Rename, Object: database(db.Name, map[string]any{"secretName": "renamed"}), Sources: sources}},
		script: func(r *run) { r.step(schedule.Rename); act(r) },
	}
}

const fixedName = "resolves:Database/<owner>:spec.secretName"

var _ = table(renamedSecrets, []situation{
	renaming("it reads a fixed name, and stores nothing", sourceNamed("shop", "renamed"), fixedName, copiesSource),
	renaming("it reads a fixed name, and fails", sourceNamed("shop", "renamed"), fixedName, func(r *run) {
		if r.source() == "" {
			r.keepsFailing("not found")
		}
	}),
	renaming("it reads the name in the spec", sourceNamed("shop", "renamed"), "", func(r *run) {
		r.set(auth, "data.password", r.objects[secret(r.objects[db]["spec.secretName"])]["data.password"])
	}),
	renaming("the name is that of a secret in an outside store", nil, "", func(r *run) {
		if r.objects[db]["spec.secretName"] != auth.Name {
			r.keepsFailing("not found")
		}
	}),
	renaming("it writes a fixed name", nil, fixedName, newSecretValue),
	renaming("it writes the name in the spec", nil, "", func(r *run) { r.set(secret(r.objects[db]["spec.secretName"]), "data.password", r.random()) }),
})

func asksFor(ids ...state.ID) func(*run) {
	return func(r *run) {
		for _, id := range ids {
			r.record.Count(func(s *trace.Stats) { s.Asked[id] = true })
		}
	}
}

var elsewhere = state.ID{Kind: "Secret", Namespace: "operator", Name: login.Name}

var _ = table(misplacedLookups, []situation{
	{name: "it looks in its own namespace", script: asksFor(elsewhere), findings: "resolves:Secret/login:namespace"},
	{name: "it looks there first", script: asksFor(elsewhere, login)},
})

var blockedSample = situation{name: "it waits for a Secret", script: func(r *run) { r.notReady("SecretNotFound") }, findings: "resolves:Database/<owner>:status"}

var _ = table(blockedSamples, []situation{
	blockedSample,
	{name: "it gives up", script: func(r *run) { r.Ending.Err = "no key tls.key" }, findings: blockedSample.findings},
	{
		name: "it wants a key in another case", findings: blockedSample.findings, script: func(r *run) { r.Ending.Err = "CLIENT_ID is missing" },
		with: func(c *Case) { c.Plan.Sources = []*corev1.Secret{{Data: map[string][]byte{"client_id": nil}}} },
	},
	{name: "it waits for a server", script: func(r *run) { r.notReady("NoEndpoints") }},
	blockedSample.dismissed("ordered", "a Job may make that").then(sets(object("Job", "init"))),
})

var readyWithout = situation{
	name: "it is ready without its Secret", with: specIs(map[string]any{"secretName": login.Name}), findings: fixedName,
	steps:  []schedule.Step{{Op: schedule.Misname, Object: database(db.Name, map[string]any{"secretName": "absent"})}},
	script: script(reads(login), sets(db, "status.conditions[Ready].status", "True")),
}

func ifMisnamed(act func(*run)) func(*run) {
	return func(r *run) {
		if r.step(schedule.Misname) {
			act(r)
		}
	}
}

var _ = table(unnoticedGaps, []situation{
	readyWithout,
	readyWithout.dismissed("not-finished", "it fails").then(ifMisnamed(func(r *run) { r.keepsFailing("not found") })),
	readyWithout.dismissed("tells-the-user", "it warns").then(ifMisnamed(func(r *run) { r.warn("SecretNotFound") })),
	{name: "it never reads the Secret", with: readyWithout.with, steps: readyWithout.steps, script: sets(db, "status.conditions[Ready].status", "True"), exemption: "not-in-use", hides: fixedName},
	readyWithout.dismissed("makes-or-passes-it-on", "its pods refer to it").then(ifMisnamed(refersTo("absent", "password"))),
})

func complains(name, err, findings string) situation {
	return situation{name: name, with: readyWithout.with, steps: readyWithout.steps, findings: findings, script: ifMisnamed(func(r *run) { r.keepsFailing(err) })}
}

var _ = table(misleadingErrors, []situation{
	complains("it blames another Secret", "Secret main-ca not found", "resolves:Database/<owner>:message"),
	complains("it names the missing one", `writing Secret main-auth: Secret "absent" not found`, ""),
	complains("it names none", "the password's Secret is missing", ""),
})
