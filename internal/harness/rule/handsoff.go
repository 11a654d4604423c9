package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// HandsOff is broken when another actor's labels, annotations, keys or Secrets are changed.
var HandsOff = define(Rule{
	Name: "hands-off", Harm: 90,
	Advice: "A whole map is assigned, or a Secret is written without a look at who controls it. " +
		"Set and remove only your own keys, and refuse a Secret that has another owner.",
})

func init() { HandsOff.Check = checkHandsOff }

// The fields of a Place, by whose work was undone.
const (
	addedKeys = "others-keys"
	takenName = "others-secret"
	aSource   = "source"
)

var theirFields = []string{"labels." + trace.TheirKey, "annotations." + trace.TheirKey, "data." + trace.TheirDataKey}

func checkHandsOff(c *Case) ([]Finding, error) {
	all, exposed := c.trespasses(c.Trace)
	if exposed {
		c.Tally.evaluate(HandsOff)
	}
	var found []Finding
	for _, f := range all {
		if !c.Wanted(HandsOff, f.Place) {
			continue
		}
		if f.Place.Field == takenName {
			second, err := c.again()
			if err != nil {
				return nil, err
			}
			if again, _ := c.trespasses(second); !slices.ContainsFunc(again, func(o Finding) bool { return o.What == f.What }) {
				c.Tally.exempt(HandsOff, "a random name, which nobody can take")
				continue
			}
		}
		found = append(found, f)
	}
	return found, nil
}

// trespasses lets the operator add to another's Secret, and nothing more. It also
// reports whether anyone else had written to a Secret.
func (c *Case) trespasses(t *trace.Trace) (found []Finding, exposed bool) {
	claims := map[state.ID]trace.Claim{}
	for _, e := range t.Entries {
		if claim, ok := e.Fact.(trace.Claim); ok {
			claims[claim.ID] = claim
		}
		w, ok := e.Fact.(trace.Write)
		if !ok || w.Kind != "Secret" {
			continue
		}
		if exposed = exposed || !w.ByOperator && !w.Gone && !w.Replaced; !w.ByOperator {
			continue
		}
		whose, what := addedKeys, fmt.Sprintf("it changes what another actor added to %s", w.ID)
		guarded := func(d state.Difference) bool { return slices.Contains(theirFields, d.Field) && w.Made && !d.InB }
		claim := claims[w.ID]
		if claim.Fields != nil {
			whose, what = aSource, fmt.Sprintf("it changes %s, which belongs to someone else", w.ID)
			if claim.Taken {
				whose = takenName
			}
			if w.Deleted {
				what = fmt.Sprintf("it deletes %s, which belongs to someone else", w.ID)
			}
			guarded = func(d state.Difference) bool {
				_, ok := claim.Fields[d.Field]
				return ok && (d.Field != "ownerReferences" || !strings.Contains(d.B, d.A))
			}
		}
		diff := slices.DeleteFunc(slices.Clone(w.Diff), func(d state.Difference) bool { return !d.InA || !guarded(d) })
		if len(diff) > 0 || w.Deleted && claim.Fields != nil {
			found = append(found, Finding{
				Rule: HandsOff, Place: c.place(state.Path{ID: w.ID, Field: whose}), At: e.At, What: what,
				Diff: diff, Sides: [2]string{"before", "after"},
			})
		}
	}
	return found, exposed
}
