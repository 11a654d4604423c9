package rule

import (
	"slices"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Quiet is broken by an operator that keeps changing Secrets, pod templates or the outside store after settling.
var Quiet = define(Rule{
	Name: "quiet", Harm: 30, Cause: 50,
	Advice: "The time, or something kept in memory, reaches the output. " +
		"Derive what is written from the owner and from what is stored, and from nothing else.",
})

func init() { Quiet.Check = checkQuiet }

// One change may be a renewal that has just come due, so it takes two.
func checkQuiet(c *Case) (found []Finding, _ error) {
	if c.Trace.Ending.Verdict != trace.Settled && !c.failsAsAlways(c.Trace) {
		c.Tally.exempt(Quiet, "it had not settled")
		return nil, nil
	}
	c.Tally.evaluate(Quiet)
	var moments []trace.At
	rounds := map[trace.At][]state.Difference{}
	for at, w := range trace.All[trace.Write](c.Trace) {
		if loud := w.Loud(); at.Phase == trace.Idle && len(loud) > 0 {
			if rounds[at] == nil {
				moments = append(moments, at)
			}
			rounds[at] = append(rounds[at], loud...)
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
