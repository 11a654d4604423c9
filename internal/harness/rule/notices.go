package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Notices is broken when a change to a source Secret does not reach the operator's output.
var Notices = define(Rule{
	Name: "notices", Harm: 50,
	Advice: "The controller watches only the Secrets that it owns, or a predicate drops the event. " +
		"Watch the sources too, and map each to the objects that refer to it. If polling is enough, put secrettest.Notices into Subject.Skip.",
})

func init() { Notices.Check = checkNotices }

func checkNotices(c *Case) (found []Finding, _ error) {
	for at, edit := range trace.All[trace.SourceEdit](c.Trace) {
		c.Tally.evaluate(Notices)
		atEachStart := moved(edit.Restarted, edit.RestartedAgain)
		missed := slices.DeleteFunc(moved(edit.Before, edit.Restarted), func(d state.Difference) bool {
			// After a reconcile, a status may only be behind the workloads.
			return samePath(atEachStart, d) || edit.Reconciled && d.InStatus() || c.Noisy(c.place(d.Path))
		})
		if missed, _ = causes(missed); len(missed) > 0 {
			found = append(found, Finding{
				Rule: Notices, Place: c.place(state.Path{ID: edit.Source, Field: state.Exists}), At: at,
				What: "a change to " + edit.Source.String() + " has no effect until the next poll or restart",
				Diff: missed, Sides: [2]string{"before the restart", "after"},
			})
		}
	}
	return found, nil
}

// moved returns what has changed, times, counters and messages aside.
func moved(before, after state.State) []state.Difference {
	diff := state.Differences(state.NewSample(before, before), state.NewSample(after, after))
	return slices.DeleteFunc(diff, func(d state.Difference) bool {
		return d.InStatus() && (isNumber(d.B) || strings.HasSuffix(d.Field, "].message") || strings.HasSuffix(d.Field, "].reason"))
	})
}
