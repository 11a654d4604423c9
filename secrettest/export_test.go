package secrettest

import (
	"math/rand/v2"
	"testing"

	"github.com/secretkit/secretkit/internal/harness"
	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
)

// Search is Find with a given seed. It stops at the first finding of the rule until, unless
// that is empty. It also returns the shrunk schedule of each finding, by its ID.
func Search(t *testing.T, s Subject, seed uint64, until Rule) ([]Finding, map[string]schedule.Schedule, error) {
	plans := map[string]schedule.Schedule{}
	found, err := find(t, s, seed, func(c *harness.Check) (harness.Result, error) {
		c.Enough = isOf(until)
		result, err := c.Run()
		for _, f := range result.Findings {
			plans[f.ID()] = f.Plan
		}
		return result, err
	})
	return found, plans, err
}

func isOf(r Rule) func(rule.Finding) bool {
	return func(f rule.Finding) bool { return Rule(f.Rule) == r }
}

// Replay is Search with only the schedule that build returns, which it does not shrink.
// build gets the subject's first owners and sources.
func Replay(t *testing.T, s Subject, until Rule, build func(first schedule.Schedule) schedule.Schedule) ([]Finding, error) {
	return find(t, s, 1, func(c *harness.Check) (harness.Result, error) {
		c.Enough = isOf(until)
		c.ShrinkTime = 0
		plan := build(firstOf(c))
		if _, trial := plan.Trial(); trial { // Few rules apply to it, so the check would be vacuous.
			return c.Try(plan, firstOf(c))
		}
		return c.Try(plan)
	})
}

func firstOf(c *harness.Check) schedule.Schedule { return c.Inputs.First(rand.New(rand.NewPCG(1, 0))) }

// FindIn is Find with one schedule: the subject's first owners and sources, and then steps.
func FindIn(t *testing.T, s Subject, steps ...schedule.Step) ([]Finding, error) {
	return find(t, s, 1, func(c *harness.Check) (harness.Result, error) {
		return c.Try(firstOf(c).With(steps...))
	})
}

// An Effort is what a check has tried.
type Effort struct{ Schedules, Faults, FaultsTried int }

// EffortOf returns what a check tries, with a budget of n.
func EffortOf(t *testing.T, s Subject, n int) (effort Effort, err error) {
	_, err = find(t, s, 1, func(c *harness.Check) (harness.Result, error) {
		c.Schedules = n
		result, err := c.Run()
		effort = Effort{result.Schedules, result.Faults, result.FaultsTried}
		return result, err
	})
	return effort, err
}

// ReplayCommand is replayCommand.
var ReplayCommand = replayCommand

// ReplayToken is Find with -secrettest.replay, on a seed that no search uses.
func ReplayToken(t *testing.T, s Subject, token string) ([]Finding, error) {
	return find(t, s, 4711, func(c *harness.Check) (harness.Result, error) { return c.Replay(token) })
}
