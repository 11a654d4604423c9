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
	// maxRewrites is the most rounds in which one object may change. It leaves room for a
	// controller that sets one field per reconcile.
	maxRewrites = 40
	// maxRounds stops a controller that creates new objects forever.
	maxRounds = 200
	// pollingRounds is how many rounds are spent on a controller that polls: one that
	// always requeues immediately, or that counts its reconciles in its status.
	pollingRounds = 8
	// shortRequeue is the longest RequeueAfter that is waited for twice after each change.
	shortRequeue = time.Minute
	// longestBackoff is the longest delay of a manager's rate limiter.
	longestBackoff = 17 * time.Minute
	// grace is how long a manager is watched after it seems to have settled.
	grace = 5 * time.Second
)

// backoff lists the waits between retries. Their sum is long enough for a sweeper that only
// deletes objects of a minimum age.
var backoff = []time.Duration{time.Second, 61 * time.Second, 11 * time.Minute, 61 * time.Minute, 25 * time.Hour, 193 * time.Hour}

// shortBackoffSteps is how many of those waits an operator gets if it has a reason to fail.
const shortBackoffSteps = 2

// backoff returns the waits that the run can afford. For a binary, each wait is a restart.
func (r *run) backoff() []time.Duration {
	if !r.Can.Has(schedule.MoveClock) {
		return backoff[:shortBackoffSteps]
	}
	return backoff
}

