package rule

import (
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// deletedSecrets finds a deleted Secret that the operator does not promptly make again. It may
// do so with new values or under a new name.
var deletedSecrets = &Check{
	Trials: []schedule.Op{schedule.DeleteOutput}, Final: true, Find: findUnrepaired,
	When: func(c *Case) bool { return c.Plan.Has(schedule.DeleteOutput) && !c.Plan.Faulty() },
	Advice: "The work is skipped because a status, a generation or something in memory says that it is done. " +
		"Look at the Secret in every reconcile. If it must not be made again, say so in a condition or a warning event. " +
		"If users are meant to delete it, accept the finding.",
	Exemptions: []Exemption{
		{
			Name: "reports-the-loss", Reason: "The deletion leads to a new error, a new warning event or a changed status. An operator may decline to replace a credential.",
			Finding: func(c *Case, f Finding) bool {
				told := hasNewWarning(c.Trace.Until(trace.Ending), schedule.DeleteOutput) || changesStatus(c.Trace, schedule.DeleteOutput)
				return !f.fact.(trace.Loss).Back && (told || c.hasNewError(c.Trace))
			},
		},
		{
			Name: "no-watch-expected", Reason: "The Secret comes back at the resync, and has no controller reference for `Owns` to watch, or the test has " + option.Skip(string(Notices)) + ".",
			Finding: func(c *Case, f Finding) bool {
				loss := f.fact.(trace.Loss)
				return loss.Back && (!loss.Controlled || !c.Checks(Notices))
			},
		},
		cannotWatch,
		{
			Name: "waits-in-silence", Note: true, Reason: "It starts to poll for the Secret to be restored, but no condition, event or error tells the user.",
			Finding: func(_ *Case, f Finding) bool { loss := f.fact.(trace.Loss); return !loss.Back && loss.Awaited },
		},
	},
}

func findUnrepaired(c *Case) (found []Finding) {
	for _, loss := range trace.All[trace.Loss](c.Trace) {
		f := Finding{Path: state.Path{ID: loss.ID, Field: state.Exists}, At: c.Trace.End(), fact: loss}
		switch {
		case !loss.Back:
			f.What = c.waited("a day") + " after " + loss.String() + " was deleted, it is still missing, and nothing says so"
		case loss.Resynced && c.Managed:
			f.What = loss.String() + " was deleted, and comes back only with the manager's resync, hours later"
		default:
			continue
		}
		if loss.Back || !slices.ContainsFunc(trace.After(c.Trace.Until(trace.Ending), schedule.DeleteOutput), is[trace.Reconciled]) {
			f.Advice = "The controller does not watch the Secrets that it makes, or a predicate drops the event. " +
				"Add Owns(&corev1.Secret{}), or a watch that maps the Secret to its resource."
		}
		found = append(found, f)
	}
	return found
}

// emptiedSecrets finds a key that stays missing after someone has removed a Secret's data.
var emptiedSecrets = &Check{
	Trials: []schedule.Op{schedule.EmptyOutput}, When: having(schedule.EmptyOutput), Final: true,
	Find:   func(c *Case) []Finding { return c.unfilled(c.Trace) },
	Advice: "The key is written only when the Secret is created. Check each key in every reconcile. If it must not be made again, say so in a condition or a warning event.",
	Exemptions: []Exemption{
		{
			Name: "reports-or-awaits-it", Reason: "The removal leads to a new error, a new warning event or a changed status, or the operator starts to poll.",
			Run: func(c *Case) bool {
				told := hasNewWarning(c.Trace.Until(trace.Ending), schedule.EmptyOutput) || changesStatus(c.Trace, schedule.EmptyOutput)
				return told || c.hasNewError(c.Trace) || isWaiting(c.Trace, c.run(c.Plan.With()))
			},
		},
		endsLater((*Case).unfilled),
		{Name: "never-looks-inside", Note: true, Reason: "No key comes back. The operator only creates this Secret, and may leave its content to the user."},
	},
}

func (c *Case) unfilled(t *trace.Trace) (found []Finding) {
	for _, w := range trace.Writes(trace.After(t.Until(trace.Ending), schedule.EmptyOutput)) {
		now := t.Final.Get(w.ID).Fields
		isBack := func(d state.Difference) bool { _, ok := now[d.Field]; return ok }
		for _, d := range w.Diff {
			if key, isData := d.DataKey(); isData && !w.ByOperator && now != nil && !isBack(d) {
				f := c.finding(t, d.Path, fmt.Sprintf("after the data of %s was removed, %q stays missing, and nothing says so", w.ID, key))
				if !slices.ContainsFunc(w.Diff, isBack) {
					f.excuse = "never-looks-inside"
				}
				found = append(found, f)
			}
		}
		break // The first write is the removal.
	}
	return found
}
