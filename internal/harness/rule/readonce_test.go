package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var raceSource = schedule.Step{Fault: schedule.Fault{Kind: schedule.RaceSource, N: 1}, Sources: editSource.Sources}

// readsTwice passes the results of two reads of the source to use.
func readsTwice(use func(r *run, first, second string)) func(*run) {
	return func(r *run) {
		r.step(schedule.EditSources)
		first := r.source()
		if r.faulted {
			r.apply(raceSource.Sources[0])
			r.add(trace.TornRead{Source: raceSource.Sources[0]})
		}
		if r.plan.Has(schedule.Reconcile) {
			use(r, first, r.source())
		}
	}
}

var _ = table(tornReads, []situation{
	{
		name: "it hashes one version and stores another", steps: []schedule.Step{raceSource}, findings: "read-once:Secret/login",
		script: readsTwice(func(r *run, first, second string) {
			r.set(auth, "annotations.hash", saltedHash(first), "data.password", second)
		}),
	},
	{
		name: "it uses only the second version", steps: []schedule.Step{raceSource}, exemption: "confirms-a-read", hides: "read-once:Secret/login",
		script: readsTwice(func(r *run, _, second string) {
			r.set(auth, "annotations.hash", saltedHash(second), "data.password", second)
		}),
	},
})
