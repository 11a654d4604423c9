package rule

import (
	"testing"
	"time"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var afterEdit = comparing{HistoryFree, []schedule.Step{editTeam}, takesEdit}

// setOnce returns a row in which a field gets the team only when its object is created.
func setOnce(id state.ID, field, place string) situation {
	s := afterEdit.differs(id, field, newTeam, oldTeam, place)
	s.name = field + " is set only once"
	return s
}

// ifEdited returns a script that acts only in the run with the edit.
func ifEdited(act func(*run)) func(*run) {
	return func(r *run) {
		if r.plan.Has(schedule.Edit) {
			act(r)
		}
	}
}

// copiedOnce returns a row in which the operator calls first, and the source is then edited.
func copiedOnce(name, place string, first func(*run)) situation {
	return situation{
		name: name, steps: []schedule.Step{editSource}, findings: "history-free:" + place,
		script: func(r *run) { first(r); r.step(schedule.EditSources) },
	}
}

func copiesSource(r *run) { r.set(auth, "data.password", r.source()) }

var (
	staleLabel = setOnce(auth, "labels.team", "Secret/<owner>-auth:labels")
	staleCopy  = copiedOnce("a password is copied only once", "Secret/<owner>-auth:data.password", copiesSource)
)

var _ = table(againstFresh, afterEdit.shared(), staleLabel.despiteProblems(), []situation{
	staleLabel, staleCopy,
	{name: "a label follows the spec", steps: afterEdit.steps, script: func(r *run) { newSecretValue(r); r.step(schedule.Edit); r.set(auth, "labels.team", r.team()) }},
	{name: "a label is set only once, with or without a fault", steps: []schedule.Step{editTeam, failedWrite}, script: staleLabel.script, findings: staleLabel.findings},
	{
		name: "a label misses an edit only after a fault", steps: []schedule.Step{editTeam, failedWrite}, findings: "crash-safe:Secret/<owner>-auth:labels",
		script: func(r *run) { r.step(schedule.Edit); r.set(auth, "labels.team", either(r.faulted, oldTeam, newTeam)) },
	},
	copiedOnce("an old password shares a line with something random", "Secret/<owner>-auth:data.url", func(r *run) {
		r.set(auth, "data.url", "db://"+r.source()+"?id="+r.random())
	}),
	{
		name: "a ConfigMap keeps the old password", steps: staleCopy.steps, findings: "history-free:ConfigMap/<owner>:data.config",
		script: func(r *run) { r.set(settings, "data.config", "password="+r.source()); r.step(schedule.EditSources) },
		verify: func(t *testing.T, found []Finding) {
			d, scrub := found[0].Diff[0], found[0].Trace.Values().Scrub
			if a, b := scrub(d.A), scrub(d.B); a != "password=‹login/password, value 2›" || b != "password=‹login/password›" {
				t.Errorf("the sides are masked as %q and %q", a, b)
			}
		},
	},
	{
		name: "it fails in every run, and so never updates a label", steps: afterEdit.steps, findings: staleLabel.findings,
		script: staleLabel.then(func(r *run) { r.keepsFailing("the server is down") }).script,
		verify: func(t *testing.T, found []Finding) {
			if got := found[0].LastError(); got != "the server is down" {
				t.Errorf("the last error is %q", got)
			}
		},
	},

	staleLabel.dismissed("server-refuses", "the server refuses the edit").then(ifEdited(func(r *run) { r.add(trace.EditRefused{}) })),
	staleLabel.dismissed("operator-refuses", "a condition refuses the edit").then(ifEdited(func(r *run) { r.set(db, "status.conditions[Accepted].status", "False") })),
	staleLabel.dismissed("operator-refuses", "a terminal error refuses the edit").then(ifEdited(func(r *run) { r.Ending.Err = "the team is fixed" })),
	staleLabel.dismissed("edit-ends-readiness", "a fresh owner is not ready either").then(func(r *run) {
		if r.team() == newTeam {
			r.notReady("UnknownTeam")
		}
	}),
	{
		name: "the edit switches a feature off", steps: staleLabel.steps, findings: staleLabel.findings,
		script: staleLabel.then(func(r *run) {
			r.set(db, "status.conditions[BackupsEnabled].status", either(r.team() == newTeam, "False", "True"))
		}).script,
	},
	{
		name: "it refuses the first and the last password, and keeps the one between", exemption: "operator-refuses", hides: "history-free:Secret/<owner>-auth",
		steps: []schedule.Step{editSource, {Op: schedule.EditSources, Sources: sourceWith(oldPassword)}},
		script: func(r *run) {
			if r.step(schedule.EditSources) && r.source() == newPassword {
				copiesSource(r)
			}
			if len(r.plan.Steps) != 1 || r.source() == oldPassword {
				r.Ending.Err = "the password is too weak"
			}
		},
	},
	setOnce(db, "status.firstTeam", "Database/<owner>:status.firstTeam").dismissed("records-history", "it is a status"),
	setOnce(server, "spec.selector.matchLabels.team", "Deployment/<owner>:spec.selector.matchLabels").dismissed("immutable-field", "it cannot change"),
	setOnce(server, "spec.template.metadata.labels.team", "Deployment/<owner>:spec.template.metadata.labels history-free:Deployment/<owner>:spec.selector.matchLabels").
		dismissed("immutable-field", "it has to match the selector").then(setOnce(server, "spec.selector.matchLabels.team", "").script),
	afterEdit.differs(server, podAnnotation+"restartedAt", noon, absent, "Deployment/<owner>:"+podAnnotation+"restartedAt").dismissed("restart-time", "it is a time"),
	afterEdit.differs(auth, "x509.tls.crt.names", "db.shop", absent, "Secret/<owner>-auth:x509.tls.crt.names").dismissed("certificate-appears", "one run has no certificate"),
	afterEdit.differs(auth, "x509.tls.crt.names", "db.shop", "old.shop", "Secret/<owner>-auth:x509.tls.crt.names"),
	afterEdit.differs(auth, "annotations.editedAt", absent, noon, "Secret/<owner>-auth:annotations.editedAt").dismissed("keeps-a-value", "it is a time"),
	{
		name: "each edit makes a Secret with a random name", steps: afterEdit.steps, exemption: "several-random-names", hides: "history-free:Secret/<owner>-*",
		script: func(r *run) {
			r.set(secret("main-" + r.random()))
			if r.step(schedule.Edit) {
				r.set(secret("main-" + r.random()))
			}
		},
	},
	{
		name: "the previous password stays beside the new one", steps: staleCopy.steps, exemption: "remembers-the-source", hides: "history-free:Secret/<owner>-auth:data.previous",
		script: func(r *run) {
			if old := r.source(); r.step(schedule.EditSources) {
				r.set(auth, "data.previous", old)
			}
			copiesSource(r)
		},
	},
	{
		name: "the user's password stays when the spec no longer names it", steps: afterEdit.steps, exemption: "keeps-a-password", hides: staleCopy.findings,
		script: func(r *run) { r.set(auth, "data.password", either(r.step(schedule.Edit), r.source(), r.random())) },
	},
	staleCopy.dismissed("written-once", "its key is listed").using(stablePassword),
	staleCopy.dismissed("grace-period", "it follows within weeks").then(func(r *run) {
		if r.step(schedule.Wait) {
			copiesSource(r)
		}
	}),
	staleLabel.dismissed("waits-for-a-timer", "a requeue brings it up to date").then(ifEdited(func(r *run) {
		if r.step(schedule.Wait) {
			r.set(auth, "labels.team", r.team())
		} else {
			r.Ending.RequeueAfter = time.Hour
		}
	})),
})
