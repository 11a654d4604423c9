package rule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const crashAdvice = "A later write happens only in the reconcile that made an earlier one, an error is dropped, or a failed reconcile is recorded as done. " +
	"Decide each write from what is stored, and pass on only values that were stored."

func isFaulty(c *Case) bool { return c.Plan.Faulty() }

// faultsDecide lists the cases in which the faults may change what a correct operator stores.
var faultsDecide = []Exemption{
	{
		Name: "contested", Reason: "Someone withholds or replaces a Secret, which may have a lasting effect.",
		Run: func(c *Case) bool { return c.Plan.Contested() },
	},
	{
		Name: "faults-hide-changes", Run: func(c *Case) bool { return !c.Plan.SettlesAfterFaults() },
		Reason: "The faults decide which edits the operator sees, or whether the garbage collector runs before a recreated owner is reconciled.",
	},
}

// againstFaultFree finds what ends differently than it does without the faults.
var againstFaultFree = &Check{
	When: isFaulty, Find: findFaultEffects, Advice: crashAdvice,
	Exemptions: append(slices.Clip(faultsDecide),
		Exemption{
			Name: unsettled.Name, Reason: unsettled.Reason,
			Run: func(c *Case) bool { return unsettled.Run(c) || !c.isComparable(c.run(c.Plan.WithoutFaults())) },
		},
		logs, counters, hashedTimes, issuedAgain,
		Exemption{
			Name: "records-failures", Reason: "A status or a time tells of past failures, and lacks no result.",
			Field: func(_ *comparison, d state.Difference) bool { return recordsFailures(d) },
		},
		Exemption{
			Name: "never-ready", Reason: "The conditions differ on an owner whose pods never become ready. The operator may clear them later.",
			Field: func(m *comparison, d state.Difference) bool {
				return strings.Contains(d.Field, ".conditions[") && m.stillWaits(m.reference)
			},
		},
		Exemption{
			Name: "runs-again", Reason: "A Job or a Pod with a generated name runs again. The fault may come before the operator records the first one.",
			Field: func(m *comparison, d state.Difference) bool {
				without := countNamed(m.reference, d.ID)
				return (d.Kind == "Job" || d.Kind == "Pod") && without > 0 && countNamed(m.Trace, d.ID) > without
			},
		},
		Exemption{
			Name: "waits-for-pods", Reason: waitsForWorkloadReason,
			Finding: func(c *Case, f Finding) bool {
				return f.whole != nil && c.waitsForWorkload(c.run(c.Plan.WithoutFaults()))
			},
		},
		Exemption{
			Name: "missed-without-faults", Finding: (*Case).missedWithoutFaults,
			Reason: "A restart ends the difference, so it is the run without faults that missed a change. `history-free` or `notices` reports that.",
		},
	),
}

func findFaultEffects(c *Case) []Finding {
	faultFree := c.run(c.Plan.WithoutFaults())
	// Objects that share a masked name have only a count to compare.
	diff := slices.DeleteFunc(c.differ(c.Plan.WithoutFaults(), c.Plan), func(d state.Difference) bool {
		without, with := countNamed(faultFree, d.ID), countNamed(c.Trace, d.ID)
		return without != with && min(without, with) > 0 && d.Field != state.Count
	})
	return slices.Concat(c.lostRollouts(faultFree), c.divergedValues(faultFree), c.split(Finding{
		At: c.Trace.End(), Diff: diff, Sides: faultSides, What: "it ends differently than it does without the faults",
	}))
}

var faultSides = [2]string{"without faults", "with faults"}

func (c *Case) missedWithoutFaults(f Finding) bool {
	restart := []schedule.Step{{Op: schedule.Settle}, {Op: schedule.Restart}}
	faulty := c.Plan
	if c.Managed && faulty.Has(schedule.EditSources, schedule.EditOutside) {
		faulty = faulty.Then(restart...)
	}
	return f.whole != nil && c.goesWith(f, c.Plan.WithoutFaults().Then(restart...), faulty)
}

