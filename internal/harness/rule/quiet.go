package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Quiet is broken by an operator that keeps changing Secrets, pod templates or the outside store after settling.
var Quiet = define(Rule{
	Name: "quiet", Harm: 30, Cause: 50, Trials: []schedule.Op{schedule.Touch},
	Advice: "The time, or something kept in memory, reaches the output. " +
		"Derive what is written from the owner and from what is stored, and from nothing else.",
})

func init() { Quiet.Check = checkQuiet }

// checkQuiet requires two changes in the same place, because a single change may be a
// renewal that has just become due.
func checkQuiet(c *Case) (found []Finding, _ error) {
	if c.Process && !c.Plan.NeedsIdlePhase() {
		return nil, nil
	}
	if c.Trace.Ending.Verdict != trace.Settled && !c.failsLikeBaseline(c.Trace) {
		c.Tally.exempt(Quiet, "it had not settled")
		return nil, nil
	}
	c.Tally.evaluate(Quiet)
	if c.Plan.Has(schedule.Touch) {
		return c.needlessRollouts()
	}
	var moments []trace.At
	rounds := map[trace.At][]state.Difference{}
	for at, w := range trace.All[trace.Write](c.Trace) {
		if disruptive := w.Disruptive(); at.Phase == trace.Idle && len(disruptive) > 0 {
			if rounds[at] == nil {
				moments = append(moments, at)
			}
			rounds[at] = append(rounds[at], disruptive...)
		}
	}
	var earlier []Place
	for _, at := range moments {
		round := c.split(Finding{
			Rule: Quiet, At: at, Diff: rounds[at], Sides: [2]string{"before", "after"},
			What: "it keeps writing after it has settled, though nothing has changed",
		})
		for _, f := range round {
			if slices.Contains(earlier, f.Place) {
				found = append(found, f)
			}
			earlier = append(earlier, f.Place)
		}
	}
	if len(moments) > 0 && len(found) == 0 {
		c.Tally.exempt(Quiet, "a single renewal")
	}
	return found, nil
}

// needlessRollouts finds changes to pod templates that follow a change to metadata only.
// The operator may copy that metadata to the pods.
func (c *Case) needlessRollouts() ([]Finding, error) {
	var found []Finding
	for at, w := range trace.Writes(trace.After(c.Trace.Until(trace.Idle), schedule.Touch)) {
		diff := slices.DeleteFunc(w.Disruptive(), func(d state.Difference) bool { return !d.InPodTemplate() })
		if !w.Created && !slices.ContainsFunc(diff, func(d state.Difference) bool { return strings.Contains(d.Field, trace.TheirKey) }) {
			found = append(found, c.split(Finding{
				Rule: Quiet, At: at, Diff: diff, Sides: [2]string{"before", "after"},
				What: "the pods of " + w.String() + " are replaced, though only a label and an annotation of a Secret or a ConfigMap have changed",
				Advice: "The pod template follows a resourceVersion, or a hash of a whole object. Those change with any write. " +
					"Put a digest of the data there, and of nothing else.",
			})...)
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	// Compare with a run without the Touch step, which may change the templates too.
	untouched, err := c.first(c.Plan.With(slices.DeleteFunc(slices.Clone(c.Plan.Steps), func(st schedule.Step) bool { return st.Op == schedule.Touch })...), trace.Idle)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(found, func(f Finding) bool {
		p := f.Diff[0].Path
		return c.Noisy(f.Place) || changes(c.Trace.Until(trace.Idle), p) <= changes(untouched.Until(trace.Idle), p) || c.churned()
	}), nil
}

// changes counts the operator's changes to one field.
func changes(entries []trace.Entry, p state.Path) (n int) {
	for _, w := range trace.Writes(entries) {
		if w.ByOperator && w.ID == p.ID && (w.Gone || slices.ContainsFunc(w.Diff, func(d state.Difference) bool { return d.Path == p })) {
			n++
		}
	}
	return n
}
