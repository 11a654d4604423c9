// Package rule holds what an operator has to keep to, one rule a file. A rule
// reads traces and returns findings; it changes nothing that a run depends on.
package rule

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Rule is one promise.
type Rule struct {
	Name string
	// Harm orders a report: the highest comes first.
	Harm int
	// Cause says which rule names a bug that breaks several in one place: the one
	// with the highest. Zero means that it neither explains another nor is explained.
	Cause int
	// Advice tells the usual cause, and what to do about it.
	Advice string
	// NeedsOnlyFinal spares a run its phases after trace.Ending.
	NeedsOnlyFinal bool
	// Trials are those after which it still holds.
	Trials []schedule.Op
	// Check returns findings, which may be of another rule.
	Check func(*Case) ([]Finding, error)
}

var all []*Rule

// define adds a rule to All. Its Check is set in an init function, since that
// refers to the rule.
func define(r Rule) *Rule {
	all = append(all, &r)
	return &r
}

// All returns the rules, each before those that it could explain.
func All() []*Rule {
	return slices.SortedFunc(slices.Values(all), func(a, b *Rule) int {
		if a.Cause != b.Cause {
			return b.Cause - a.Cause
		}
		return b.Harm - a.Harm
	})
}

// Explains reports whether a finding of r makes one of other, in the same place, a mere symptom.
func (r *Rule) Explains(other *Rule) bool {
	return r == other || other.Cause > 0 && r.Cause > other.Cause
}

// Applies reports whether the rule is to be checked on a schedule.
func (r *Rule) Applies(plan schedule.Schedule) bool {
	trial, ok := plan.Trial()
	return !ok || slices.Contains(r.Trials, trial)
}

// everyTrial is for a rule that nothing excuses.
var everyTrial = []schedule.Op{
	schedule.Notice, schedule.Touch, schedule.AddEntries, schedule.DeleteOutput, schedule.EmptySources,
	schedule.LoseSources, schedule.DeleteNamespace, schedule.AddTwin, schedule.Age,
}

// A Finding is a broken rule, with the run that shows it.
type Finding struct {
	Rule  *Rule
	Place Place
	What  string
	Trace *trace.Trace
	At    trace.At

	Diff  []state.Difference
	Sides [2]string // what the two sides of Diff are
	Quote string    // the text that holds a leaked value
	Panic *trace.Panic
	// Advice stands in for the rule's. A panic has none.
	Advice string
	// Echoes are places that changed only because Place did.
	Echoes []Place
	// Plan is the schedule that shows it, which may be a part of the one checked.
	Plan schedule.Schedule
	// Also is the same field of other objects that have the same bug.
	Also []Place
}

// ID is the same for the same bug on every seed.
func (f Finding) ID() string {
	place := f.Place
	if place == (Place{}) {
		return f.Rule.Name
	}
	if len(f.Also) > 0 {
		objects := []string{place.Object()}
		for _, other := range f.Also {
			objects = append(objects, other.Object())
		}
		slices.Sort(objects)
		place.Kind, place.Name = "{"+strings.Join(objects, ",")+"}", ""
	}
	return f.Rule.Name + ":" + place.String()
}

// Settings are the author's choices, and what the rules need to know of the runs.
type Settings struct {
	Stable, Public, Confidential []string
	// Samples are the owners as their manifests have them, or nil if they are drawn.
	Samples []client.Object
	// FindStable guards generated values that Stable does not list.
	FindStable bool
	// Managed means that a manager decides when to reconcile.
	Managed bool
	// RollOut says whether pods ever become ready.
	RollOut  bool
	RealTime bool
	// Process means that the operator is a program of its own, for which no days can pass.
	Process bool
	Skip    []string
}

// waited returns the words for a wait of the harness. A process only gets restarts.
func (s *Settings) waited(span string) string {
	if s.Process {
		return "two restarts"
	}
	return span
}

// Checks reports whether a rule is switched on.
func (s *Settings) Checks(r *Rule) bool { return !slices.Contains(s.Skip, r.Name) }

// A Context is what the cases of one check share.
type Context struct {
	*Settings
	// Traces returns n different runs of a schedule, up to the end of a phase at least.
	Traces   func(s schedule.Schedule, last trace.Phase, n int) ([]*trace.Trace, error)
	Comparer *state.Comparer
	Effort   state.Effort
	// Wanted reports whether a finding would be news. It spares the runs that confirm one.
	Wanted func(*Rule, Place) bool
	// Noisy reports whether a place is known to differ from run to run.
	Noisy func(Place) bool
	Tally *Tally
	// Plain is a run in which the samples are created and no more, or nil.
	Plain *trace.Trace

	beforeRandom []string // see LearnPaths
}

// A Case is one schedule and its first, full run.
type Case struct {
	*Context
	Plan  schedule.Schedule
	Trace *trace.Trace
}

// Apply calls a check, and gives each finding its run and its schedule.
func (c *Case) Apply(check func(*Case) ([]Finding, error)) ([]Finding, error) {
	found, err := check(c)
	for i := range found {
		if found[i].Trace == nil {
			found[i].Trace = c.Trace
		}
		if found[i].Plan.Owners == nil {
			found[i].Plan = c.Plan
		}
	}
	return found, err
}

// again returns a second full run.
func (c *Case) again() (*trace.Trace, error) {
	traces, err := c.Traces(c.Plan, trace.Deletion, 2)
	if err != nil {
		return nil, err
	}
	return traces[1], nil
}

// A Tally counts how often each rule was evaluated, and what it let pass.
type Tally struct {
	Evaluated map[string]int
	Exempted  map[string]map[string]int
	// StableSeen has the entries of Settings.Stable that matched a key.
	StableSeen map[string]bool
	// Warnings tell of what may be a bug, and fails nothing.
	Warnings map[string]bool
}

// NewTally returns an empty one.
func NewTally() *Tally {
	return &Tally{map[string]int{}, map[string]map[string]int{}, map[string]bool{}, map[string]bool{}}
}

func (t *Tally) evaluate(r *Rule) { t.Evaluated[r.Name]++ }

func (t *Tally) exempt(r *Rule, reason string) {
	if t.Exempted[r.Name] == nil {
		t.Exempted[r.Name] = map[string]int{}
	}
	t.Exempted[r.Name][reason]++
}