// stillWaits reports whether an owner is still waiting for its pods at the end of a run.
func (c *Case) stillWaits(t *trace.Trace) bool {
	notReady := slices.ContainsFunc(t.Owners, func(id state.ID) bool {
		fields := t.Final.Get(id).Fields
		return fields["status.conditions[Ready].status"] == "False" || fields["status.conditions[Available].status"] == "False"
	})
	return workloads(t) > 0 && (notReady || !c.Allows(schedule.RollOut))
}

func recordsFailures(d state.Difference) bool {
	switch {
	case !d.InB && d.A == state.Time, !d.InA && d.B == state.Time:
		return true
	case !d.InStatus():
		return false
	case strings.HasSuffix(d.Field, "].status"):
		return !d.InA || !d.InB
	}
	return d.InB || guess.Number(d.A) || strings.Contains(d.Field, ".conditions[")
}

// A response is what the operator did after the last edit or wait.
type response struct {
	data   map[state.Path]bool // the keys of Secrets and ConfigMaps that it changed
	rolled map[state.ID]state.Difference
	// replaced holds the objects that it created. If deletedPods is true, any workload may
	// have restarted.
	replaced    map[state.ID]bool
	deletedPods bool
}

func responseOf(t *trace.Trace) response {
	r := response{data: map[state.Path]bool{}, rolled: map[state.ID]state.Difference{}, replaced: map[state.ID]bool{}}
	for _, w := range trace.Writes(trace.After(t.Until(trace.Ending), schedule.Edit, schedule.EditSources, schedule.EditOutside, schedule.Wait)) {
		if !w.ByOperator {
			continue
		}
		r.deletedPods = r.deletedPods || w.Kind == "Pod" && w.Deleted
		r.replaced[w.ID] = r.replaced[w.ID] || w.Created
		for _, d := range w.Diff {
			switch {
			case w.Created:
			case d.InPodTemplate():
				r.rolled[w.ID] = d
			case d.InData() && (w.Kind == "Secret" || w.Kind == "ConfigMap"):
				r.data[d.Path] = true
			}
		}
	}
	return r
}

// lostRollouts finds workloads that restart for new settings only in the run without faults.
// The comparison of final states misses them, because it masks times and random values.
func (c *Case) lostRollouts(faultFree *trace.Trace) (found []Finding) {
	want, got := responseOf(faultFree), responseOf(c.Trace)
	if len(want.data) == 0 || got.deletedPods || c.churned() {
		return nil
	}
	for p := range want.data {
		if !got.data[p] || c.isNoisy(p) {
			return nil
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(want.rolled), state.ID.Compare) {
		if _, rolled := got.rolled[id]; !rolled && !got.replaced[id] && c.Trace.Final.Has(id) {
			d := state.Difference{Path: want.rolled[id].Path, A: want.rolled[id].B, InA: want.rolled[id].InB}
			d.B, d.InB = c.Trace.Final.Get(id).Fields[d.Field]
			found = append(found, Finding{
				Path: d.Path, At: c.Trace.End(), Diff: []state.Difference{d}, Sides: faultSides,
				What: "the settings change, and after the fault the pods of " + id.String() + " are never restarted",
				Advice: "The restart is asked for only in the reconcile that changed the settings, so a retry sees nothing to do. " +
					"Put a digest of the stored settings into the pod template in every reconcile.",
			})
		}
	}
	return found
}

// divergedValues finds keys whose value matches the outside store only in the run without faults.
func (c *Case) divergedValues(faultFree *trace.Trace) (found []Finding) {
	got, want := sharedWithOutside(c.Trace), sharedWithOutside(faultFree)
	for _, obj := range c.Trace.Final {
		for p, text := range obj.Data() {
			// A value that occurs in both runs is not random, so the comparison of final
			// states covers it.
			if key, _ := p.DataKey(); want[p] != "" && got[p] == "" && !faultFree.Values().Holds(text) {
				found = append(found, Finding{
					Path: p, At: c.Trace.End(),
					What: fmt.Sprintf("after the fault, %q in %s is a value that the outside store does not have", key, p.ID),
					Advice: "A new value is made for each try, and only one side gets it. " +
						"Store the value in the Secret first, and in every reconcile give the server the one that is stored.",
				})
			}
		}
	}
	return found
}
