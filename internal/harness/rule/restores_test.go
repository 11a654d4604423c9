package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// respondsTo stores a password, and calls respond after a step.
func respondsTo(op schedule.Op, name, findings string, respond func(*run)) situation {
	return situation{name: name, steps: do(op), findings: findings, script: func(r *run) {
		newSecretValue(r)
		if r.step(op) {
			respond(r)
		}
	}}
}

func refusesIt(r *run) { r.notReady("NotOurs") }

var refusedAfterRestore = respondsTo(schedule.Restore, "it refuses its own Secret", "restores:Database/<owner>:status", refusesIt)

var _ = table(restoredOwners, []situation{
	refusedAfterRestore,
	refusedAfterRestore.after(refusesIt).passes("it was not ready before"),
	refusedAfterRestore.unsettled(),
})

// replacesCredential returns the rows for credentialsMayChange, and one with a finding.
func replacesCredential(rule Name, op schedule.Op) []situation {
	replaced := respondsTo(op, "it replaces the password", string(rule)+":Secret/<owner>-auth:data.password", newSecretValue)
	issued := func(r *run) {
		password := r.random()
		r.add(trace.OutsideWrite{})
		r.set(auth, "data.password", password)
		r.set(store, "data.main/password", password)
	}
	return []situation{
		replaced,
		respondsTo(op, "it keeps the password", "", idles),
		respondsTo(op, "it replaces the password", replaced.findings, issued).dismissed("made-again", "a server has issued that"),
		replaced.dismissed("rotates", "so does time").then(func(r *run) {
			if r.step(schedule.Wait) {
				newSecretValue(r)
			}
		}),
	}
}

var _ = table(foundCredentials, replacesCredential(Restores, schedule.Restore), replacesCredential(Restores, schedule.Premake)[:2], []situation{{
	name: "it replaces a password in its own namespace", steps: do(schedule.Restore), exemption: "other-tenant", hides: "restores:Secret/shadow:data.password",
	script: func(r *run) {
		shadow := state.ID{Kind: "Secret", Namespace: "operator", Name: "shadow"}
		r.set(shadow, "data.password", r.random())
		if r.step(schedule.Restore) {
			r.set(shadow, "data.password", r.random())
		}
	},
}})
