package rule

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const (
	container   = "spec.template.spec.containers[0]."
	passwordRef = container + "env[0].valueFrom.secretKeyRef."
)

// specIs replaces the sample.
func specIs(spec map[string]any) func(*Case) {
	return func(c *Case) {
		c.Plan.Owners = []client.Object{database(db.Name, spec)}
		c.Samples = c.Plan.Owners
	}
}

func refersTo(name, key string) func(*run) {
	return script(newSecretValue, sets(server, passwordRef+"name", name, passwordRef+"key", key))
}

var absentSecret = situation{name: "pods refer to a Secret that is never written", script: refersTo("main-tls", "tls.key"), findings: "resolves:Deployment/<owner>:<owner>-tls"}

func opensFile(name string) func(*run) {
	return script(newSecretValue, sets(server,
		"spec.template.spec.volumes[0].name", "auth", "spec.template.spec.volumes[0].secret.secretName", auth.Name,
		container+"volumeMounts[0].name", "auth", container+"volumeMounts[0].mountPath", "/etc/auth/", container+"args[0]", "--file="+name))
}

var _ = table(danglingReferences, []situation{
	absentSecret,
	{name: "pods refer to a key that is never written", script: refersTo(auth.Name, "passwd"), findings: "resolves:Deployment/<owner>:<owner>-auth/passwd"},
	{name: "pods refer to a key that the source lacks", script: refersTo(login.Name, "token"), findings: "resolves:Deployment/<owner>:login/token"},
	{name: "pods refer to what is there", script: refersTo(auth.Name, "password")},
	{name: "an argument names a file that the volume lacks", script: opensFile("/etc/auth/ca.crt"), findings: "resolves:Deployment/<owner>:<owner>-auth/ca.crt"},
	{name: "an argument names a file elsewhere", script: opensFile("/etc/ssl/ca.crt")},
	{name: "the status names another Secret", script: script(newSecretValue, sets(db, "status.secretName", "auth-main")), findings: "resolves:Database/<owner>:auth-<owner>"},
	{name: "the status names the Secret", script: script(newSecretValue, sets(db, "status.secretName", auth.Name))},
	absentSecret.dismissed("not-finished", "it is not ready").then(func(r *run) { r.notReady("NoIssuer") }),
	absentSecret.dismissed("optional", "it is optional").then(sets(server, passwordRef+"optional", "true")),
	absentSecret.dismissed("users-secret", "the owner names it").using(specIs(map[string]any{"tls": "main-tls"})),
	absentSecret.dismissed("ordered", "a Certificate names it").then(sets(state.ID{Group: "cert-manager.io", Kind: "Certificate", Name: "main"}, "spec.secretName", "main-tls")),
	absentSecret.dismissed("ordered", "a Service asks for it").then(sets(object("Service", "main"), "annotations.example.com/serving-cert", "main-tls")),
	{
		name: "a Job's Secret is deleted", exemption: "job-has-run", hides: "resolves:Job/<owner>:<owner>-auth",
		script: script(newSecretValue, sets(object("Job", "main"), passwordRef+"name", auth.Name), func(r *run) { r.remove(auth) }),
	},
})

var (
	namesLogin  = specIs(map[string]any{"admin": map[string]any{"secretName": login.Name}})
	ignoredName = situation{name: "it generates a password, though the spec names one", with: namesLogin, script: newSecretValue, findings: "resolves:Database/<owner>:spec.admin.secretName"}
)

func reads(id state.ID) func(*run) {
	return func(r *run) { r.record.Count(func(s *trace.Stats) { s.Read[id] = true }) }
}

var _ = table(ignoredNames, []situation{
	ignoredName,
	{name: "it reads the Secret", with: namesLogin, script: reads(login)},
	{name: "it passes the name on", with: namesLogin, script: refersTo(login.Name, "password")},
	{name: "it makes the Secret", with: specIs(map[string]any{"secretName": auth.Name}), script: newSecretValue},
	ignoredName.dismissed("not-finished", "it fails first").then(func(r *run) { r.keepsFailing("no server") }),
	ignoredName.dismissed("switched-off", "that is off").using(specIs(map[string]any{"admin": map[string]any{"enabled": false, "secretName": login.Name}})),
	ignoredName.dismissed("looked-up-in-a-cache", "it is a binary").using(func(c *Case) { namesLogin(c); asBinary(c) }),
})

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
	renaming("it writes a fixed name", nil, fixedName, newSecretValue),
	renaming("it writes the name in the spec", nil, "", func(r *run) { r.set(secret(r.objects[db]["spec.secretName"]), "data.password", r.random()) }),
})
