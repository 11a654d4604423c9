package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// loses deletes the operator's Secret, calls respond if there is one, and records the loss.
func loses(loss trace.Loss, respond func(*run)) func(*run) {
	loss.ID = auth
	return func(r *run) {
		newSecretValue(r)
		if !r.step(schedule.DeleteOutput) {
			return
		}
		if respond != nil {
			respond(r)
		}
		r.add(loss)
	}
}

const unrepaired = "repairs:Secret/<owner>-auth"

var (
	staysMissing = situation{name: "a deleted Secret stays missing", steps: do(schedule.DeleteOutput), script: loses(trace.Loss{}, nil), findings: unrepaired}
	backAtResync = situation{
		name: "a deleted Secret comes back at the resync", with: managed, steps: staysMissing.steps, findings: unrepaired,
		script: loses(trace.Loss{Controlled: true, Back: true, Resynced: true}, newSecretValue),
	}
)

func reportsLoss(name string, respond func(*run)) situation {
	return situation{name: name, steps: staysMissing.steps, script: loses(trace.Loss{}, respond), exemption: "reports-the-loss", hides: unrepaired}
}

var _ = table(deletedSecrets, staysMissing.despiteProblems(), []situation{
	staysMissing, backAtResync,
	{name: "a deleted Secret comes back at once", with: managed, steps: staysMissing.steps, script: loses(trace.Loss{Controlled: true, Back: true}, newSecretValue)},
	reportsLoss("a condition tells of the loss", func(r *run) { r.notReady("PasswordLost") }),
	reportsLoss("an event tells of the loss", func(r *run) { r.warn("PasswordLost") }),
	reportsLoss("an error tells of the loss", func(r *run) { r.keepsFailing("the password is lost") }),
	backAtResync.dismissed("no-watch-expected", "polling is enough").using(func(c *Case) { managed(c); c.Skip = []string{string(Notices)} }),
	{
		name: "a Secret with no controller comes back at the resync", with: managed, steps: staysMissing.steps,
		script: loses(trace.Loss{Back: true, Resynced: true}, newSecretValue), exemption: "no-watch-expected", hides: unrepaired,
	},
	{name: "it polls for the deleted Secret", steps: staysMissing.steps, script: loses(trace.Loss{Awaited: true}, nil), exemption: "waits-in-silence", notes: unrepaired},
})

var _ = table(deletedSecrets, []situation{{
	name: "it comes back at the resync, since its role forbids a watch", steps: do(schedule.DeleteOutput), exemption: "may-not-watch", hides: unrepaired,
	with: func(c *Case) { managed(c); lacking("watch")(c) }, script: loses(trace.Loss{Back: true, Controlled: true, Resynced: true}, nil),
}})

// refills lets someone remove a password and a host, and then calls respond.
func refills(name string, respond func(*run)) situation {
	return situation{name: name, steps: do(schedule.EmptyOutput), findings: unrepaired + ":data.password", script: func(r *run) {
		r.set(auth, "data.password", r.random(), "data.host", "db")
		if r.step(schedule.EmptyOutput) {
			r.otherSets(auth, "data.password", absent, "data.host", absent)
			respond(r)
		}
	}}
}

var onlyTheHost = refills("only the host comes back", stores("host", "db"))

var _ = table(emptiedSecrets, []situation{
	onlyTheHost,
	onlyTheHost.then(newSecretValue).passes("then the password too"),
	refills("only the host comes back", script(stores("host", "db"), refusesIt)).dismissed("reports-or-awaits-it", "it says so"),
	onlyTheHost.dismissed("rotates-in-stages", "only for a day").then(func(r *run) {
		if r.step(schedule.Wait) {
			newSecretValue(r)
		}
	}),
	{name: "nothing comes back", steps: onlyTheHost.steps, script: refills("", idles).script, exemption: "never-looks-inside", notes: onlyTheHost.findings + " " + unrepaired + ":data.host"},
})
