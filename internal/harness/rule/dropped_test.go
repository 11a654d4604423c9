package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// failsToCreate ends the reconcile whose create fails with outcome. The next one creates the Secret.
func failsToCreate(outcome trace.Reconciled) func(*run) {
	return func(r *run) {
		if r.faulted {
			outcome.Owner = db
			r.add(trace.InjectedFailure{Fault: schedule.FailWrite, Call: "create", ID: auth}, outcome)
		}
		newSecretValue(r)
		r.reconciled()
	}
}

var errorDropped = situation{
	name: "it drops the error of a create", steps: []schedule.Step{failedWrite}, script: failsToCreate(trace.Reconciled{Succeeded: true}),
	findings: "crash-safe:Secret/<owner>-auth",
}

var _ = table(droppedErrors, errorDropped.faultsDecide(), []situation{
	errorDropped,
	errorDropped.unsettled(),
	errorDropped.dismissed("event-follows", "it has written something else").after(func(r *run) { r.set(settings) }),
	{name: "it returns the error of a create", steps: errorDropped.steps, script: failsToCreate(trace.Reconciled{Err: "timeout", Again: true})},
})
