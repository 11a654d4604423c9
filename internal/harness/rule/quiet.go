package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var keepsChanging = Exemption{
	Name: unsettled.Name, Reason: unsettled.Reason,
	Run: func(c *Case) bool { return c.Trace.Ending.Verdict != trace.Settled && !c.failsAnyway(c.Trace) },
}

// idleWrites finds changes to Secrets, pod templates or the outside store after the operator has settled.
var idleWrites = &Check{
	When: func(c *Case) bool { return c.Plan.NeedsIdlePhase(c.Can) }, Find: findIdleWrites,
	Advice:     "The time, or something kept in memory, reaches the output. Derive what is written from the owner and from what is stored, and from nothing else.",
	Exemptions: []Exemption{keepsChanging, {Name: "one-renewal", Reason: "A field changes only once. A renewal may just have come due."}},
}

func findIdleWrites(c *Case) (found []Finding) {
	rounds := map[int][]state.Difference{}
	for at, w := range trace.All[trace.Write](c.Trace) {
		if at.Phase == trace.Idle {
			rounds[at.Line] = append(rounds[at.Line], w.Disruptive()...)
		}
	}
	for _, line := range slices.Sorted(maps.Keys(rounds)) {
		for _, f := range c.split(Finding{
			At: trace.At{Phase: trace.Idle, Line: line}, Diff: rounds[line], Sides: beforeAfter,
			What: "it keeps writing after it has settled, though nothing has changed",
		}) {
			if d := f.Diff[0]; isStamp(d) && !state.IsTime(d.B) {
				f.Advice = "A digest covers something that changes by itself: a range over a map, the time, or something kept in memory. " +
					"Hash sorted keys and their values, and nothing else."
			}
			if !slices.ContainsFunc(found, func(o Finding) bool { return o.Place == f.Place }) {
				f.excuse = "one-renewal"
			}
			found = append(found, f)
		}
	}
	return found
}

// needlessRollouts finds changes to pod templates that follow a change to metadata only.
var needlessRollouts = &Check{
	Trials: []schedule.Op{schedule.Touch}, When: having(schedule.Touch), Find: findNeedlessRollouts,
	Advice: "The pod template follows a resourceVersion, or a hash of a whole object. Those change with any write. " +
		"Put a digest of the data there, and of nothing else.",
	Exemptions: []Exemption{
		keepsChanging,
		{
			Name: "passes-metadata-on", Reason: "It passes another controller's label or annotation on to the pods.",
			Finding: func(_ *Case, f Finding) bool {
				return slices.ContainsFunc(f.whole, func(d state.Difference) bool { return strings.Contains(d.Field, trace.TheirKey) })
			},
		},
		{
			Name: "rolls-anyway", Reason: "The pod template changes as often if nobody touches the metadata, or follows a Secret that changes by chance.",
			Finding: func(c *Case, f Finding) bool {
				steps := slices.DeleteFunc(slices.Clone(c.Plan.Steps), func(st schedule.Step) bool { return st.Op == schedule.Touch })
				untouched := c.traces(c.Plan.With(steps...), trace.Idle, 1)[0]
				return c.Noisy(f.Place) || c.churned() || changes(c.Trace.Until(trace.Idle), f.Path) <= changes(untouched.Until(trace.Idle), f.Path)
			},
		},
	},
}

func findNeedlessRollouts(c *Case) (found []Finding) {
	for at, w := range trace.Writes(trace.After(c.Trace.Until(trace.Idle), schedule.Touch)) {
		found = append(found, c.split(Finding{
			At: at, Diff: slices.DeleteFunc(w.Disruptive(), func(d state.Difference) bool { return w.Created || !d.InPodTemplate() }), Sides: beforeAfter,
			What: "the pods of " + w.String() + " are replaced, though only a label and an annotation of a Secret or a ConfigMap have changed",
		})...)
	}
	return found
}
