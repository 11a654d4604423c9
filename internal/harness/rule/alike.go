package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// unevenMetadata finds a label or an annotation from an owner that misses some of its Secrets.
var unevenMetadata = &Check{
	Final: true, Find: findUneven,
	When: func(c *Case) bool {
		_, onlyEdits := c.Plan.Fresh()
		return onlyEdits && isUndisturbed(c) && !trace.Has[trace.EditRefused](c.Trace)
	},
	Advice: "Each Secret is built by code of its own, and some of that forgets the owner's metadata. Set it in one function that every write goes through.",
	Exemptions: []Exemption{
		{Name: "for-one-component", Reason: "The field is in a part of the spec for one component, or is beside the name of one Secret."},
		{Name: "for-other-kinds", Reason: "It reaches no Secret, and nothing says that it is for all of the owner's objects."},
	},
}

func findUneven(c *Case) (found []Finding) {
	t := c.Trace
	if c.Plan.Has(schedule.Edit) { // What an edit fails to update is for HistoryFree.
		t = c.run(c.fresh())
	}
	for _, owner := range c.written() {
		objects := slices.DeleteFunc(made(t), func(obj state.Object) bool { return !belongsTo(t, obj, owner) })
		for _, p := range fieldsOf(owner) {
			parent, isMetadata := guess.Metadata(p.Field)
			if !isMetadata || guess.StandardLabel(p.Field) {
				continue
			}
			list, key, _ := strings.Cut(p.Field[len(parent):], ".")
			field := strings.ToLower(list) + "." + key
			having := slices.DeleteFunc(slices.Clone(objects), func(obj state.Object) bool {
				value, ok := obj.Fields[field]
				return !ok || value != owner.Fields[p.Field]
			})
			for _, obj := range objects {
				if _, has := obj.Fields[field]; !has && obj.Kind == "Secret" && len(having) > 0 {
					found = append(found, c.uneven(t, state.Path{ID: obj.ID, Field: field}, owner, parent, having))
				}
			}
		}
	}
	return found
}

// uneven returns the candidate for a Secret that lacks the field that some objects have.
func (c *Case) uneven(t *trace.Trace, lacking state.Path, owner state.Object, parent string, having state.State) Finding {
	kinds := map[string]bool{}
	example := having[0].ID
	for _, obj := range having {
		kinds[obj.Kind] = true
		if obj.Kind == "Secret" {
			example = obj.ID
		}
	}
	list, key, _ := strings.Cut(lacking.Field, ".")
	f := c.finding(t, lacking, fmt.Sprintf("the %s %q of %s reaches %s, and not %s", strings.TrimSuffix(list, "s"), key, owner.ID, example, lacking.ID))
	namesOne := strings.Contains(strings.ToLower(parent), "secret") && (owner.Fields[parent+"name"] != "" || owner.Fields["spec.secretName"] != "")
	switch {
	case !guess.ForAllObjects(parent) || namesOne:
		f.excuse = "for-one-component"
	case !kinds["Secret"] && !guess.Inherited(parent) && (parent == "" || len(kinds) < 2):
		f.excuse = "for-other-kinds"
	}
	return f
}

// belongsTo reports whether an object was made for an owner: it has a reference to it, or none
// to another owner and a name that follows from it.
func belongsTo(t *trace.Trace, obj, owner state.Object) bool {
	refers := func(id state.ID) bool {
		return slices.Contains(strings.Split(obj.Fields["ownerReferences"], "\n"), id.Kind+" "+id.Name)
	}
	if slices.ContainsFunc(t.Owners, refers) {
		return refers(owner.ID)
	}
	return strings.Contains(obj.Name, owner.Name) || mentions(obj.Name, owner)
}

// trackedSecrets finds Secrets that get the labels by which a GitOps tool knows its own objects.
var trackedSecrets = &Check{
	Trials: []schedule.Op{schedule.Track}, When: having(schedule.Track), Final: true, Find: findTracked,
	Advice: "All labels or annotations are copied. The tool then takes the Secret for one that has left Git, and reports or prunes it. " +
		"Copy only the keys that the user has chosen, or leave out those of such tools. If none is ever used, use " + option.Never("git-ops") + ".",
}

func findTracked(c *Case) (found []Finding) {
	for _, obj := range made(c.Trace) {
		i := slices.IndexFunc(trace.TrackingKeys, func(field string) bool { return obj.Fields[field] == trace.TrackedBy })
		if obj.Kind == "Secret" && i >= 0 {
			_, key, _ := strings.Cut(trace.TrackingKeys[i], ".")
			found = append(found, c.finding(c.Trace, state.Path{ID: obj.ID, Field: "gitops-tracking"}, fmt.Sprintf("%s gets a GitOps tool's %q", obj.ID, key)))
		}
	}
	return found
}
