package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// fallsBack stores one value after a failed read, and another in the next reconcile.
func fallsBack(r *run, field, meanwhile, right string) {
	if r.faulted {
		r.add(trace.InjectedFailure{Fault: schedule.FailRead, Call: "get"})
		r.set(auth, field, meanwhile)
		r.reconciled()
	}
	r.set(auth, field, right)
	r.reconciled()
}

var defaultAfterFailedRead = situation{
	name: "it stores a default after a failed read", steps: []schedule.Step{failedRead}, findings: "no-fallback:Secret/<owner>-auth:data.url",
	script: func(r *run) { fallsBack(r, "data.url", "db://localhost", "db://primary") },
}

var _ = table(afterFailedRead, defaultAfterFailedRead.faultsDecide(), []situation{
	defaultAfterFailedRead,
	{
		name: "a file in map order lacks a line after a failed read", with: noisy("data.users"), steps: []schedule.Step{failedRead},
		script: func(r *run) { fallsBack(r, "data.users", "ann=reader", "ann=reader\nbob=writer") }, findings: "no-fallback:Secret/<owner>-auth:data.users",
	},
	defaultAfterFailedRead.dismissed("also-without-faults", "so it does without the fault").after(func(r *run) {
		if !r.faulted {
			r.set(auth, "data.url", "db://localhost")
		}
	}),
	{
		name: "it generates a password twice", steps: []schedule.Step{failedRead}, exemption: "reissued", hides: "no-fallback:Secret/<owner>-auth:data.password",
		script: func(r *run) { fallsBack(r, "data.password", r.random(), r.random()) },
	},
})

// whileSourceIsLate calls meanwhile if the source is delayed, and then stores a URL with its password.
func whileSourceIsLate(meanwhile func(*run)) func(*run) {
	return func(r *run) {
		if r.step(schedule.DelaySources) {
			meanwhile(r)
			r.add(trace.Arrival{})
			r.apply(r.plan.Sources[0])
		}
		r.set(auth, "data.url", "db://app:"+r.source()+"@primary")
	}
}

var _ = table(forLateSource, []situation{
	{
		name: "it makes up a password until the source arrives", steps: do(schedule.DelaySources), findings: "no-fallback:Secret/<owner>-auth:data.url",
		script: whileSourceIsLate(func(r *run) { r.set(auth, "data.url", "db://app:"+r.random()+"@primary") }),
	},
	{
		name: "it leaves the password out until the source arrives", steps: do(schedule.DelaySources),
		script: whileSourceIsLate(func(r *run) { r.set(auth, "data.url", "db://app:@primary") }),
	},
	{
		name: "it creates the missing source", steps: do(schedule.DelaySources), exemption: "creates-the-source", notes: "no-fallback:Secret/login:data.password",
		script: whileSourceIsLate(func(r *run) { r.set(login, "data.password", r.random()) }),
	},
})
