package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// CrashSafe is broken when faults change the final state, or when a value that was never
// stored reaches another object.
var CrashSafe = define(Rule{
	Name: "crash-safe", Harm: 75, Cause: 20,
	Advice: "A later write happens only in the reconcile that made an earlier one, an error is dropped, or a failed reconcile is recorded as done. " +
		"Decide each write from what is stored, and pass on only values that were stored.",
})

func init() { CrashSafe.Check = checkCrashSafe }

func checkCrashSafe(c *Case) ([]Finding, error) {
	if !c.Plan.Faulty() {
		return nil, nil
	}
	found, err := c.confirmLeaks(CrashSafe)
	switch {
	case err != nil:
		return nil, err
	case c.Plan.Contested():
		c.Tally.exempt(CrashSafe, "someone else withheld or replaced a Secret")
		return found, nil
	case !c.Plan.SettlesAfterFaults():
		c.Tally.exempt(CrashSafe, "the faults decided which changes it saw")
		return found, nil
	case !c.isComparable(c.Trace):
		return found, nil
	}
	c.Tally.evaluate(CrashSafe)
	faultFree, err := c.first(c.Plan.WithoutFaults(), trace.Ending)
	if err != nil || !c.isComparable(faultFree) {
		return found, err
	}
	found = slices.Concat(found, c.unretried(), c.lostRollouts(faultFree), c.divergedValues(faultFree))
	diff, err := c.againstFaultFree(faultFree)
	return append(found, c.split(Finding{
		Rule: CrashSafe, At: c.Trace.End(), Diff: diff, Sides: [2]string{"without faults", "with faults"},
		What: "it ends differently than it does without the faults",
	})...), err
}

func (c *Case) againstFaultFree(faultFreeRun *trace.Trace) ([]state.Difference, error) {
	if c.waitsForWorkload(CrashSafe, faultFreeRun) {
		return nil, nil
	}
	m := &comparison{Case: c, rule: CrashSafe, skip: isStatusCounter, excused: c.issuedAgain(faultFreeRun)}
	waits := c.stillWaits(faultFreeRun)
	m.matters = func(d state.Difference) bool {
		if waits && strings.Contains(d.Field, ".conditions[") {
			c.Tally.exempt(CrashSafe, "the conditions of an owner that never becomes ready")
			return false
		}
		if without, with := countNamed(faultFreeRun, d.ID), countNamed(c.Trace, d.ID); without != with && without > 0 && with > 0 {
			if with > without && (d.Kind == "Job" || d.Kind == "Pod") {
				c.Tally.exempt(CrashSafe, "a Job or a Pod that runs again")
				return false
			}
			return d.Field == state.Count // Objects that share a masked name have no other field.
		}
		return mustSurviveFaults(d) && !hashesTime(d, faultFreeRun, c.Trace)
	}
	faultFree := c.Plan.WithoutFaults()
	diff, err := m.differ(c.runs(faultFree, trace.Ending), c.runs(c.Plan, trace.Ending))
	if len(diff) == 0 {
		return diff, err
	}
	// A fault causes a reconcile that the fault-free run may lack, if the operator misses
	// an event or relies on its memory. That is a different bug, so compare again after a
	// restart.
	restart := []schedule.Step{{Op: schedule.Settle}, {Op: schedule.Restart}}
	faulty := c.Plan
	if c.Managed && faulty.Has(schedule.EditSources, schedule.EditOutside) {
		faulty = faulty.Then(restart...)
	}
	still, err := m.differ(c.runs(faultFree.Then(restart...), trace.Ending), c.runs(faulty, trace.Ending))
	return slices.DeleteFunc(diff, func(d state.Difference) bool { return !samePath(still, d) }), err
}

// stillWaits reports whether an owner is still waiting for its pods at the end of a run. It
// may then keep the condition from a past failure, which it would clear once the pods were
// ready.
func (c *Case) stillWaits(t *trace.Trace) bool {
	if workloads(t) == 0 {
		return false
	}
	return !c.RollOut || slices.ContainsFunc(t.Owners, func(id state.ID) bool {
		fields := t.Final.Get(id).Fields
		return fields["status.conditions[Ready].status"] == "False" || fields["status.conditions[Available].status"] == "False"
	})
}

// countNamed counts the objects in a run's final state that match a masked name.
func countNamed(t *trace.Trace, masked state.ID) (n int) {
	for _, obj := range t.Final {
		if sameName(obj.ID, masked) {
			n++
		}
	}
	return n
}

// mustSurviveFaults reports whether a field should be the same with and without faults.
func mustSurviveFaults(d state.Difference) bool {
	switch {
	case isCounter(d), !d.InB && d.A == state.Time, !d.InA && d.B == state.Time:
		return false
	case !d.InStatus():
		return true
	case strings.HasSuffix(d.Field, "].status"):
		return d.InA && d.InB
	}
	// A status may mention past failures, but must not lack a result.
	return !d.InB && !isNumber(d.A) && !strings.Contains(d.Field, ".conditions[")
}
