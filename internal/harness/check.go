package harness

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/input"
	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Check is one search for rule violations. If the operator is deterministic, the result
// depends only on these fields.
type Check struct {
	Subject  *execute.Subject
	Inputs   *input.Inputs
	Allowed  schedule.Allowed
	Settings rule.Settings
	// HasManager means that Subject.Driver can return a manager.
	HasManager bool
	Ignore     []string
	Seed       uint64
	// Schedules sets the effort. The number of schedules tried is proportional to it.
	Schedules int
	// Scale reduces the number of schedules for an operator whose runs are expensive.
	Scale bool
	// ShrinkTime limits the time spent on shrinking one finding.
	ShrinkTime time.Duration
	// Enough ends the search if it returns true for a finding. It may be nil.
	Enough func(rule.Finding) bool
	// Process is set if the operator is a separate binary, and is nil otherwise.
	Process *Process
}

// A Result is what a check found.
type Result struct {
	// Findings are shrunk and sorted, most harmful first.
	Findings []rule.Finding
	// Accepted lists the IDs of the findings that Ignore matched. Unmatched lists the
	// entries of Ignore that matched nothing.
	Accepted, Unmatched []string
	// Notes describe anything that may have limited the check.
	Notes           []string
	Rules           []*rule.Rule
	Tally           *rule.Tally
	Schedules, Runs int
	// Faults is the number of possible single faults in the lifecycles, and FaultsTried is
	// the number that were tried.
	Faults, FaultsTried int

	// Dismissed lists the IDs of findings that a replay did not reproduce, and Unconfirmed
	// those that could not be replayed. Both are only set for a binary.
	Dismissed, Unconfirmed []string
	// NotReached lists the phases that did not finish in time.
	NotReached []Unreached
}

type search struct {
	*Check
	rules               []*rule.Rule
	context             *rule.Context
	runs                runs
	findings            findings
	tried               map[string]schedule.Schedule // holding the schedule keeps its key valid
	budget              int                          // Schedules, or less for a costly operator; each phase gets a share
	cost                int                          // the cost of the simplest run
	costly              bool
	chosenLifecycles    []schedule.Schedule // the cached result of lifecycles
	faults, faultsTried int
	busiest             schedule.Calls
	phase               string
	tries               tries
	replays             replays
}

// errEnough ends a search early.
var errEnough = errors.New("enough was found")

// Run tries schedules until the budget is spent. It returns an error if the check could not
// continue or was vacuous. The Result then contains what was found up to that point.
func (c *Check) Run() (Result, error) { return c.run((*search).explore) }

// Try checks only the given schedules, and judges them as Run would.
func (c *Check) Try(plans ...schedule.Schedule) (Result, error) {
	return c.run(func(s *search) error {
		if err := s.calibrate(s.Inputs.First(s.generator(s.Seed).Rand)); err != nil {
			return err
		}
		return s.tryAll(plans, len(plans))
	})
}

func (c *Check) run(explore func(*search) error) (Result, error) {
	s := &search{Check: c, rules: rule.All(), runs: runs{subject: c.Subject}, tried: map[string]schedule.Schedule{}, budget: c.Schedules}
	for _, invariant := range c.Subject.Invariants {
		s.rules = append(s.rules, rule.Invariant(invariant.Name))
	}
	s.rules = slices.DeleteFunc(s.rules, func(r *rule.Rule) bool { return !c.Settings.Checks(r) })
	s.context = &rule.Context{
		Settings: &c.Settings, Traces: s.runs.traces, Comparer: &state.Comparer{}, Effort: state.Thorough, Tally: rule.NewTally(),
		Wanted: s.wanted, Noisy: s.findings.noisy,
	}
	if c.Process != nil {
		s.initOverlap()
	}
	err := explore(s)
	result := Result{Rules: s.rules, Tally: s.context.Tally, Faults: s.faults, FaultsTried: s.faultsTried}
	if c.Process != nil {
		err = s.conclude(err, &result)
	}
	result.Schedules = len(s.tried)
	var kept []found
	kept, result.Accepted, result.Unmatched = s.findings.filter(c.Ignore)
	result.Findings = s.shrinkAndMerge(kept)
	result.Runs = s.runCount()
	result.Notes = slices.Clone(c.Inputs.Notes())
	if unread := s.runs.seen.unread(); len(unread) > 0 && c.Settings.Samples != nil {
		result.Notes = append(result.Notes, fmt.Sprintf("the operator never read %v; if it should, check the name and the namespace", unread))
	}
	result.Notes = append(result.Notes, slices.Sorted(maps.Keys(result.Tally.Warnings))...)
	switch {
	case errors.Is(err, errEnough):
		err = nil
	case err == nil && len(kept) == 0:
		err = s.vacuous()
	}
	return result, err
}

// wanted reports whether a finding of r at p would be new.
func (s *search) wanted(r *rule.Rule, p rule.Place) bool {
	return s.Settings.Checks(r) && !s.findings.explain(r, p) &&
		(s.Process == nil || len(s.replays.dismissed[rule.Finding{Rule: r, Place: p}.ID()]) < maxDismissals)
}

func (s *search) generator(seed uint64) *schedule.Generator {
	return &schedule.Generator{Rand: rand.New(rand.NewPCG(seed, 0)), Inputs: s.Inputs, Allowed: s.Allowed, Busiest: s.busiest}
}

