package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// restartsTwice gives a field one value after an edit of the source, and one after each restart.
func restartsTwice(reconciled bool, id state.ID, field string, values ...string) func(*run) {
	return func(r *run) {
		var states []state.State
		for _, value := range values {
			r.set(id, field, value)
			states = append(states, r.state())
		}
		r.add(trace.SourceEdit{Source: login, Reconciled: reconciled, Before: states[0], Restarted: states[1], RestartedAgain: states[2]})
	}
}

const unnoticed = "notices:Secret/login"

var _ = table(editedSources, []situation{
	{
		name: "a new password arrives only with a restart", steps: do(schedule.Notice), findings: unnoticed,
		script: restartsTwice(false, auth, "data.password", oldPassword, newPassword, newPassword),
	},
	{
		name: "its role forbids a watch", steps: do(schedule.Notice), with: lacking("watch"), exemption: "may-not-watch", hides: unnoticed,
		script: restartsTwice(false, auth, "data.password", oldPassword, newPassword, newPassword),
	},
	{
		name: "a new namespace gets its copy only with a restart", steps: do(schedule.AddNamespaces), findings: "notices:Namespace",
		script: func(r *run) {
			before := r.state()
			copiesSource(r)
			r.add(trace.SourceEdit{Source: state.ID{Kind: "Namespace", Name: "bank"}, Before: before, Restarted: r.state(), RestartedAgain: r.state()})
		},
	},
	{name: "a new password arrives at once", steps: do(schedule.Notice), script: restartsTwice(true, auth, "data.password", newPassword, newPassword, newPassword)},
	{
		name: "each start writes its own name", steps: do(schedule.Notice), exemption: "at-each-start", hides: unnoticed,
		script: restartsTwice(false, auth, "annotations.writer", "first", "second", "third"),
	},
	{
		name: "with no reconcile, a status follows only with a restart", steps: do(schedule.Notice), findings: unnoticed,
		script: restartsTwice(false, db, "status.login", "invalid", "valid", "valid"),
	},
	{
		name: "after a reconcile, a status follows only with a restart", steps: do(schedule.Notice), exemption: "status-lags", hides: unnoticed,
		script: restartsTwice(true, db, "status.login", "invalid", "valid", "valid"),
	},
	{
		name: "the source is that of a Certificate which the operator made", steps: do(schedule.Notice), exemption: "ordered-from-another-controller", notes: unnoticed,
		script: func(r *run) {
			r.set(state.ID{Group: "cert-manager.io", Kind: "Certificate", Namespace: login.Namespace, Name: "main"}, "spec.secretName", login.Name)
			restartsTwice(false, auth, "data.password", oldPassword, newPassword, newPassword)(r)
		},
	},
})

var _ = table(lateSources, []situation{
	{
		name: "it uses a late source only after a restart", with: managed, steps: do(schedule.DelaySources), findings: unnoticed,
		script: func(r *run) {
			if r.step(schedule.DelaySources) {
				r.enter(trace.Idle)
			}
			r.set(auth, "data.password", oldPassword)
		},
	},
	{
		name: "each start writes a token, late source or not", with: managed, steps: do(schedule.DelaySources), script: writesWhenIdle(auth, "data.token", 1),
		exemption: "also-when-on-time", hides: unnoticed,
	},
})
