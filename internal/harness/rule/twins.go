package rule

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// twins finds the first owner's Secrets that its twin also uses. Owners may share a Secret if
// none of them is its only owner.
var twins = &Check{
	Trials: []schedule.Op{schedule.AddTwin, schedule.LongName}, When: func(c *Case) bool { return c.Plan.Twin }, Find: findCollisions,
	Advice: "Two resources get the same Secret. Put the resource's name into the Secret's, and its namespace too if the Secret is in another. " +
		"Or refuse the second resource, and say why. If there is only ever one, use " + option.Never("second-owner") + ".",
	Exemptions: []Exemption{
		{
			Name: "spec-names-it", Reason: "Both owners name the Secret in their spec, which is the user's choice, and neither overwrites the other.",
			Finding: func(c *Case, f Finding) bool { return len(f.Diff) == 0 && c.specNames(f.Path.ID) },
		},
		{Name: "refuses-a-second", Note: true, Reason: "It refuses a second owner, and may be meant to have only one."},
	},
}

// A twinTracker follows the first owner's Secrets through a run that adds a twin, which is
// a copy of that owner.
type twinTracker struct {
	*Case
	first, twin state.ID
	secrets     map[state.ID]map[string]string // the first owner's Secrets before the twin was created
	fields      map[state.Path]string          // the current fields of all objects
	overwritten map[state.Path]bool            // the fields that a reconcile of the twin overwrote

	twinAdded, restarted bool
	gone                 state.ID // whichever of the two owners was deleted
	served, refused      bool     // how the operator treated the twin while both existed
	collided             bool     // the twin's last reconcile collided while both existed
	found                []Finding
}

func findCollisions(c *Case) []Finding {
	owners := c.Trace.Owners
	p := &twinTracker{
		Case: c, first: owners[0], twin: owners[len(owners)-1],
		secrets: map[state.ID]map[string]string{}, fields: map[state.Path]string{}, overwritten: map[state.Path]bool{},
	}
	entries := c.Trace.Until(trace.Ending)
	for i, e := range entries {
		switch f := e.Fact.(type) {
		case trace.Change:
			p.twinAdded = p.twinAdded || f.Op == schedule.AddTwin
			if f.Op == schedule.Delete {
				p.refused = !sameStatus(p.fields, p.first, p.twin) || hasNewWarning(entries[:i], schedule.AddTwin)
			}
		case trace.Restarted:
			p.restarted = p.twinAdded
		case trace.Reconciled:
			if f.Owner == p.twin && p.twinAdded && p.gone.Name == "" {
				p.served = f.Succeeded
				p.collided = f.Collided
			}
		case trace.Write:
			during, _ := splitAtReconcile(entries[i:])
			p.write(e.At, f, reconciled(during).Owner == p.twin)
		}
	}
	return p.found
}

func (p *twinTracker) write(at trace.At, w trace.Write, forTwin bool) {
	for _, d := range w.Diff {
		p.fields[d.Path] = d.B
		if !d.InB {
			delete(p.fields, d.Path)
		}
	}
	if !w.ByOperator && (w.Deleted || w.Gone) && (w.ID == p.first || w.ID == p.twin) && p.gone.Name == "" {
		p.gone = w.ID
	}
	if !p.twinAdded && w.Kind == "Secret" && w.Made {
		if p.secrets[w.ID] == nil {
			p.secrets[w.ID] = map[string]string{}
		}
		for _, d := range w.Diff {
			p.secrets[w.ID][d.Field] = d.B
		}
	}
	before := p.secrets[w.ID]
	if !p.twinAdded || before == nil {
		return
	}
	report := func(format string, diff ...state.Difference) {
		p.found = append(p.found, Finding{
			Path: state.Path{ID: w.ID, Field: "shared"}, At: at, Diff: diff, Sides: beforeAfter, What: fmt.Sprintf(format, w.ID, p.first, p.twin),
		})
	}
	firstAlone := before["ownerReferences"] == p.first.Kind+" "+p.first.Name
	switch {
	case p.gone == p.twin && (w.Deleted || w.Gone) && (forTwin || w.Collected):
		report("%s, which %s still uses, is deleted with %s")
	case p.gone != p.first || !w.Created || !firstAlone:
	case p.served && !p.refused:
		report("%s goes with %s, though %s was using it too")
	case p.collided:
		report("for as long as %[2]s has %[1]s, %[3]s keeps failing to get it too")
	case p.fields[state.Path{ID: w.ID, Field: "ownerReferences"}] != before["ownerReferences"]: // Otherwise a stale cache recreated it.
		report("%[3]s gets %[1]s only when %[2]s is gone")
		p.found[len(p.found)-1].excuse = "refuses-a-second"
	}
	for _, d := range w.Diff {
		key, data := d.DataKey()
		switch {
		case p.gone.Name != "" || !w.ByOperator:
		case d.Field == "ownerReferences" && firstAlone && !slices.Contains(strings.Split(d.B, "\n"), before[d.Field]):
			report("it takes %s from %s, for %s", d)
		case !data || before[d.Field] == "" || p.isNoisy(d.Path):
		case forTwin && firstAlone && guess.ConfidentialKey(key) && generated(p.Trace, d.Path, d.A):
			report("in %s, the password of %s is replaced by one for %s", d)
		case forTwin:
			p.overwritten[d.Path] = true
		case p.overwritten[d.Path] && p.restarted:
			report("the content of %s is overwritten in turn, for %s and for %s", d)
		}
	}
}

// specNames reports whether the first owner's spec may have chosen a Secret's name. The
// twin then asks for the same Secret, and may share it.
func (c *Case) specNames(secret state.ID) bool {
	for field, value := range state.Flatten(c.Plan.Owners[0]).Fields {
		if len(value) > 2 && !strings.HasPrefix(field, "labels.") && strings.Contains(asWords(secret.Name), asWords(value)) {
			return true
		}
	}
	return false
}

var betweenWords = regexp.MustCompile(`[^a-z0-9]+`)

// asWords normalizes a name, so that "DB_admin" and "db.admin" both become "-db-admin-".
func asWords(text string) string {
	return betweenWords.ReplaceAllString("-"+strings.ToLower(text)+"-", "-")
}

// sameStatus reports whether two owners have the same conditions and the same set of status
// fields.
func sameStatus(fields map[state.Path]string, a, b state.ID) bool {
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
