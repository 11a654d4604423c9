package harness

import (
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// The most runs that go into shrinking one finding. They are reached long before
// the usual time limit, so a busy machine does not change a report.
const shrinkRuns, costlyShrinkRuns = 2000, 16

// shrinkAndMerge makes one finding of those that differ only in their object,
// and that the very same steps show. Those come from shared code.
func (s *search) shrinkAndMerge(all []found) []rule.Finding {
	var merged []found
	for _, f := range all {
		if f.confirmed { // It is shrunk, and has been shown under its own ID.
			merged = append(merged, f)
			continue
		}
		f.Finding = s.shrink(f)
		i := slices.IndexFunc(merged, func(m found) bool {
			return m.Rule == f.Rule && m.Place.Field == f.Place.Field && f.Panic == nil &&
				s.again(f, m.Plan, state.Hasty) != nil && s.again(m, f.Plan, state.Hasty) != nil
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

// shrink returns the same finding from the smallest schedule that shows it.
func (s *search) shrink(f found) rule.Finding {
	if f.Rule == rule.Notices && s.Settings.RealTime { // Each try would take half a minute.
		return f.Finding
	}
	sure := f.sure()
	tried, limit := sure, s.runs.count+shrinkRuns
	if s.costly || s.Settings.RealTime {
		tried, limit = f, s.runs.count+costlyShrinkRuns
	}
	deadline := time.Now().Add(s.ShrinkTime)
	plan := s.generator(s.Seed).Shrink(f.Plan, func(plan schedule.Schedule) bool {
		// Runs that overlap are counted together, so only the time limits those of a process.
		return (s.runs.count < limit || s.Process != nil) && time.Now().Before(deadline) && s.again(tried, plan, state.Hasty) != nil
	})
	if plan.Key() != f.Plan.Key() {
		if smaller := s.again(sure, plan, s.context.Effort); smaller != nil {
			return *smaller
		}
	}
	return f.Finding
}

// again looks for one finding in another schedule. An error is no reason to lose
// the finding in hand, so it counts as a miss.
func (s *search) again(f found, plan schedule.Schedule, effort state.Effort) *rule.Finding {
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
	c, err := s.open(&context, plan, last)
	if err != nil {
		return nil, err
	}
	all, err := c.Apply(f.check)
	if i := slices.IndexFunc(all, func(o rule.Finding) bool { return o.Rule == f.Rule && o.Place == f.Place }); i >= 0 {
		return &all[i], nil
	}
	return nil, err
}
