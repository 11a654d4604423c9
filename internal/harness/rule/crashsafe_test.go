package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var afterFault = comparing{CrashSafe, []schedule.Step{failedWrite}, func(r *run) bool { return r.faulted }}

var labelLostToFault = afterFault.differs(auth, "labels.team", oldTeam, absent, "Secret/<owner>-auth:labels")

var restartLostToFault = situation{
	name: "a fault skips the restart for new settings", steps: []schedule.Step{editTeam, failedWrite},
	findings: "crash-safe:Deployment/<owner>:" + podAnnotation + "restartedAt",
	script: func(r *run) {
		r.set(settings, "data.team", r.team())
		r.set(server, podAnnotation+"restartedAt", noon)
		r.step(schedule.Edit)
		r.set(settings, "data.team", r.team())
		r.set(server, podAnnotation+"restartedAt", either(r.faulted, noon, evening))
	},
}

var secretsNotReady = afterFault.differs(db, "status.conditions[SecretsReady].status", "True", "False", "Database/<owner>:status.conditions[SecretsReady]").
	then(func(r *run) { r.set(server) })

var _ = table(againstFaultFree, afterFault.shared(), labelLostToFault.faultsDecide(), []situation{
	labelLostToFault,
	restartLostToFault,
	restartLostToFault.unsettled(),
	restartLostToFault.dismissed("not-settled", "it panics without the fault").then(func(r *run) {
		if !r.faulted {
			r.Ending.Verdict = trace.Panicking
		}
	}),
	{name: "only a random password differs", steps: afterFault.steps, script: newSecretValue},
	{
		name: "after a fault the server has another password", steps: afterFault.steps, findings: "crash-safe:Secret/<owner>-auth:data.password crash-safe:outside/db:password",
		script: func(r *run) {
			newSecretValue(r)
			r.set(store, "data.db/password", either(r.faulted, r.random(), r.objects[auth]["data.password"]))
		},
	},
	afterFault.differs(db, "status.secretName", auth.Name, absent, "Database/<owner>:status.secretName"),
	afterFault.differs(db, "status.lastError", absent, "timeout", "Database/<owner>:status.lastError").dismissed("records-failures", "it tells of the fault"),
	secretsNotReady,
	secretsNotReady.dismissed("never-ready", "the pods never become ready").using(neverRollOut),
	{
		name: "a Job runs twice", steps: afterFault.steps, exemption: "runs-again", hides: "crash-safe:Job/<owner>-*",
		script: func(r *run) {
			r.set(object("Job", "main-"+r.random()))
			if r.faulted {
				r.set(object("Job", "main-"+r.random()))
			}
		},
	},
	labelLostToFault.dismissed("missed-without-faults", "a restart has the same effect").then(func(r *run) {
		if r.step(schedule.Restart) {
			r.set(auth, "labels.team", absent)
		}
	}),
})
