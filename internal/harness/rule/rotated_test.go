package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
)

// edits returns a row with one script for the edited run and one for the fresh run.
func edits(name, place string, edited, fresh func(*run)) situation {
	return situation{name: name, steps: afterEdit.steps, findings: "history-free:" + place, script: func(r *run) {
		if r.step(schedule.Edit) {
			edited(r)
		} else {
			fresh(r)
		}
	}}
}

var _ = table(againstFresh, alternatingRoles(), keptAlgorithms())

func alternatingRoles() []situation {
	const username, url = "Secret/<owner>-auth:data.username", "Secret/<owner>-client:data.dsn"
	role := func(name string) func(*run) { return sets(auth, "data.username", name) }
	rotates := func(name string) func(*run) {
		return func(r *run) { r.set(auth, "data.username", name, "data.password", r.random()) }
	}
	dsn := func(text string) func(*run) { return sets(secret("main-client"), "data.dsn", text) }
	first, second := rotates("app_a"), script(rotates("app_a"), rotates("app_b"))
	return []situation{
		edits("the role differs", username+" history-free:"+url, script(second, dsn("user=app_b")), script(first, dsn("user=app_a"))).
			dismissed("rotates-with-a-password", "it is the second of two"),
		edits("a role changes alone", username, script(first, role("app_b")), first),
		edits("a fresh owner has a third role", username, second, rotates("app_c")),
		edits("a stale host stands beside the second role", url, script(second, dsn("host=old user=app_b")), script(first, dsn("host=new user=app_a"))),
	}
}

func keptAlgorithms() []situation {
	keeps := func(name, before, after, usages string) situation {
		edited := script(otherSets(db, "spec.key.algorithm", before), sets(auth, "x509.tls.crt.usages", usages), otherSets(db, "spec.key.algorithm", after))
		return edits(name, "Secret/<owner>-auth:x509.tls.crt.usages", edited, sets(auth, "x509.tls.crt.usages", "ECDSA key, KeyUsage 1, ExtKeyUsage [1]"))
	}
	const rsa = "RSA key, KeyUsage 5, ExtKeyUsage [1]"
	return []situation{
		keeps("a certificate keeps its algorithm", "RSA2048", absent, rsa).dismissed("keeps-an-algorithm", "the spec names none any more"),
		keeps("the spec names another algorithm", "RSA2048", "P256", rsa),
		keeps("the edit clears a field that names no algorithm", "fast", absent, rsa),
		keeps("the usages are stale too", "RSA2048", absent, "RSA key, KeyUsage 5, ExtKeyUsage [2]"),
	}
}
