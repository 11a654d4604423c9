package rule

import (
	"strings"
	"testing"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// writesWhenIdle gives a field a new value in some rounds of the Idle phase.
func writesWhenIdle(id state.ID, field string, rounds int) func(*run) {
	return func(r *run) {
		r.set(id, field, r.random())
		r.enter(trace.Idle)
		for range rounds {
			r.set(id, field, r.random())
		}
	}
}

var keepsWriting = situation{
	name: "each start writes a new token", steps: do(schedule.Wait), script: writesWhenIdle(auth, "data.token", 2), findings: "quiet:Secret/<owner>-auth:data.token",
}

var _ = table(idleWrites, keepsWriting.despiteProblems(), []situation{
	keepsWriting, keepsWriting.unsettled(),
	{name: "one start writes a new token", script: writesWhenIdle(auth, "data.token", 1), exemption: "one-renewal", hides: keepsWriting.findings},
	{name: "each start writes the status", script: writesWhenIdle(db, "status.leader", 2)},
	{
		name: "each start writes a new hash", script: writesWhenIdle(server, podAnnotation+"hash", 2), findings: "quiet:Deployment/<owner>:" + podAnnotation + "hash",
		verify: func(t *testing.T, found []Finding) {
			if !strings.Contains(found[0].Advice, "map") {
				t.Errorf("the advice does not name map order: %s", found[0].Advice)
			}
		},
	},
})

// whenTouched sets a field of the pod template after someone labels the Secret.
func whenTouched(field string) func(*run) {
	return func(r *run) {
		newSecretValue(r)
		r.set(server, podAnnotation+"version", "1")
		if r.step(schedule.Touch) {
			r.otherSets(auth, theirLabel, trace.TheirValue)
			r.set(server, field, "2")
		}
	}
}

var rollsForALabel = situation{
	name: "a label on the Secret replaces the pods", steps: do(schedule.Touch), script: whenTouched(podAnnotation + "version"),
	findings: "quiet:Deployment/<owner>:" + podAnnotation + "version",
}

var _ = table(needlessRollouts, rollsForALabel.despiteProblems(), []situation{
	rollsForALabel, rollsForALabel.unsettled(),
	rollsForALabel.dismissed("rolls-anyway", "they are replaced without it too").then(func(r *run) { r.set(server, podAnnotation+"version", "2") }),
	{
		name: "the pods get the Secret's labels", steps: do(schedule.Touch), script: whenTouched("spec.template.metadata." + theirLabel),
		exemption: "passes-metadata-on", hides: "quiet:Deployment/<owner>:spec.template.metadata.labels",
	},
})
