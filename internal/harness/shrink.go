package harness

import (
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// These limit the runs spent on shrinking one finding. They are reached long before the
// usual time limit, so a busy machine does not change a report.
const shrinkRuns, costlyShrinkRuns = 2000, 16

// shrinkAndMerge shrinks the findings. It merges those that differ only in their object and
// that the same steps reproduce, because they come from shared code.
func (s *search) shrinkAndMerge(all []found) []rule.Finding {
	var merged []found
	for _, f := range all {
		if f.confirmed { // It is already shrunk, and was reported under its own ID.
			merged = append(merged, f)
			continue
		}
		f.Finding = s.shrink(f)
		i := slices.IndexFunc(merged, func(m found) bool {
			return m.Rule == f.Rule && m.Place.Field == f.Place.Field && f.Panic == nil &&
				s.reproduce(f, m.Plan, state.Quick) != nil && s.reproduce(m, f.Plan, state.Quick) != nil
		})
		if i < 0 {
			merged = append(merged, f)
		} else {
			merged[i].Also = append(merged[i].Also, f.Place)
		}
	}
	findings := make([]rule.Finding, len(merged))
	for i, f := range merged {
		findings[i] = f.Finding
	}
	return findings
}

// shrink returns the same finding from the smallest schedule that reproduces it.
func (s *search) shrink(f found) rule.Finding {
	if f.Rule == rule.Notices && s.Settings.RealTime { // Each try would take half a minute.
		return f.Finding
	}
	strongest := f.withStrongestCheck()
	tried, limit := strongest, s.runs.count+shrinkRuns
	if s.costly || s.Settings.RealTime {
		tried = f
		limit = s.runs.count + costlyShrinkRuns
	}
	deadline := time.Now().Add(s.ShrinkTime)
	plan := s.generator(s.Seed).Shrink(f.Plan, func(plan schedule.Schedule) bool {
		// Overlapping runs share one counter, so only the deadline applies to a binary.
		return (s.runs.count < limit || s.Process != nil) && time.Now().Before(deadline) && s.reproduce(tried, plan, state.Quick) != nil
	})
	if plan.Key() != f.Plan.Key() {
		if smaller := s.reproduce(strongest, plan, s.context.Effort); smaller != nil {
			return *smaller
		}
	}
	return f.Finding
}

// reproduce looks for f in another schedule, and returns nil if it is not there. An error
// also returns nil, so that the caller keeps the finding that it has.
func (s *search) reproduce(f found, plan schedule.Schedule, effort state.Effort) *rule.Finding {
	context := *s.context
	context.Effort = effort
	shown, _ := s.lookFor(context, f, plan)
	return shown
}

func (s *search) lookFor(context rule.Context, f found, plan schedule.Schedule) (*rule.Finding, error) {
	context.Tally = rule.NewTally()
	context.Wanted = func(r *rule.Rule, p rule.Place) bool { return r.Explains(f.Rule) && p == f.Place }
	context.Noisy = func(p rule.Place) bool { return p != f.Place && s.findings.noisy(p) }
	last := trace.Deletion
	if f.Rule.NeedsOnlyFinal {
		last = trace.Ending
	}
	c, err := s.newCase(&context, plan, last)
	if err != nil {
		return nil, err
	}
	all, err := c.Apply(f.check)
	if i := slices.IndexFunc(all, func(o rule.Finding) bool { return o.Rule == f.Rule && o.Place == f.Place }); i >= 0 {
		return &all[i], nil
	}
	return nil, err
}
