package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Notices is broken when a change to a source Secret does not reach the operator's output.
var Notices = define(Rule{
	Name: "notices", Harm: 50, Trials: []schedule.Op{schedule.Notice},
	Advice: "The controller watches only the Secrets that it owns, or a predicate drops the event. " +
		"Watch the sources too, and map each to the objects that refer to it. If polling is enough, put secrettest.Notices into Subject.Skip.",
})

func init() { Notices.Check = checkNotices }

func checkNotices(c *Case) (found []Finding, _ error) {
	// Skip this for a binary, whose next retry may be minutes away.
	if c.Managed && !c.Process && c.Plan.Has(schedule.DelaySources) {
		return c.missedArrival()
	}
	for at, edit := range trace.All[trace.SourceEdit](c.Trace) {
		c.Tally.evaluate(Notices)
		atEachStart := changedFields(edit.Restarted, edit.RestartedAgain)
		missed := slices.DeleteFunc(changedFields(edit.Before, edit.Restarted), func(d state.Difference) bool {
			// If a reconcile did run, a status may merely lag behind the workloads.
			return samePath(atEachStart, d) || edit.Reconciled && d.InStatus() || c.Noisy(c.place(d.Path))
		})
		missed, _ = causes(missed)
		if len(missed) > 0 {
			found = append(found, Finding{
				Rule: Notices, Place: c.place(state.Path{ID: edit.Source, Field: state.Exists}), At: at,
				What: "a change to " + edit.Source.String() + " has no effect until the next poll or restart",
				Diff: missed, Sides: [2]string{"before the restart", "after"},
			})
		}
	}
	return found, nil
}

// missedArrival finds work that is only done after a restart, although a delayed source has
// arrived and the operator's retries and polls have run.
func (c *Case) missedArrival() ([]Finding, error) {
	c.Tally.evaluate(Notices)
	late := idleWork(c.Trace)
	if len(late) == 0 || len(c.Plan.Sources) == 0 {
		return nil, nil
	}
	undelayed, err := c.first(c.Plan.With(), trace.Idle)
	if err != nil {
		return nil, err
	}
	anyway := idleWork(undelayed)
	late, _ = causes(slices.DeleteFunc(late, func(d state.Difference) bool { return samePath(anyway, d) || c.Noisy(c.place(d.Path)) }))
	if len(late) == 0 || c.churned() {
		return nil, nil
	}
	source := state.IDOf(c.Plan.Sources[0])
	return []Finding{{
		Rule: Notices, Place: c.place(state.Path{ID: source, Field: state.Exists}), At: trace.At{Phase: trace.Idle, Line: c.Trace.End().Line + 1},
		What: "it gives up when " + source.String() + " is missing, and does not notice when that arrives",
		Diff: late, Sides: [2]string{"before the restart", "after"},
		Advice: "A missing Secret ends the reconcile with no error and no requeue, and no watch sees the Secret being created. " +
			"Return the error, or watch every Secret that a resource refers to.",
	}}, nil
}

// idleWork returns the objects that the operator creates in the Idle phase, and its
// disruptive changes in that phase.
func idleWork(t *trace.Trace) (work []state.Difference) {
	for at, w := range trace.All[trace.Write](t) {
		if at.Phase == trace.Idle && w.ByOperator && w.Created && w.Kind != "Event" {
			work = append(work, state.Difference{Path: state.Path{ID: w.ID, Field: state.Exists}, B: "true", InB: true})
		} else if at.Phase == trace.Idle {
			work = append(work, w.Disruptive()...)
		}
	}
	return work
}

// changedFields returns the differences between two states. It ignores times, and the
// numbers, messages and reasons in a status.
func changedFields(before, after state.State) []state.Difference {
	diff := state.Differences(state.NewSample(before, before), state.NewSample(after, after))
	return slices.DeleteFunc(diff, func(d state.Difference) bool {
		return d.InStatus() && (isNumber(d.B) || strings.HasSuffix(d.Field, "].message") || strings.HasSuffix(d.Field, "].reason"))
	})
}
