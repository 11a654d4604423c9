package rule

import (
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// NoOrphans is broken when a Secret outlives its owner.
var NoOrphans = define(Rule{
	Name: "no-orphans", Harm: 20, Cause: 40, Trials: []schedule.Op{schedule.LoseSources, schedule.DeleteNamespace},
	Advice: "An owner reference is missing, or a finalizer goes although its clean-up failed or missed something. " +
		"If the Secret is meant to stay, say so in Subject.Retained.",
})

func init() { NoOrphans.Check = checkNoOrphans }

func checkNoOrphans(c *Case) (found []Finding, _ error) {
	var advice string
	if trace.Has[trace.Restored](c.Trace) {
		advice = "A restore drops the owner reference, and the operator does not put it back. Set it on a Secret that exists too, also if that has none. " +
			"If restores are not supported, put secrettest.Restore into Subject.Never."
	}
	if !c.isComparable(c.Trace) {
		c.Tally.exempt(NoOrphans, "it had not settled")
		return nil, nil
	}
	c.Tally.evaluate(NoOrphans)
	for at, leftover := range trace.All[trace.Leftover](c.Trace) {
		if leftover.Excused != "" {
			c.Tally.exempt(NoOrphans, "a Secret "+leftover.Excused)
			continue
		}
		at.Line-- // Omit the "days pass" step, because What already says so.
		found = append(found, Finding{
			Rule: NoOrphans, Place: c.place(state.Path{ID: leftover.ID, Field: state.Exists}), At: at, Advice: advice,
			What: c.waited("days") + " after its owner was deleted, there is still " + leftover.String(),
		})
	}
	return found, nil
}
