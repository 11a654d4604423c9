package rule

import (
	"crypto/sha256"
	"fmt"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var hashes = secret("main-users")

func saltedHash(password string) string {
	const salt = "k3Jx9QwE"
	return fmt.Sprintf("%s:%x", salt, sha256.Sum256([]byte(salt+password)))
}

func storeHash(r *run) { r.set(hashes, "data.app", saltedHash(r.objects[auth]["data.password"])) }

// hashedOnce replaces the password after a step, and leaves its hash as it is.
func hashedOnce(step schedule.Step) situation {
	return situation{
		name: "a hash stays when its password changes", steps: []schedule.Step{step}, findings: "consistent:Secret/<owner>-users:data.app",
		script: func(r *run) {
			newSecretValue(r)
			if r.team() == oldTeam {
				storeHash(r)
			}
			if r.step(step.Op) {
				newSecretValue(r)
			}
		},
	}
}

var staleHash = hashedOnce(schedule.Step{Op: schedule.DeleteOutput})

// replacesCA keeps a leaf when its CA is replaced. bundle returns what clients then trust.
func replacesCA(bundle func(old, next string) string) func(*run) {
	return func(r *run) {
		r.set(secret("main-ca"), "data.ca.crt", oldCA.certPEM)
		r.set(auth, "data.tls.crt", oldLeaf.certPEM)
		r.set(secret("main-ca"), "data.ca.crt", newCA.certPEM)
		r.set(settings, "data.bundle", bundle(oldCA.certPEM, newCA.certPEM))
	}
}

var _ = table(derivedValues, staleHash.despiteProblems(), []situation{
	staleHash,
	{name: "the hash follows its password", steps: staleHash.steps, script: staleHash.then(storeHash).script},
	{
		name: "a certificate has another's key", findings: "consistent:Secret/<owner>-auth:data.tls.crt",
		script: func(r *run) {
			r.set(auth, "data.tls.crt", newLeaf.certPEM, "data.tls.key", oldLeaf.keyPEM)
		},
	},
	{name: "a leaf outlives its CA", script: replacesCA(func(_, next string) string { return next }), findings: "consistent:Secret/<owner>-auth:data.tls.crt"},
	{
		name: "a bundle has both CAs", script: replacesCA(func(old, next string) string { return old + next }),
		exemption: "beside-the-new", hides: "consistent:Secret/<owner>-auth:data.tls.crt",
	},
	staleHash.dismissed("beside-the-new", "another key has the new one").then(func(r *run) { r.set(hashes, "data.next", saltedHash(r.objects[auth]["data.password"])) }),
	staleHash.contested(),
	{name: "the port is not the URI's", script: sets(auth, "data.PGPORT", "5432", "data.uri", "db://pool:6432/shop"), findings: "consistent:Secret/<owner>-auth:data.PGPORT"},
	{name: "the URI is for another host", script: sets(auth, "data.host", "main", "data.port", "5432", "data.uri", "db://pool:6432/shop")},
	{name: "the port is that of one URI", script: sets(auth, "data.port", "5432", "data.uri", "db://db:5432/shop", "data.console", "https://db:8443")},
	{name: "the password is not the URI's", script: sets(auth, "data.password", "x7Kq9Zp2", "data.uri", "db://app:b3Lm8Rt5@db"), findings: "consistent:Secret/<owner>-auth:data.password"},
	{
		name: "a hash in an unknown scheme stays when the only password changes", steps: []schedule.Step{editSource}, findings: staleHash.findings,
		script: func(r *run) { r.set(hashes, "data.app", "$argon2id$v=19$"+r.random()); r.step(schedule.EditSources) },
	},
	staleHash.dismissed("reports-a-problem", "the deletion leads to an error").then(func(r *run) {
		if r.plan.Has(schedule.DeleteOutput) && !r.plan.Has(schedule.Restart) {
			r.keepsFailing("the password is lost")
		}
	}),
	{
		name: "a copy keeps a password that was deleted", steps: do(schedule.DeleteOutput), findings: "consistent:Secret/<owner>-client:data.url",
		script: func(r *run) {
			newSecretValue(r)
			r.set(secret("main-client"), "data.url", "db://"+r.objects[auth]["data.password"])
			r.step(schedule.DeleteOutput)
			newSecretValue(r)
			r.add(trace.Loss{ID: auth, Back: true})
		},
	},
	staleHash.dismissed("not-maintained", "its Secret is immutable").then(func(r *run) { r.set(hashes, "immutable", "true") }),
	staleHash.dismissed("not-maintained", "its key is listed").using(func(c *Case) { c.Stable = []string{"app"} }),
	staleHash.dismissed("reports-a-problem", "the deletion makes a condition false").then(func(r *run) {
		if r.plan.Has(schedule.DeleteOutput) {
			r.notReady("PasswordLost")
		}
	}),
	staleHash.dismissed("rotates-in-stages", "only for a day").then(func(r *run) {
		if r.step(schedule.Wait) {
			storeHash(r)
		}
	}),
	hashedOnce(editTeam).dismissed("obsolete", "the edited owner has no use for it"),
})
