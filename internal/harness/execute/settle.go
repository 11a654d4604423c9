package execute

import (
	"maps"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const (
	// mostRewrites is in how many rounds one object may change. It leaves room for
	// a controller that sets one field a reconcile.
	mostRewrites = 40
	// mostRounds ends a controller that creates new objects for ever.
	mostRounds = 200
	// A controller may ask for an immediate requeue, or count its reconciles in
	// its status, for ever. That is polling, and this many rounds are spent on it.
	pollingRounds = 8
	// A RequeueAfter of up to shortRequeue is waited for twice after each change.
	shortRequeue = time.Minute
	// longestBackoff is the most that a manager's rate limiter delays a request.
	longestBackoff = 17 * time.Minute
	// grace is how long a manager is watched after it seems to have settled.
	grace = 5 * time.Second
)

// backoff is long enough in all for a sweeper that waits out a minimum age.
var backoff = []time.Duration{time.Second, 61 * time.Second, 11 * time.Minute, 61 * time.Minute, 25 * time.Hour, 193 * time.Hour}

// briefly is how many of those waits are spent on an operator that has cause to fail.
const briefly = 2

// backoff returns the waits that the run can afford. Each of a process is a restart.
func (r *run) backoff() []time.Duration {
	if r.Process {
		return backoff[:briefly]
	}
	return backoff
}

// mayFail reports whether the schedule has given the operator such cause.
func (r *run) mayFail() bool {
	return slices.ContainsFunc(r.taken, func(op schedule.Op) bool {
		return op == schedule.AddEntries || op == schedule.DeleteOutput || op == schedule.LoseSources || op == schedule.AddTwin
	})
}

// A pending is what the last reconciles have asked for.
type pending struct {
	retry   *outcome // one that will be retried
	err     error    // terminal or not
	requeue bool
	after   time.Duration // the shortest RequeueAfter
}

func (r *run) pending() (p pending) {
	for _, task := range slices.SortedFunc(maps.Keys(r.results), driver.Task.Compare) {
		out := r.results[task]
		if out.Retries() && p.retry == nil {
			p.retry = &out
		}
		if out.Err != nil && (p.err == nil || p.retry == &out) {
			p.err = out.Err
		}
		p.requeue = p.requeue || out.Requeues()
		if out.Err == nil && out.RequeueAfter > 0 && (p.after == 0 || out.RequeueAfter < p.after) {
			p.after = out.RequeueAfter
		}
	}
	return p
}

// A settling is one attempt to bring the operator to rest.
type settling struct {
	most    int  // stop before another reconcile after this many; 0 means never
	stalled bool // no workload rolls out
	// deprived leaves the sources as they are, and waits for no retry.
	deprived bool

	made     []schedule.Reconciled
	mark     trace.Mark
	seen     map[state.Path]bool // the fields that have changed
	rewrites map[state.ID]int
	lastDiff []state.Difference
	// These start again whenever a field changes for the first time.
	rounds         map[driver.Task]int
	waited, polled int
	watched        bool
}

// settle ends every fault, and reconciles until there is nothing left to do. It
// returns how that went, and the reconciles that it took.
func (r *run) settle(s settling) (trace.Rest, []schedule.Reconciled) {
	r.Cluster.CatchUp()
	if !s.deprived {
		r.must(r.actors.Relent())
	}
	s.mark, s.seen, s.rewrites, s.rounds = r.Record.Mark(), map[state.Path]bool{}, map[state.ID]int{}, map[driver.Task]int{}
	rest, ended := r.converge(&s)
	if rest.Reconciles = len(s.made); !ended || s.stalled || s.deprived || r.stopped() {
		return rest, s.made
	}
	if p := r.pending(); p.err != nil {
		rest.Err = p.err.Error()
	}
	if living := r.living(); living > 0 && living < len(r.trace.Owners) && rest.Verdict != trace.Restless {
		rest.Excused = "one sample is deleted while others live"
	}
	if !r.RollOut && (rest.Verdict == trace.Blocking || rest.Verdict == trace.Failing && rest.Refused == nil) &&
		slices.ContainsFunc(r.Cluster.All(), func(s *cluster.Stored) bool { return s.Flat.IsWorkload() }) {
		rest.Excused = "it may wait for a workload, and none rolls out"
	}
	if rest.Verdict == trace.Failing && r.actors.LacksSource() {
		rest.Excused = "it has lost a source, which hands-off reports"
	}
	r.restless = r.restless || rest.Verdict == trace.Restless
	r.Record.Add(rest)
	if rest.Verdict == trace.Settled && r.checksInvariants() {
		r.Cluster.Inspect(func(reader client.Reader) { r.checkInvariants(reader, true) })
	}
	return rest, s.made
}

// drain lets a process finish what it has begun, and ends no fault. How far it
// gets in a given number of rounds differs from run to run.
func (r *run) drain() {
	for round := 0; round < pollingRounds && !r.stopped(); round++ {
		tasks := r.driver.Queued(grace)
		if len(tasks) == 0 {
			return
		}
		r.reconcile(tasks[0], schedule.Step{})
	}
}

// converge reports false if it stopped early.
func (r *run) converge(s *settling) (rest trace.Rest, ended bool) {
	limit := mostRewrites
	if r.restless || r.plan.Twin { // It has been shown once, or does not count.
		limit = pollingRounds
	}
	for round := 0; !r.stopped(); round++ {
		r.must(r.Cluster.Collect())
		for _, task := range r.driver.Tasks() {
			if s.most > 0 && len(s.made) == s.most {
				return rest, false
			}
			s.made = append(s.made, r.reconcile(task, schedule.Step{}).Reconciled)
			s.rounds[task]++
		}
		changed, status := s.review(r.Record)
		p, held := r.pending(), r.held()
		eager := func(tasks []driver.Task) bool {
			return slices.ContainsFunc(tasks, func(task driver.Task) bool { return s.rounds[task] < pollingRounds })
		}
		switch {
		case changed && (round >= mostRounds || slices.Max(slices.Collect(maps.Values(s.rewrites))) >= limit):
			return trace.Rest{Verdict: trace.Restless, Diff: s.lastDiff}, true
		case changed:
		case eager(r.driver.Queued(0)), (status || p.requeue) && eager(r.driver.Tasks()):
		case !s.stalled && r.rollOut():
		case p.requeue && eager(r.driver.Queued(longestBackoff)):
		case (p.retry != nil || held != nil) && !s.stalled:
			if s.waited == len(r.backoff()) || s.waited == briefly && (s.deprived || r.mayFail()) {
				return r.giveUp(p.retry, held), true
			}
			r.pass(backoff[s.waited])
			r.sweep(schedule.Step{})
			s.waited++
		case p.after > 0 && p.after <= shortRequeue && s.polled < 2:
			r.pass(p.after)
			s.polled++
		case p.after > 0 && p.after <= longestBackoff && s.polled == 0 && len(r.driver.Queued(p.after)) > 0:
			s.polled++
		case !s.watched:
			s.watched = true
			before := r.Cluster.Changes()
			if !eager(r.driver.Queued(grace)) && r.Cluster.Changes() == before {
				return rest, true
			}
		default:
			return rest, true
		}
	}
	return rest, false
}

// review looks at what has been written since it was last called, and reports
// whether that was more than a status, and whether it was a status.
func (s *settling) review(record *trace.Recorder) (changed, status bool) {
	writes := trace.Since[trace.Write](record, s.mark)
	s.mark = record.Mark()
	var diff []state.Difference
	var progress bool
	touched := map[state.ID]bool{}
	for _, w := range writes {
		if cluster.IsRecord(w.Kind) {
			continue
		}
		for _, d := range append(slices.Clip(w.Diff), state.Difference{Path: state.Path{ID: w.ID}}) {
			progress = progress || !s.seen[d.Path] && !w.StatusOnly()
			s.seen[d.Path] = true
		}
		if w.StatusOnly() && w.ByOperator {
			status = true
			continue
		}
		// A pod that starts is progress, but only as long as the operator makes some.
		progress = progress || !w.ByOperator && s.rewrites[w.ID] < 2
		if touched[w.ID] = true; w.ByOperator {
			diff = append(diff, w.Diff...)
			if w.Gone {
				diff = append(diff, state.Difference{Path: state.Path{ID: w.ID, Field: state.Exists}, A: "true", InA: true})
			}
		}
	}
	for id := range touched {
		s.rewrites[id]++
	}
	if len(diff) > 0 {
		s.lastDiff = diff
	}
	if progress {
		clear(s.rounds)
		s.waited, s.polled, s.watched = 0, 0, false
	}
	return len(touched) > 0, status
}

// held returns an owner that waits for its finalizers, or else any object that
// keeps a deleted namespace from going. Another actor's finalizer does not count.
func (r *run) held() *cluster.Stored {
	waits := func(stored *cluster.Stored) bool {
		return stored != nil && stored.Object.GetDeletionTimestamp() != nil &&
			slices.ContainsFunc(stored.Object.GetFinalizers(), func(name string) bool { return name != trace.TheirKey })
	}
	for _, id := range r.trace.Owners {
		if stored := r.Cluster.Get(id); waits(stored) {
			return stored
		}
	}
	if slices.Contains(r.taken, schedule.DeleteNamespace) {
		for _, stored := range r.Cluster.All() {
			if stored.Flat.Kind == "Secret" && stored.Written > 0 && waits(stored) {
				return stored
			}
		}
	}
	return nil
}

func (r *run) giveUp(retry *outcome, held *cluster.Stored) (rest trace.Rest) {
	if held != nil {
		rest = trace.Rest{Verdict: trace.Blocking, Owner: held.Flat.ID, Held: held.Flat.ID, Finalizers: held.Object.GetFinalizers()}
	}
	switch {
	case retry == nil:
	case retry.Panic != nil:
		rest.Verdict = trace.Panicking
	default:
		rest.Verdict, rest.Owner, rest.Refused = trace.Failing, r.trace.Owners[retry.Owner], retry.refused
	}
	return rest
}
