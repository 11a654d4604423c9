package harness

import (
	"math/rand/v2"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// wanted reports whether a finding of r at p would be new.
func (s *search) wanted(r rule.Name, p rule.Place) bool {
	return s.Settings.Checks(r) && !s.findings.explain(r, p) &&
		(s.Confirm == nil || len(s.replays.dismissed[rule.Finding{Rule: r, Place: p}.ID()]) < maxDismissals)
}

func (s *search) generator(seed uint64) *schedule.Generator {
	return &schedule.Generator{Rand: rand.New(rand.NewPCG(seed, 0)), Inputs: s.Inputs, Allowed: s.Subject.Allowed, Busiest: s.busiest}
}

func (s *search) tryOnly(plans ...schedule.Schedule) error {
	if err := s.calibrate(s.Inputs.First(s.generator(s.Seed).Rand)); err != nil {
		return err
	}
	return s.tryAll(plans, len(plans))
}

// tryAll tries the first n schedules.
func (s *search) tryAll(plans []schedule.Schedule, n int) error {
	plans = plans[:min(len(plans), n)]
	if s.Confirm != nil {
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
	if s.Confirm != nil {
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
		checks := r.Checks
		if r.Name == rule.Deterministic && s.replayed == r.Name {
			checks = []*rule.Check{rule.MapOrder}
		}
		for _, check := range checks {
			if err := s.apply(c, r.Name, check); err != nil {
				return err
			}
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

// apply applies one check, and keeps the findings that are new.
func (s *search) apply(c *rule.Case, r rule.Name, check *rule.Check) error {
	all, err := c.Judge(r, check)
	if err != nil {
		return err
	}
	for _, candidate := range all {
		f := found{Finding: candidate}
		if s.findings.index(candidate) >= 0 {
			continue
		}
		if c.Wanted(f.Rule, f.Place) && s.mayBeMapOrder(f) {
			faultFree, err := s.newCase(c.Context, f.Plan.WithoutFaults(), trace.Ending)
			if err == nil {
				err = s.apply(faultFree, rule.Deterministic, rule.MapOrder)
			}
			if err != nil {
				return err
			}
		}
		if !c.Wanted(f.Rule, f.Place) || s.wasDismissed(f) {
			continue
		}
		if s.needsPredicates(f) {
			use := rule.Use{Rule: f.Rule, Exemption: "needs-predicates", Reason: "It shows neither after a restart nor under the manager."}
			c.Tally.Exempted[use] = append(c.Tally.Exempted[use], f.Place)
			continue
		}
		s.findings = append(s.findings, f)
		if s.Confirm != nil && s.needsReplay(f) {
			s.startReplay(f)
		}
		if s.Enough != nil && s.fails(f) && s.Enough(candidate) {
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
func (s *search) mayBeMapOrder(f found) bool {
	_, trial := f.Plan.Trial()
	isSymptom := f.Rule != rule.Deterministic && rule.Deterministic.Explains(f.Rule) && len(f.Diff) > 0
	if trial || !isSymptom || !s.fails(f) || !s.Settings.Checks(rule.Deterministic) {
		return false
	}
	return !s.costly || f.Rule == rule.Converges || f.Rule == rule.Quiet ||
		slices.ContainsFunc(f.Diff, func(d state.Difference) bool { return s.context.Comparer.Varied(d.Path) })
}
