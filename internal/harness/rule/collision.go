package rule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// collisions returns, for HandsOff, the first owner's Secrets that its twin uses too.
// The twin may be refused, and owners may share a Secret that none of them has alone.
func (c *Case) collisions() (found []Finding) {
	t := c.Trace
	first, twin := t.Owners[0], t.Owners[len(t.Owners)-1]
	firsts := map[state.ID]map[string]string{} // its Secrets, as they were before the twin came
	var stage struct{ twin, restarted, deleted, refused bool }
	var gone state.ID
	reconciled := map[state.ID]bool{}
	now := map[state.Path]string{}
	for _, e := range t.Until(trace.Ending) {
		switch f := e.Fact.(type) {
		case trace.Change:
			if f.Op == schedule.Delete && !stage.deleted {
				stage.refused = stage.refused || !sameReport(now, first, twin)
			}
			stage.twin, stage.deleted = stage.twin || f.Op == schedule.AddTwin, stage.deleted || f.Op == schedule.Delete
		case trace.Restarted:
			stage.restarted = stage.twin
		case trace.Text:
			stage.refused = stage.refused || stage.twin && f.Warning
		case trace.Reconciled:
			if stage.twin && !stage.deleted {
				reconciled[f.Owner] = f.Succeeded
			}
		case trace.Write:
			for _, d := range f.Diff {
				if now[d.Path] = d.B; !d.InB {
					delete(now, d.Path)
				}
			}
			if !f.ByOperator && (f.Deleted || f.Gone) && (f.ID == first || f.ID == twin) && gone.Name == "" {
				gone = f.ID
			}
			if !stage.twin && f.Kind == "Secret" && f.Made {
				firsts[f.ID] = withFields(firsts[f.ID], f.Diff)
			}
			before := firsts[f.ID]
			if !stage.twin || before == nil {
				continue
			}
			firstAlone := before["ownerReferences"] == first.Kind+" "+first.Name
			var what string
			named := c.namesIt(f.ID)
			diff := slices.DeleteFunc(slices.Clone(f.Diff), func(d state.Difference) bool {
				key, data := d.DataKey()
				switch {
				case stage.deleted || !f.ByOperator:
				case d.Field == "ownerReferences" && firstAlone && !slices.Contains(strings.Split(d.B, "\n"), before[d.Field]):
					what = "it takes %s from %s, for %s"
					return false
				case data && !named && before[d.Field] != "" && !c.Noisy(c.place(d.Path)) && (stage.restarted || trace.ConfidentialKey(key) && generated(t, d.Path, d.A)):
					what = "the content of %s is overwritten in turn, for %s and for %s"
					return false
				}
				return true
			})
			switch {
			case named:
			case gone == twin && (f.Deleted || f.Gone):
				what = "%s, which %s still uses, is deleted with %s"
			case gone == first && f.Created && firstAlone && reconciled[twin] && !stage.refused:
				what = "%s goes with %s, though %s was using it too"
			}
			if what != "" {
				found = append(found, Finding{
					Rule: HandsOff, Place: c.place(state.Path{ID: f.ID, Field: shared}), At: e.At, Diff: diff, Sides: [2]string{"before", "after"},
					What: fmt.Sprintf(what, f.ID, first, twin),
					Advice: "Two resources get the same Secret. Put the resource's name into the Secret's, and its namespace too if the Secret is in another. " +
						"Or refuse the second resource. If there is only ever one, put secrettest.SecondOwner into Subject.Never.",
				})
			}
		}
	}
	return found
}

func withFields(fields map[string]string, diff []state.Difference) map[string]string {
	if fields == nil {
		fields = map[string]string{}
	}
	for _, d := range diff {
		fields[d.Field] = d.B
	}
	return fields
}

// namesIt reports whether the first owner's spec may have chosen a Secret's name.
// Its twin then asks for the same Secret, and may have anything but its ownership.
func (c *Case) namesIt(secret state.ID) bool {
	for field, value := range state.Flatten(c.Plan.Owners[0]).Fields {
		if value != "" && !strings.HasPrefix(field, "labels.") && strings.Contains("-"+secret.Name+"-", "-"+value+"-") {
			return true
		}
	}
	return false
}

// sameReport reports whether two owners have the same conditions, and the same fields
// in their status.
func sameReport(fields map[state.Path]string, a, b state.ID) bool {
	report := func(id state.ID) map[state.Path]string {
		obj := state.Object{Fields: map[string]string{}}
		for p, value := range fields {
			if p.ID == id && p.InStatus() {
				obj.Fields[p.Field] = value
			}
		}
		out := state.Conditions(obj)
		for field, value := range obj.Fields {
			if value == "true" || value == "false" {
				field += value
			}
			out[state.Path{Field: field}] += ""
		}
		return out
	}
	return maps.Equal(report(a), report(b))
}

// generated reports whether the operator made a value up, as far as one run tells.
func generated(t *trace.Trace, p state.Path, text string) bool {
	v := t.Values().Find(p, text)
	return v != nil && v.Novel && !v.Given && !state.IsTime(text) && !strings.Contains(t.Values().Inputs, text)
}
