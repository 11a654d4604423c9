// Package rule defines the rules that an operator is checked against, one in each file. A
// rule reads traces and returns findings. It changes nothing that a run depends on.
package rule

import (
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Rule is one property that an operator should have.
type Rule struct {
	Name string
	// Harm orders the findings in a report, highest first.
	Harm int
	// Cause decides which rule reports a bug that breaks several rules in one place. The
	// highest wins. Zero means that the rule neither explains another nor is explained by
	// one.
	Cause int
	// Advice describes the usual cause and how to fix it.
	Advice string
	// NeedsOnlyFinal means that the rule does not need the phases after trace.Ending.
	NeedsOnlyFinal bool
	// Trials lists the trials after which the rule still holds. See
	// [schedule.Schedule.Trial].
	Trials []schedule.Op
	// Check returns the findings for a case. They may belong to another rule.
	Check func(*Case) ([]Finding, error)
}

var all []*Rule

// define adds a rule to All. Set the rule's Check in an init function, because Check refers
// to the rule and would cause an initialization cycle.
func define(r Rule) *Rule {
	all = append(all, &r)
	return &r
}

// All returns the rules. Each rule comes before the rules that it can explain.
func All() []*Rule {
	return slices.SortedFunc(slices.Values(all), func(a, b *Rule) int {
		if a.Cause != b.Cause {
			return b.Cause - a.Cause
		}
		return b.Harm - a.Harm
	})
}

// Explains reports whether a finding of other is only a symptom of a finding of r in the
// same place.
func (r *Rule) Explains(other *Rule) bool {
	return r == other || other.Cause > 0 && r.Cause > other.Cause
}

// Applies reports whether the rule should be checked on a schedule.
func (r *Rule) Applies(plan schedule.Schedule) bool {
	trial, ok := plan.Trial()
	return !ok || slices.Contains(r.Trials, trial)
}

// everyTrial is the Trials of a rule that always holds.
var everyTrial = []schedule.Op{
	schedule.Notice, schedule.Touch, schedule.AddEntries, schedule.DeleteOutput, schedule.EmptySources,
	schedule.LoseSources, schedule.DeleteNamespace, schedule.AddTwin, schedule.Age,
}

// A Finding is a violation of a rule, with the run that shows it.
type Finding struct {
	Rule  *Rule
	Place Place
	What  string
	Trace *trace.Trace
	At    trace.At

	Diff  []state.Difference
	Sides [2]string // the labels for the two sides of Diff
	Quote string    // the text that contains a leaked value
	Panic *trace.Panic
	// Advice overrides the rule's advice. A report of a panic shows none.
	Advice string
	// Echoes are places that changed only because Place did.
	Echoes []Place
	// Plan is the schedule that reproduces the finding. It may be a part of the checked
	// schedule.
	Plan schedule.Schedule
	// Also lists the same field in other objects that have the same bug.
	Also []Place
}

// ID returns an identifier that is the same for the same bug with every seed.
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
		place.Kind = "{" + strings.Join(objects, ",") + "}"
		place.Name = ""
	}
	return f.Rule.Name + ":" + place.String()
}

// Settings holds the author's options, and what the rules need to know about the runs.
type Settings struct {
	Stable, Public, Confidential []string
	// Samples are the owners as written in their manifests, or nil if owners are generated.
	Samples []client.Object
	// Managed means that a manager decides when to reconcile.
	Managed bool
	// RollOut says whether pods ever become ready.
	RollOut  bool
	RealTime bool
	// Process means that the operator is a separate binary, whose clock cannot be advanced.
	Process bool
	Skip    []string
}

// waited describes how long the harness waited. For a binary, it restarts instead of
// waiting.
func (s *Settings) waited(span string) string {
	if s.Process {
		return "two restarts"
	}
	return span
}

// Checks reports whether a rule is enabled.
func (s *Settings) Checks(r *Rule) bool { return !slices.Contains(s.Skip, r.Name) }

// A Context holds the state that all cases of one check share.
type Context struct {
	*Settings
	// Traces returns n different runs of a schedule. Each lasts at least to the end of the
	// phase last.
	Traces   func(s schedule.Schedule, last trace.Phase, n int) ([]*trace.Trace, error)
	Comparer *state.Comparer
	Effort   state.Effort
	// Wanted reports whether a finding would be new. Rules call it to avoid the runs that
	// would confirm a known finding.
	Wanted func(*Rule, Place) bool
	// Noisy reports whether a place is known to differ from run to run.
	Noisy func(Place) bool
	Tally *Tally
	// Plain is a run that only creates the samples. It may be nil.
	Plain *trace.Trace

	beforeRandom []string // see LearnPaths
}

// A Case is one schedule and its first, full run.
type Case struct {
	*Context
	Plan  schedule.Schedule
	Trace *trace.Trace
}

// Apply calls check, and sets the Trace and Plan of each finding that lacks them.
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

// secondRun returns a second full run of the schedule.
func (c *Case) secondRun() (*trace.Trace, error) {
	traces, err := c.Traces(c.Plan, trace.Deletion, 2)
	if err != nil {
		return nil, err
	}
	return traces[1], nil
}

// A Tally counts how often each rule was evaluated, and which exemptions applied.
type Tally struct {
	Evaluated map[string]int
	Exempted  map[string]map[string]int
	// StableSeen has the entries of Settings.Stable that matched a key.
	StableSeen map[string]bool
	// Warnings describe possible bugs that do not fail the check.
	Warnings map[string]bool
}

// NewTally returns an empty Tally.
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
