package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// The values of Place.Field, which say whose work was undone.
const (
	addedMetadata = "others-keys"
	addedData     = "others-data"
	takenName     = "others-secret"
	aSource       = "source"
)

// othersFields finds writes that change or remove what someone else put into a Secret.
var othersFields = &Check{
	Find: func(c *Case) []Finding { return foreignChanges(c.Trace) },
	Advice: "A whole map is assigned, or a Secret is written without a look at who controls it. " +
		"Set and remove only your own keys, and refuse a Secret that has another owner.",
	Exemptions: []Exemption{
		{
			Name: "owns-the-data", Note: true, Reason: "It drops a data key that someone added to its own Secret. Many operators own the whole of the data.",
			Finding: func(_ *Case, f Finding) bool { return f.Path.Field == addedData },
		},
		{
			Name: "random-name", Reason: "It overwrites a Secret with a random name that someone else created first. Nobody could have guessed the name.",
			Finding: func(c *Case, f Finding) bool {
				return f.Path.Field == takenName && !slices.ContainsFunc(c.rerun(trace.Deletion).Entries, func(e trace.Entry) bool {
					w, ok := e.Fact.(trace.Write)
					return ok && w.ID == f.Path.ID
				})
			},
		},
	},
}

func foreignChanges(t *trace.Trace) (found []Finding) {
	claims := map[state.ID]trace.Claim{}
	for _, e := range t.Entries {
		if claim, ok := e.Fact.(trace.Claim); ok {
			claims[claim.ID] = claim
		}
		w, ok := e.Fact.(trace.Write)
		switch {
		case !ok || w.Kind != "Secret" || !w.ByOperator:
		case claims[w.ID].Fields != nil:
			found = append(found, changedClaim(e.At, w, claims[w.ID])...)
		case w.Made:
			found = append(found, dropped(e.At, w, addedMetadata, "labels."+trace.TheirKey, "annotations."+trace.TheirKey)...)
			found = append(found, dropped(e.At, w, addedData, "data."+trace.TheirDataKey)...)
		}
	}
	return found
}

// dropped returns a finding if a write removes one of the fields.
func dropped(at trace.At, w trace.Write, whose string, fields ...string) []Finding {
	diff := slices.DeleteFunc(slices.Clone(w.Diff), func(d state.Difference) bool { return d.InB || !slices.Contains(fields, d.Field) })
	if len(diff) == 0 {
		return nil
	}
	return []Finding{{
		Path: state.Path{ID: w.ID, Field: whose}, At: at, Diff: diff, Sides: beforeAfter, What: "it changes what another actor added to " + w.String(),
	}}
}

// changedClaim returns a finding if a write does more than add to someone else's Secret.
func changedClaim(at trace.At, w trace.Write, claim trace.Claim) []Finding {
	f := Finding{Path: state.Path{ID: w.ID, Field: aSource}, At: at, Sides: beforeAfter, What: fmt.Sprintf("it changes %s, which belongs to someone else", w.ID)}
	f.Diff = slices.DeleteFunc(slices.Clone(w.Diff), func(d state.Difference) bool {
		_, theirs := claim.Fields[d.Field]
		return !theirs || !d.InA || d.Field == "ownerReferences" && strings.Contains(d.B, d.A)
	})
	if claim.Taken {
		f.Path.Field = takenName
	}
	switch {
	case w.Deleted:
		f.What = fmt.Sprintf("it deletes %s, which belongs to someone else", w.ID)
	case len(f.Diff) == 0:
		return nil
	case claim.Taken && w.Verb == "apply":
		f.Advice = "Server-side apply with force writes to whatever has the name. Read the Secret first, and refuse one that another owner controls."
	}
	return []Finding{f}
}

// collectedSources finds sources that were garbage collected because the operator had added
// an owner reference to them.
var collectedSources = &Check{
	When: func(c *Case) bool { return len(c.Plan.Sources) > 0 }, Find: findCollectedSources,
	Advice: "It sets an owner reference on a Secret that it only reads, perhaps to get events. Watch the Secret and map it to the resources that refer to it. " +
		"If this is the operator's own Secret from an earlier release, it is no source.",
}

func findCollectedSources(c *Case) (found []Finding) {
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
					Path: state.Path{ID: f.ID, Field: "adopted-source"}, At: e.At, Diff: []state.Difference{d}, Sides: beforeAfter,
					What: fmt.Sprintf("%s belongs to the user, and is deleted with the resource", f.ID),
				})
			}
		}
	}
	return found
}

// othersEntries finds writes that remove another controller's finalizer or owner reference.
var othersEntries = &Check{
	Trials: []schedule.Op{schedule.AddEntries}, When: having(schedule.AddEntries), Find: findDroppedEntries,
	Advice: "A whole list is assigned, or the whole object is replaced. Add and remove only your own entry, " +
		"as controllerutil's SetControllerReference, AddFinalizer and RemoveFinalizer do.",
}

func findDroppedEntries(c *Case) (found []Finding) {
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
			dropsOwner := list == "ownerReferences" && strings.Contains(d.A, owner) && !strings.Contains(d.B, owner)
			if w.ByOperator && (dropsOwner || d.Field == finalizer && !d.InB) {
				found = append(found, Finding{
					Path: state.Path{ID: w.ID, Field: "others-" + list}, At: at, Diff: []state.Difference{d}, Sides: beforeAfter,
					What: fmt.Sprintf("it drops another actor's entry from the %s of %s", list, w.ID),
				})
			}
		}
	}
	return found
}
