package rule

import (
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Repairs is broken when the operator neither recreates a deleted Secret nor reports a
// problem.
var Repairs = define(Rule{
	Name: "repairs", Harm: 55, NeedsOnlyFinal: true, Trials: []schedule.Op{schedule.DeleteOutput},
	Advice: "The work is skipped because a status, a generation or something in memory says that it is done. " +
		"Look at the Secret in every reconcile. If it must not be made again, say so in a condition or a warning event. " +
		"If users are meant to delete it, accept the finding.",
})

func init() { Repairs.Check = checkRepairs }

const unwatched = "The controller does not watch the Secrets that it makes, or a predicate drops the event. " +
	"Add Owns(&corev1.Secret{}), or a watch that maps the Secret to its resource."

func checkRepairs(c *Case) (found []Finding, _ error) {
	if c.Plan.Faulty() {
		return nil, nil
	}
	for _, loss := range trace.All[trace.Loss](c.Trace) {
		c.Tally.evaluate(Repairs)
		f := Finding{Rule: Repairs, Place: c.place(state.Path{ID: loss.ID, Field: state.Exists}), At: c.Trace.End()}
		switch {
		case !loss.Back && reportsLoss(c.Trace):
			c.Tally.exempt(Repairs, "it reports a problem")
		case !loss.Back && loss.Awaited:
			c.Tally.exempt(Repairs, "it waits for the Secret to be restored")
			c.Tally.Warnings["it waits for "+f.Place.String()+" to be restored, and no condition, event or error tells the user"] = true
		case !loss.Back:
			f.What = c.waited("a day") + " after " + loss.String() + " was deleted, it is still missing, and nothing says so"
			if !slices.ContainsFunc(trace.After(c.Trace.Until(trace.Ending), schedule.DeleteOutput), is[trace.Reconciled]) {
				f.Advice = unwatched
			}
			found = append(found, f)
		case loss.Resynced && loss.Controlled && c.Managed && c.Checks(Notices):
			f.What = loss.String() + " was deleted, and comes back only with the manager's resync, hours later"
			f.Advice = unwatched
			found = append(found, f)
		}
	}
	return found, nil
}

// reportsLoss reports whether the operator responds to the deletion of a Secret with an
// error, a warning event or a status change.
func reportsLoss(t *trace.Trace) bool {
	before, after := map[state.Path]string{}, map[state.Path]string{}
	for _, e := range trace.After(t.Until(trace.Ending), schedule.DeleteOutput) {
		switch f := e.Fact.(type) {
		case trace.Text:
			if isNewWarning(t, f, schedule.DeleteOutput) {
				return true
			}
		case trace.Write:
			for _, d := range f.Diff {
				if !f.ByOperator || !d.InStatus() || isNumber(d.A) && isNumber(d.B) {
					continue
				}
				if _, seen := before[d.Path]; !seen {
					before[d.Path] = state.MaskTimes(d.A)
				}
				after[d.Path] = state.MaskTimes(d.B)
			}
		}
	}
	return t.Ending.Err != "" || !maps.Equal(before, after)
}

// isNewWarning reports whether an event is a warning whose reason did not occur before the
// step.
func isNewWarning(t *trace.Trace, event trace.Text, step schedule.Op) bool {
	before := t.Entries[:len(t.Entries)-len(trace.After(t.Entries, step))]
	return event.Warning != "" && !slices.ContainsFunc(before, func(e trace.Entry) bool {
		earlier, _ := e.Fact.(trace.Text)
		return earlier.Warning == event.Warning
	})
}
