package secrettest

import (
	"math/rand/v2"
	"testing"

	"github.com/secretkit/secretkit/internal/harness"
	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
)

// FindWithSeed is Find with a given seed. It stops at the first finding of the
// rule until, unless that is empty.
func FindWithSeed(t *testing.T, s Subject, seed uint64, until Rule) ([]Finding, error) {
	return find(t, s, seed, func(c *harness.Check) (harness.Result, error) {
		c.Enough = func(f rule.Finding) bool { return Rule(f.Rule.Name) == until }
		return c.Run()
	})
}

// FindIn is Find with one schedule: the subject's first owners and sources, and then steps.
func FindIn(t *testing.T, s Subject, steps ...schedule.Step) ([]Finding, error) {
	return find(t, s, 1, func(c *harness.Check) (harness.Result, error) {
		return c.Try(c.Inputs.First(rand.New(rand.NewPCG(1, 0))).With(steps...))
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
