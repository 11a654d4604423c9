package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// HandsOff is broken when the operator undoes the work of another controller or user, or
// when its work for one owner undoes its work for another.
var HandsOff = define(Rule{
	Name: "hands-off", Harm: 90, Trials: []schedule.Op{schedule.AddEntries, schedule.AddTwin},
	Advice: "A whole map is assigned, or a Secret is written without a look at who controls it. " +
		"Set and remove only your own keys, and refuse a Secret that has another owner.",
})

func init() { HandsOff.Check = checkHandsOff }

// The values of Place.Field, which say whose work was undone.
const (
	addedKeys = "others-keys"
	takenName = "others-secret"
	aSource   = "source"
	adopted   = "adopted-source"
	shared    = "shared"
)

var theirFields = []string{"labels." + trace.TheirKey, "annotations." + trace.TheirKey, "data." + trace.TheirDataKey}

func checkHandsOff(c *Case) ([]Finding, error) {
	switch {
	case c.Plan.Twin:
		c.Tally.evaluate(HandsOff)
		return c.collisions(), nil
	case c.Plan.Has(schedule.AddEntries):
		c.Tally.evaluate(HandsOff)
		return c.droppedEntries(), nil
	}
	all, exposed := c.foreignChanges(c.Trace)
	all = append(all, c.collectedSources()...)
	if exposed {
		c.Tally.evaluate(HandsOff)
	}
	var found []Finding
	for _, f := range all {
		if !c.Wanted(HandsOff, f.Place) {
			continue
		}
		if f.Place.Field == takenName {
			second, err := c.secondRun()
			if err != nil {
				return nil, err
			}
			if again, _ := c.foreignChanges(second); !slices.ContainsFunc(again, func(o Finding) bool { return o.What == f.What }) {
				c.Tally.exempt(HandsOff, "a random name, which nobody can take")
				continue
			}
		}
		found = append(found, f)
	}
	return found, nil
}

// foreignChanges finds writes that change or remove what someone else put into a Secret.
// The operator may only add to it. exposed reports whether anyone else wrote to a Secret.
func (c *Case) foreignChanges(t *trace.Trace) (found []Finding, exposed bool) {
	claims := map[state.ID]trace.Claim{}
	for _, e := range t.Entries {
		if claim, ok := e.Fact.(trace.Claim); ok {
			claims[claim.ID] = claim
		}
		w, ok := e.Fact.(trace.Write)
		if !ok || w.Kind != "Secret" {
			continue
		}
		exposed = exposed || !w.ByOperator && !w.Gone && !w.Replaced
		if !w.ByOperator {
			continue
		}
		whose, what := addedKeys, fmt.Sprintf("it changes what another actor added to %s", w.ID)
		guarded := func(d state.Difference) bool { return slices.Contains(theirFields, d.Field) && w.Made && !d.InB }
		var advice string
		claim := claims[w.ID]
		if claim.Fields != nil {
			whose = aSource
			what = fmt.Sprintf("it changes %s, which belongs to someone else", w.ID)
			if claim.Taken {
				whose = takenName
			}
			if claim.Taken && w.Verb == "apply" {
				advice = "Server-side apply with force writes to whatever has the name. Read the Secret first, and refuse one that another owner controls."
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
				Rule: HandsOff, Place: c.place(state.Path{ID: w.ID, Field: whose}), At: e.At, What: what, Advice: advice,
				Diff: diff, Sides: [2]string{"before", "after"},
			})
		}
	}
	return found, exposed
}

// collectedSources finds sources that were garbage collected because the operator had added
// an owner reference to them.
func (c *Case) collectedSources() (found []Finding) {
	sources, owned := map[state.ID]bool{}, map[state.ID]state.Difference{}
	for _, e := range c.Trace.Entries {
		switch f := e.Fact.(type) {
		case trace.Claim:
			sources[f.ID] = f.Fields != nil && !f.Taken
		case trace.Write:
			if i := slices.IndexFunc(f.Diff, func(d state.Difference) bool { return d.Field == "ownerReferences" }); i >= 0 && f.ByOperator && !f.Made {
				owned[f.ID] = f.Diff[i]
			}
			if d, ok := owned[f.ID]; ok && sources[f.ID] && f.Gone && f.Collected {
				found = append(found, Finding{
					Rule: HandsOff, Place: c.place(state.Path{ID: f.ID, Field: adopted}), At: e.At, Diff: []state.Difference{d}, Sides: [2]string{"before", "after"},
					What: fmt.Sprintf("%s belongs to the user, and is deleted with the resource", f.ID),
					Advice: "It sets an owner reference on a Secret that it only reads, perhaps to get events. Watch the Secret and map it to the resources that refer to it. " +
						"If this is the operator's own Secret from an earlier release, move it to Subject.Objects.",
				})
			}
		}
	}
	return found
}

// droppedEntries finds writes that remove another controller's finalizer or owner
// reference.
func (c *Case) droppedEntries() (found []Finding) {
	const finalizer, owner = "finalizers." + trace.TheirKey, "ConfigMap " + trace.TheirOwner
	held := map[state.ID]bool{}
	for at, w := range trace.All[trace.Write](c.Trace) {
		diff := w.Diff
		if w.Gone && held[w.ID] {
			diff = []state.Difference{{Path: state.Path{ID: w.ID, Field: finalizer}, A: "true", InA: true}}
		}
		for _, d := range diff {
			if d.Field == finalizer {
				held[w.ID] = d.InB
			}
			list, _, _ := strings.Cut(d.Field, ".")
			if w.ByOperator && (d.Field == finalizer && !d.InB || list == "ownerReferences" && strings.Contains(d.A, owner) && !strings.Contains(d.B, owner)) {
				found = append(found, Finding{
					Rule: HandsOff, Place: c.place(state.Path{ID: w.ID, Field: "others-" + list}), At: at, Diff: []state.Difference{d}, Sides: [2]string{"before", "after"},
					What: fmt.Sprintf("it drops another actor's entry from the %s of %s", list, w.ID),
					Advice: "A whole list is assigned, or the whole object is replaced. Add and remove only your own entry, " +
						"as controllerutil's SetControllerReference, AddFinalizer and RemoveFinalizer do.",
				})
			}
		}
	}
	return found
}