// tryAll tries the first n schedules.
func (s *search) tryAll(plans []schedule.Schedule, n int) error {
	plans = plans[:min(len(plans), n)]
	if s.Process != nil {
		return s.beginAll(plans)
	}
	for _, plan := range plans {
		if err := s.try(plan); err != nil {
			return err
		}
	}
	return nil
}

// try runs a schedule and checks every rule, unless the schedule was already tried.
func (s *search) try(plan schedule.Schedule) error {
	if _, done := s.tried[plan.Key()]; done {
		return nil
	}
	return s.check(s.context, plan)
}

func (s *search) check(context *rule.Context, plan schedule.Schedule) error {
	if s.Process != nil {
		context = s.trackSkips(*context, plan)
	}
	c, err := s.newCase(context, plan, trace.Deletion)
	if err != nil {
		return err
	}
	s.tried[plan.Key()] = plan
	s.busiest = s.busiest.Max(c.Trace.Busiest)
	s.progress()
	for _, r := range s.rules {
		if !r.Applies(plan) {
			continue
		}
		if err := s.apply(c, r.Check); err != nil {
			return err
		}
	}
	return nil
}

// newCase runs a schedule and returns its [rule.Case].
func (s *search) newCase(context *rule.Context, plan schedule.Schedule, last trace.Phase) (*rule.Case, error) {
	if err := s.Inputs.Err(); err != nil {
		return nil, err
	}
	traces, err := context.Traces(plan, last, 1)
	if err != nil {
		return nil, err
	}
	return &rule.Case{Context: context, Plan: plan, Trace: traces[0]}, nil
}

// apply calls check and keeps the findings that are new.
func (s *search) apply(c *rule.Case, check func(*rule.Case) ([]rule.Finding, error)) error {
	all, err := c.Apply(check)
	if err != nil {
		return err
	}
	for _, f := range all {
		if c.Wanted(f.Rule, f.Place) && s.mayBeMapOrder(f) {
			faultFree, err := s.newCase(c.Context, f.Plan.WithoutFaults(), trace.Ending)
			if err == nil {
				err = s.apply(faultFree, rule.MapOrder)
			}
			if err != nil {
				return err
			}
		}
		if !c.Wanted(f.Rule, f.Place) || s.wasDismissed(f) || s.needsPredicates(found{Finding: f, check: check}) {
			continue
		}
		s.findings = append(s.findings, found{Finding: f, check: check})
		if s.Process != nil {
			s.startReplay(s.findings[len(s.findings)-1])
		}
		if s.Enough != nil && s.Enough(f) {
			return errEnough
		}
	}
	return nil
}

// needsPredicates reports whether a finding is an artifact of calling a reconciler
// directly. That happens if the operator's predicates maintain its in-memory state. Such a
// finding disappears both after a restart and under a manager.
func (s *search) needsPredicates(f found) bool {
	if s.Settings.Managed || !s.HasManager || f.Rule != rule.HistoryFree && f.Rule != rule.Repairs && f.Rule != rule.CrashSafe {
		return false
	}
	managed := f.Plan
	managed.Managed = true
	restarted := f.Plan.Then(schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Restart})
	return s.reproduce(f, restarted, state.Quick) == nil && s.reproduce(f, managed, state.Quick) == nil
}

// mayBeMapOrder reports whether it is worth extra runs to see if map iteration order caused
// a finding. Map order also breaks other rules, and is the more useful cause to report.
func (s *search) mayBeMapOrder(f rule.Finding) bool {
	if _, trial := f.Plan.Trial(); trial || len(f.Diff) == 0 || !s.Settings.Checks(rule.Deterministic) || f.Rule == rule.Deterministic || !rule.Deterministic.Explains(f.Rule) {
		return false
	}
	return !s.costly || f.Rule == rule.Converges || f.Rule == rule.Quiet ||
		slices.ContainsFunc(f.Diff, func(d state.Difference) bool { return s.context.Comparer.Varied(d.Path) })
}

func (s *search) vacuous() error {
	seen := s.runs.seen
	hint := ""
	if seen.lastErr != "" {
		hint = "; its last error was: " + seen.lastErr
	}
	switch {
	case s.Settings.Managed && !seen.touchedSecret:
		return errors.New("the check is vacuous: the manager that Subject.Setup was given never read or wrote a Secret" + hint)
	case !seen.touchedSecret:
		return errors.New("the check is vacuous: the reconciler never read or wrote a Secret through Env.Client or Env.Live" + hint)
	case s.Settings.Samples != nil && !seen.wroteSecret && len(seen.unread()) == len(seen.read):
		return errors.New("the check is vacuous: the operator wrote no Secret, and found none of those that it asked for; " +
			"put them into Subject.Manifests, in the sample's namespace" + hint)
	case seen.noticeRuns > 0 && !seen.managerWrote && !s.Settings.Managed:
		return errors.New("the check is vacuous: the manager that Subject.Setup was given never changed anything")
	}
	for _, entry := range s.Settings.Stable {
		if !s.context.Tally.StableSeen[entry] && s.Settings.Checks(rule.Stable) {
			return fmt.Errorf("the check is vacuous: Subject.Stable lists %q, and no such key was ever stored%s", entry, hint)
		}
	}
	return nil
}
