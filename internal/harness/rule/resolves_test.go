package rule

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/state"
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
	{name: "an argument names an empty certificate", script: script(opensFile("/etc/auth/ca.crt"), stores("ca.crt", "")), findings: "resolves:Deployment/<owner>:<owner>-auth/ca.crt"},
	{
		name: "a mounted file names one that the volume lacks", findings: "resolves:Deployment/<owner>:<owner>-auth/tls.key",
		script: script(opensFile("/etc/auth/db.conf"), stores("db.conf", "key = '/etc/auth/tls.key'\n# ca = /etc/auth/ca.crt\n")),
	},
	{name: "a script looks for a file", script: script(opensFile("/etc/auth/run.sh"), stores("run.sh", "if test -f /etc/auth/ca.crt\nthen :; fi"))},
	{name: "an argument names a file elsewhere", script: opensFile("/etc/ssl/ca.crt")},
	{name: "the status names another Secret", script: script(newSecretValue, sets(db, "status.secretName", "auth-main")), findings: "resolves:Database/<owner>:auth-<owner>"},
	{name: "the status names the Secret", script: script(newSecretValue, sets(db, "status.secretName", auth.Name))},
	absentSecret.dismissed("not-finished", "it is not ready").then(func(r *run) { r.notReady("NoIssuer") }),
	absentSecret.dismissed("optional", "it is optional").then(sets(server, passwordRef+"optional", "true")),
	absentSecret.dismissed("users-secret", "the owner names it").using(specIs(map[string]any{"tls": "main-tls"})),
	absentSecret.dismissed("ordered", "a Certificate names it").then(sets(state.ID{Group: "cert-manager.io", Kind: "Certificate", Name: "main"}, "spec.secretName", "main-tls")),
	{
		name: "pods refer to a key that Kubernetes fills in", exemption: "ordered", hides: "resolves:Deployment/<owner>:<owner>-token/token",
		script: script(refersTo("main-token", "token"), sets(secret("main-token"), "type", "kubernetes.io/service-account-token")),
	},
	{name: "the status has a word about a Secret", script: sets(db, "status.tlsSecret", "none")},
	{name: "a settings file may include another", script: script(opensFile("/etc/auth/db.conf"), stores("db.conf", "include_if_exists '/etc/auth/more.conf'"))},
	absentSecret.dismissed("ordered", "a Service asks for it").then(sets(object("Service", "main"), "annotations.example.com/serving-cert", "main-tls")),
	{
		name: "a Job's Secret is deleted", exemption: "job-has-run", hides: "resolves:Job/<owner>:<owner>-auth",
		script: script(newSecretValue, sets(object("Job", "main"), passwordRef+"name", auth.Name), func(r *run) { r.remove(auth) }),
	},
})
