package rule

import (
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// followedReferences finds an operator that reads another tenant's Secret for whoever names it.
var followedReferences = &Check{
	Trials: []schedule.Op{schedule.Intrude}, When: having(schedule.Intrude), Final: true, Find: findFollowed,
	Advice: "The namespace of a reference is used as it is given, so whoever may create the resource can read any Secret in the cluster. " +
		"Use the owner's namespace, or require a consent in the other one, such as an annotation on the Secret.",
}

func findFollowed(c *Case) []Finding {
	st := c.step(schedule.Intrude)
	victim := state.IDOf(st.Sources[0])
	for _, p := range c.reached(c.Trace, victim) {
		if p.Namespace != victim.Namespace {
			field := changed(c.Plan.Owners[st.Owner], st.Object)[0].Path
			return []Finding{c.finding(c.Trace, field, fmt.Sprintf("%s names %s, which has not consented to that, and its password reaches %s", field.ID, victim, p.ID))}
		}
	}
	return nil
}

// crossedTenants finds the password of one owner's source in the Secrets of its namesake in
// another namespace, which has a source of its own.
var crossedTenants = &Check{
	Trials: []schedule.Op{schedule.AddTwin}, Final: true, Find: findCrossed,
	When: func(c *Case) bool {
		return c.Plan.Twin && c.Trace.Owners[0].Namespace != c.Trace.Owners[len(c.Trace.Owners)-1].Namespace
	},
	Advice: "The Secret is looked up in a fixed namespace, or is remembered or listed by its name alone. Use the owner's namespace too.",
	Exemptions: []Exemption{{
		Name: "one-for-all", Reason: "The owner does not name the source, or names its namespace too. It may be meant for all tenants.",
		Finding: func(c *Case, f Finding) bool {
			owner := state.Flatten(c.Plan.Owners[0])
			return !mentions(f.value.Name, owner) || mentions(f.value.Namespace, owner)
		},
	}},
}

func findCrossed(c *Case) (found []Finding) {
	values := c.Trace.Values()
	for at, w := range trace.Writes(c.Trace.Until(trace.Ending)) {
		for _, d := range w.Diff {
			for _, v := range values.All {
				if !w.ByOperator || w.Kind != "Secret" || !v.Given || v.Namespace == w.Namespace || !c.isConfidential(v.Path) || guess.PlainWord(v.Text) || !in(d.B)(v) {
					continue
				}
				own := v.Path
				own.Namespace = w.Namespace
				theirs := slices.DeleteFunc(slices.Clone(values.All), func(o *trace.Value) bool { return o.Path != own || !o.Given })
				if len(theirs) > 0 && !slices.ContainsFunc(theirs, in(d.B)) {
					found = append(found, Finding{Path: d.Path, At: at, value: v, What: fmt.Sprintf("%s gets the password of %s, in place of that of %s", w.ID, v.ID, own.ID)})
				}
			}
		}
	}
	return found
}