// A pending summarizes the results of each task's last reconcile.
type pending struct {
	retry   *outcome // a reconcile that will be retried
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

// A settling holds the options and the progress of one attempt to let the operator settle.
type settling struct {
	maxReconciles int  // the most reconciles to run; 0 means no limit
	stalled       bool // no workload rolls out
	// keepMissing leaves missing sources missing and taken names taken, and waits only
	// briefly for retries.
	keepMissing bool

	made     []schedule.Reconciled
	mark     trace.Mark
	seen     map[state.Path]bool // the fields that have changed
	rewrites map[state.ID]int
	lastDiff []state.Difference
	awaited  int // the requeues that an invariant has waited for
	// These are reset whenever a field changes for the first time.
	rounds         map[driver.Task]int
	waited, polled int
	watched        bool
}

// settle ends all faults and reconciles until there is nothing left to do. It returns the
// result and the reconciles that ran.
func (r *run) settle(s settling) (trace.SettleResult, []schedule.Reconciled) {
	r.Cluster.CatchUp()
	if !s.keepMissing {
		r.must(r.actors.UndoDisruptions())
	}
	s.mark = r.Record.Mark()
	s.seen = map[state.Path]bool{}
	s.rewrites = map[state.ID]int{}
	s.rounds = map[driver.Task]int{}
	result, ended := r.converge(&s)
	result.Reconciles = len(s.made)
	if !ended || s.stalled || s.keepMissing || r.stopped() {
		return result, s.made
	}
	p := r.pending()
	result.RequeueAfter = p.after
	if p.err != nil {
		result.Err = p.err.Error()
	}
	if result.Verdict != trace.Settled {
		result.SomeDeleted = r.liveOwners() > 0 && r.liveOwners() < len(r.trace.Owners)
		result.HasWorkload = slices.ContainsFunc(r.Cluster.All(), func(s *cluster.Stored) bool { return s.Flat.IsWorkload() })
		result.LacksSource = r.actors.LacksSource()
	}
	r.keptChanging = r.keptChanging || result.Verdict == trace.Changing
	r.Record.Add(result)
	if result.Verdict == trace.Settled && r.checksInvariants() {
		r.Cluster.Inspect(func(reader client.Reader) { r.checkInvariants(reader, true) })
	}
	return result, s.made
}

// drain lets a binary finish the work that it has started, without ending any fault. This
// is needed because its progress in a fixed number of rounds varies between runs.
func (r *run) drain() {
	for round := 0; round < pollingRounds && !r.stopped(); round++ {
		tasks := r.driver.Queued(grace)
		if len(tasks) == 0 {
			return
		}
		r.reconcile(tasks[0], schedule.Step{})
	}
}

// converge runs rounds of reconciles until it has a verdict. ended is false if it stopped
// early.
func (r *run) converge(s *settling) (result trace.SettleResult, ended bool) {
	limit := maxRewrites
	if r.keptChanging || r.plan.Twin { // The failure to settle is already recorded, or does not count.
		limit = pollingRounds
	}
	for round := 0; !r.stopped(); round++ {
		r.must(r.Cluster.Collect())
		for _, task := range r.driver.Tasks() {
			if s.maxReconciles > 0 && len(s.made) == s.maxReconciles {
				return result, false
			}
			s.made = append(s.made, r.reconcile(task, schedule.Step{}).Reconciled)
			s.rounds[task]++
		}
		changed, status := s.review(r.Record)
		p, held := r.pending(), r.held()
		belowPollLimit := func(tasks []driver.Task) bool {
			return slices.ContainsFunc(tasks, func(task driver.Task) bool { return s.rounds[task] < pollingRounds })
		}
		switch {
		case changed && (round >= maxRounds || slices.Max(slices.Collect(maps.Values(s.rewrites))) >= limit):
			return trace.SettleResult{Verdict: trace.Changing, Diff: s.lastDiff}, true
		case changed:
		case belowPollLimit(r.driver.Queued(0)), (status || p.requeue) && belowPollLimit(r.driver.Tasks()):
		case !s.stalled && r.rollOut():
		case p.requeue && belowPollLimit(r.driver.Queued(longestBackoff)):
		case (p.retry != nil || held != nil) && !s.stalled:
			if s.waited == len(r.backoff()) || s.waited == shortBackoffSteps && (s.keepMissing || slices.ContainsFunc(r.taken, schedule.Op.MayFail)) {
				return r.giveUp(p.retry, held), true
			}
			r.advance(backoff[s.waited])
			r.runBackground(schedule.Step{})
			s.waited++
		case p.after > 0 && p.after <= shortRequeue && s.polled < 2:
			r.advance(p.after)
			s.polled++
		case p.after > 0 && p.after <= longestBackoff && s.polled == 0 && len(r.driver.Queued(p.after)) > 0:
			s.polled++
		case r.awaits(s, p.after):
			r.Record.Note(formatDuration(p.after) + " pass")
			r.advance(p.after)
			s.awaited++
		case !s.watched:
			s.watched = true
			before := r.Cluster.Changes()
			if !belowPollLimit(r.driver.Queued(grace)) && r.Cluster.Changes() == before {
				return result, true
			}
		default:
			return result, true
		}
	}
	return result, false
}

// review examines the writes since its last call. It reports whether they changed anything
// other than a status that the operator wrote, and whether the operator wrote a status.
func (s *settling) review(record *trace.Recorder) (changed, status bool) {
	writes := trace.Since[trace.Write](record, s.mark)
	s.mark = record.Mark()
	var diff []state.Difference
	var progress bool
	touched := map[state.ID]bool{}
	for _, w := range writes {
		if cluster.IsBookkeeping(w.Kind) {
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
		// A pod that starts counts as progress, but only while the operator makes progress
		// too.
		progress = progress || !w.ByOperator && s.rewrites[w.ID] < 2
		touched[w.ID] = true
		if w.ByOperator {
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
		s.waited = 0
		s.polled = 0
		s.watched = false
	}
	return len(touched) > 0, status
}

// held returns a deleted owner that still has finalizers. Failing that, it returns a Secret
// whose finalizers block the deletion of a namespace. It ignores the finalizer that the
// harness adds as another controller.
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

func (r *run) giveUp(retry *outcome, held *cluster.Stored) (result trace.SettleResult) {
	if held != nil {
		result = trace.SettleResult{Verdict: trace.Blocking, Owner: held.Flat.ID, Held: held.Flat.ID, Finalizers: held.Object.GetFinalizers()}
	}
	switch {
	case retry == nil:
	case retry.Panic != nil:
		result.Verdict = trace.Panicking
	default:
		result.Verdict = trace.Failing
		result.Owner = r.trace.Owners[retry.Owner]
		result.Refused = retry.refused
	}
	return result
}
