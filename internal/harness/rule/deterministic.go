package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Deterministic is broken when the same schedule gives different results, apart from random
// values.
var Deterministic = define(Rule{
	Name: "deterministic", Harm: 40, Cause: 70, NeedsOnlyFinal: true,
	Advice: "A range over a map decides the order of the output, or where a loop stops. " +
		"Range over a slice or sorted keys, and skip an item with continue rather than return. " +
		"If there is no such range, look for code that fails on some generated values.",
})

func init() { Deterministic.Check = checkDeterministic }

// checkDeterministic skips schedules with faults. A fault hits the Nth call, and even a
// correct controller may order its calls differently in each run.
func checkDeterministic(c *Case) ([]Finding, error) {
	if c.Plan.Faulty() || !c.isComparable(c.Trace) {
		return nil, nil
	}
	c.Tally.evaluate(Deterministic)
	if slices.ContainsFunc(reverted(c.Trace), func(r replacement) bool { return c.Wanted(Deterministic, c.place(r.Path)) }) {
		return MapOrder(c)
	}
	return c.varyingFields(c.Comparer.VaryingQuick)
}

// reverted returns the writes that set a Secret's key back to an earlier value although
// nothing was edited.
func reverted(t *trace.Trace) (all []replacement) {
	earlier := map[state.Path][]string{}
	for _, e := range t.Entries {
		switch f := e.Fact.(type) {
		case trace.Edited, trace.Change:
			clear(earlier)
		case trace.Write:
			for _, d := range f.Disruptive() {
				if _, ok := d.DataKey(); ok && d.InA && d.InB {
					if slices.Contains(earlier[d.Path], d.B) {
						all = append(all, replacement{e.At, d})
					}
					earlier[d.Path] = append(earlier[d.Path], d.A)
				}
			}
		}
	}
	return all
}

func (c *Case) varyingFields(compare func(state.Runs, state.Focus, state.Effort) ([]state.Difference, error)) ([]Finding, error) {
	m := &comparison{Case: c, rule: Deterministic}
	// If an operator rewrites a Secret by chance, it also updates other fields by chance.
	churns := c.churned()
	m.skip = func(p state.Path) bool {
		return c.Managed && isStatusCounter(p) || c.Process && p.InStatus() || churns && !strings.HasPrefix(p.Field, "data.") && !p.InPodTemplate()
	}
	m.matters = func(d state.Difference) bool {
		// The operator does not control how often a manager reconciles, or in which order.
		counts := c.Managed && (isCounter(d) || d.InStatus() && isNumber(d.A))
		return !counts && (!churns || d.A != state.Time)
	}
	unreported, err := compare(c.runs(c.Plan, trace.Ending), m.focus(), c.Effort)
	if len(unreported) == 0 {
		return nil, err
	}
	return c.split(Finding{
		Rule: Deterministic, At: c.Trace.End(), Diff: m.found, Sides: [2]string{"one run", "another"},
		What: "the same steps end differently from run to run",
	}), nil
}

// churned reports whether the run rewrites a key that is known to differ by chance.
func (c *Case) churned() bool {
	for _, w := range trace.All[trace.Write](c.Trace) {
		for _, d := range w.Disruptive() {
			if _, data := d.DataKey(); data && d.InA && c.Noisy(c.place(d.Path)) {
				return true
			}
		}
	}
	return false
}

// MapOrder is a more thorough check of Deterministic, for a fault-free schedule that has
// shown a symptom of map iteration order. A controller that rewrites until two results
// agree usually ends with the same result, so MapOrder also compares how often each place
// was written.
func MapOrder(c *Case) ([]Finding, error) {
	traces, err := c.Traces(c.Plan, trace.Idle, c.Effort.InitialRuns())
	if err != nil {
		return nil, err
	}
	found, err := c.varyingFields(c.Comparer.Varying)
	if len(found) == 0 && err == nil && c.Process {
		return c.flapping(traces), nil
	}
	if len(found) > 0 || err != nil || c.RealTime { // A real clock reaches the next second only in some runs.
		return found, err
	}
	counts := make([]map[Place]int, len(traces))
	var rewrites []Finding
	for i, t := range traces {
		counts[i] = map[Place]int{}
		for at, w := range trace.All[trace.Write](t) {
			if w.Created || at.Phase > trace.Idle || w.Kind != "Secret" && w.Kind != state.Outside {
				continue
			}
			for _, f := range c.split(Finding{Rule: Deterministic, Trace: t, At: at, Diff: w.Disruptive(), Sides: [2]string{"before", "after"}}) {
				counts[i][f.Place]++
				if counts[i][f.Place] == 1 {
					rewrites = append(rewrites, f)
				}
			}
		}
	}
	for _, f := range rewrites {
		uneven := slices.ContainsFunc(counts, func(n map[Place]int) bool { return n[f.Place] != counts[0][f.Place] })
		if uneven && !slices.ContainsFunc(found, func(o Finding) bool { return o.Place == f.Place }) {
			f.What = "the same steps lead to more writes in some runs than in others"
			found = append(found, f)
		}
	}
	return found, nil
}

// flapping finds keys that return to an earlier value more often in some runs than in
// others. Unlike a count of all writes, this does not depend on the clock.
func (c *Case) flapping(traces []*trace.Trace) (found []Finding) {
	counts := map[state.Path][]int{}
	var first []Finding
	for i, t := range traces {
		for _, r := range reverted(t) {
			if r.at.Phase > trace.Idle {
				continue
			}
			if counts[r.Path] == nil {
				counts[r.Path] = make([]int, len(traces))
				first = append(first, Finding{
					Rule: Deterministic, Place: c.place(r.Path), Trace: t, At: r.at, Diff: []state.Difference{r.Difference}, Sides: [2]string{"before", "after"},
					What: "with the same input, it writes now one value and now another, and more often in some runs than in others",
				})
			}
			counts[r.Path][i]++
		}
	}
	for _, f := range first {
		if n := counts[f.Diff[0].Path]; slices.Min(n) != slices.Max(n) {
			found = append(found, f)
		}
	}
	return found
}
