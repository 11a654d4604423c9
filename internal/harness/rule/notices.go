package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

var restartSides = [2]string{"before the restart", "after"}

// editedSources finds a change to a source that reaches the output only after a restart.
var editedSources = &Check{
	Trials: []schedule.Op{schedule.Notice, schedule.AddNamespaces}, When: having(schedule.Notice, schedule.AddNamespaces), Find: findMissedEdits,
	Advice: "The controller watches only the Secrets that it owns, or a predicate drops the event. " +
		"Watch the sources too, through an informer, which opens a watch again when it ends. Map each to the objects that refer to it. If polling is enough, use " + option.Skip(string(Notices)) + ".",
	Exemptions: []Exemption{
		cannotWatch,
		{
			Name: "at-each-start", Reason: "What the restart changes, a second restart changes again.",
			Finding: func(_ *Case, f Finding) bool {
				edit := f.fact.(trace.SourceEdit)
				return len(without(f.Diff, changedFields(edit.Restarted, edit.RestartedAgain))) == 0
			},
		},
		{
			Name: "status-lags", Reason: "The edit did start a reconcile, and the restart changes only a status.",
			Finding: func(_ *Case, f Finding) bool {
				edit := f.fact.(trace.SourceEdit)
				missed := without(f.whole, changedFields(edit.Restarted, edit.RestartedAgain))
				return edit.Reconciled && !slices.ContainsFunc(missed, func(d state.Difference) bool { return !d.InStatus() })
			},
		},
		{
			Name: "ordered-from-another-controller", Note: true, Finding: (*Case).ordersSource,
			Reason: "The operator has made a custom resource that names the source, such as a Certificate. It may be watching that, and no controller updates it here.",
		},
	},
}

func (c *Case) ordersSource(f Finding) bool {
	for _, w := range trace.All[trace.Write](c.Trace) {
		namesIt := slices.ContainsFunc(w.Diff, func(d state.Difference) bool { return d.B == f.Path.Name && guess.SecretToWrite(d.Field) })
		if namesIt && w.ByOperator && w.Created && w.Group != "" && w.Namespace == f.Path.Namespace {
			return true
		}
	}
	return false
}

func without(diff, others []state.Difference) []state.Difference {
	return slices.DeleteFunc(slices.Clone(diff), func(d state.Difference) bool { return samePath(others, d) })
}

func findMissedEdits(c *Case) (found []Finding) {
	for at, edit := range trace.All[trace.SourceEdit](c.Trace) {
		f := Finding{
			Path: state.Path{ID: edit.Source, Field: state.Exists}, At: at, Sides: restartSides, fact: edit,
			What: "a change to " + edit.Source.String() + " has no effect until the next poll or restart",
		}
		if edit.Source.Kind == "Namespace" {
			f.Place = Place{Kind: "Namespace"}
			f.What = "a new namespace has no effect until the next poll or restart"
			f.Advice = "The controller lists namespaces, and does not watch them. Watch them, and map each to the resources that select it."
		}
		f.whole = slices.DeleteFunc(changedFields(edit.Before, edit.Restarted), func(d state.Difference) bool { return c.isNoisy(d.Path) })
		// Show what only the first restart changed, if there is any.
		if f.Diff, _ = causes(without(f.whole, changedFields(edit.Restarted, edit.RestartedAgain))); len(f.Diff) == 0 {
			f.Diff = f.whole
		}
		if len(f.Diff) > 0 {
			found = append(found, f)
		}
	}
	return found
}

// changedFields returns the differences between two states. It ignores times, and the
// numbers, messages and reasons in a status.
func changedFields(before, after state.State) []state.Difference {
	diff := state.Differences(state.NewSample(before, before), state.NewSample(after, after))
	return slices.DeleteFunc(diff, func(d state.Difference) bool {
		return d.InStatus() && (guess.Number(d.B) || strings.HasSuffix(d.Field, "].message") || strings.HasSuffix(d.Field, "].reason"))
	})
}

// lateSources finds work that is only done after a restart, although a delayed source has
// arrived and the operator's retries and polls have run. A binary's may be minutes away.
var lateSources = &Check{
	Needs: schedule.MoveClock, Find: findMissedArrival,
	When: func(c *Case) bool { return c.Managed && c.Plan.Has(schedule.DelaySources) && len(c.Plan.Sources) > 0 },
	Advice: "A missing Secret ends the reconcile with no error and no requeue, and no watch sees the Secret being created. " +
		"Return the error, or watch every Secret that a resource refers to.",
	Exemptions: []Exemption{{
		Name: "also-when-on-time", Reason: "A restart makes the same change if the source is not late, or the operator rewrites a Secret by chance.",
		Finding: func(c *Case, f Finding) bool { return len(f.Diff) == 0 || c.churned() },
	}},
}

func findMissedArrival(c *Case) []Finding {
	late := slices.DeleteFunc(idleWork(c.Trace), func(d state.Difference) bool { return c.isNoisy(d.Path) })
	if len(late) == 0 {
		return nil
	}
	late, _ = causes(without(late, idleWork(c.traces(c.Plan.With(), trace.Idle, 1)[0])))
	source := state.IDOf(c.Plan.Sources[0])
	return []Finding{{
		Path: state.Path{ID: source, Field: state.Exists}, At: trace.At{Phase: trace.Idle, Line: c.Trace.End().Line + 1}, Diff: late, Sides: restartSides,
		What: "it gives up when " + source.String() + " is missing, and does not notice when that arrives",
	}}
}

// idleWork returns the objects that the operator creates in the Idle phase, and its
// disruptive changes in that phase.
func idleWork(t *trace.Trace) (work []state.Difference) {
	for at, w := range trace.All[trace.Write](t) {
		switch {
		case at.Phase != trace.Idle:
		case w.ByOperator && w.Created && w.Kind != "Event":
			work = append(work, state.Difference{Path: state.Path{ID: w.ID, Field: state.Exists}, B: "true", InB: true})
		default:
			work = append(work, w.Disruptive()...)
		}
	}
	return work
}
