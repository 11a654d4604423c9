package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// panicsIf panics in a function of the operator's.
func panicsIf(function string, when func(*run) bool) func(*run) {
	return func(r *run) {
		if when(r) {
			r.add(trace.Panic{Value: "nil map", Stack: trace.Stack{{Function: "example.com/controller." + function, File: "/src/database.go"}}})
		}
	}
}

func takesEdit(r *run) bool { return r.step(schedule.Edit) }

var _ = table(panics, []situation{
	{name: "it panics", script: panicsIf("resize", func(*run) bool { return true }), findings: "converges:panic/controller.resize"},
	{name: "it panics in a closure", script: panicsIf("resize.func1", func(*run) bool { return true }), findings: "converges:panic/database.go"},
	{
		name: "it panics on a change", steps: []schedule.Step{editTeam}, script: panicsIf("resize", takesEdit),
		exemption: "forbidden-change", notes: "converges:panic/controller.resize",
	},
	{
		name: "a binary exits on a failed read", with: asBinary, steps: []schedule.Step{failedRead}, exemption: "exits-on-a-fault", hides: "converges:panic",
		script: func(r *run) { r.add(trace.Panic{Value: "fault injected by secrettest"}) },
	},
	{
		name: "its code for Secrets panics on a change", steps: []schedule.Step{editTeam}, script: panicsIf("syncSecret", takesEdit),
		findings: "converges:panic/controller.syncSecret",
	},
})

var (
	alwaysFails = situation{
		name: "it keeps failing", findings: "converges:Database/<owner>:error-no-such-issuer",
		script: func(r *run) { r.keepsFailing(`no such issuer "acme"`) },
	}
	keepsFinalizer = situation{
		name: "its finalizer stays", findings: "converges:Database/<owner>:finalizers",
		script: func(r *run) {
			r.enter(trace.Deletion)
			r.add(trace.SettleResult{Verdict: trace.Blocking, Owner: db, HasWorkload: true})
		},
	}
	blocksNamespace = situation{
		name: "its finalizer holds up the namespace", steps: do(schedule.DeleteNamespace), findings: "converges:Database/<owner>:finalizers",
		script: func(r *run) {
			if r.step(schedule.DeleteNamespace) {
				r.keepsFailing("cannot clean up")
				r.Ending.Held = db
			}
		},
	}
	failsAfterEdit = situation{
		name: "it fails after an edit", steps: []schedule.Step{editTeam}, findings: "converges:Database/<owner>:error-unknown-team",
		script: func(r *run) {
			if r.step(schedule.Edit) {
				r.keepsFailing("unknown team")
			}
		},
	}
)

var _ = table(settles, []situation{
	alwaysFails, keepsFinalizer, blocksNamespace, failsAfterEdit,
	{name: "it ends with a terminal error", script: func(r *run) { r.Ending.Err = "no such issuer" }},
	{
		name: "it keeps writing a hash", findings: "converges:Secret/<owner>-auth:data.hash",
		script: func(r *run) {
			r.Ending.Verdict = trace.Changing
			r.Ending.Diff = []state.Difference{{Path: state.Path{ID: auth, Field: "data.hash"}, A: r.random(), B: r.random(), InA: true, InB: true}}
		},
	},
	{
		name: "it repeats a write that the server refuses", findings: "converges:Secret/<owner>-auth:refused",
		script: func(r *run) { r.keepsFailing("main-auth is immutable"); r.Ending.Refused = &trace.Failed{ID: auth} },
	},
	alwaysFails.dismissed("samples-depend", "another sample is deleted").then(func(r *run) { r.Ending.SomeDeleted = true }),
	alwaysFails.dismissed("lost-a-source", "it has lost a source").then(func(r *run) { r.Ending.LacksSource = true }),
	keepsFinalizer.dismissed("waits-for-pods", "no pod ever starts").using(neverRollOut),
	blocksNamespace.dismissed("fails-anyway", "it had the error before").then(func(r *run) { r.keepsFailing("cannot clean up") }),
	failsAfterEdit.dismissed("invalid-edit", "so does a fresh owner").then(func(r *run) {
		if r.team() == newTeam {
			r.keepsFailing("unknown team")
		}
	}),
})
