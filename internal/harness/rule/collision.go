package rule

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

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

// collisions finds, for HandsOff, the first owner's Secrets that its twin also uses. The
// operator may reject the twin on purpose, and owners may share a Secret if none of them is
// its only owner.
func (c *Case) collisions() []Finding {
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
			p.refused = p.refused || f.Op == schedule.Delete && !sameStatus(p.fields, p.first, p.twin)
		case trace.Restarted:
			p.restarted = p.twinAdded
		case trace.Text:
			p.refused = p.refused || p.twinAdded && isNewWarning(c.Trace, f, schedule.AddTwin)
		case trace.Reconciled:
			if f.Owner == p.twin && p.twinAdded && p.gone.Name == "" {
				p.served = f.Succeeded
				p.collided = f.Collided
			}
		case trace.Write:
			during, _ := splitAtReconcile(entries[i:])
			p.write(e.At, f, len(during) > 0 && during[len(during)-1].Fact.(trace.Reconciled).Owner == p.twin)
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
		p.secrets[w.ID] = withFields(p.secrets[w.ID], w.Diff)
	}
	before := p.secrets[w.ID]
	if !p.twinAdded || before == nil {
		return
	}
	report := func(format string, diff ...state.Difference) {
		p.found = append(p.found, Finding{
			Rule: HandsOff, Place: p.place(state.Path{ID: w.ID, Field: shared}), At: at, Diff: diff, Sides: [2]string{"before", "after"},
			What: fmt.Sprintf(format, w.ID, p.first, p.twin),
			Advice: "Two resources get the same Secret. Put the resource's name into the Secret's, and its namespace too if the Secret is in another. " +
				"Or refuse the second resource, and say why. If there is only ever one, put secrettest.SecondOwner into Subject.Never.",
		})
	}
	firstAlone, named := before["ownerReferences"] == p.first.Kind+" "+p.first.Name, p.specNames(w.ID)
	switch {
	case p.gone == p.twin && (w.Deleted || w.Gone) && !named && (forTwin || w.Collected):
		report("%s, which %s still uses, is deleted with %s")
	case p.gone == p.first && w.Created && firstAlone && !named && p.served && !p.refused:
		report("%s goes with %s, though %s was using it too")
	case p.gone == p.first && w.Created && firstAlone && !named && p.collided:
		report("for as long as %[2]s has %[1]s, %[3]s keeps failing to get it too")
	case p.gone == p.first && w.Created && p.fields[state.Path{ID: w.ID, Field: "ownerReferences"}] == before["ownerReferences"]:
		// The operator recreated it for the first owner because of a stale cache.
	case p.gone == p.first && w.Created && firstAlone && !named:
		p.Tally.Warnings[fmt.Sprintf("every resource in a namespace gets %s, so a second one is refused", p.place(state.Path{ID: w.ID}))] = true
	}
	for _, d := range w.Diff {
		key, data := d.DataKey()
		switch {
		case p.gone.Name != "" || !w.ByOperator:
		case d.Field == "ownerReferences" && firstAlone && !slices.Contains(strings.Split(d.B, "\n"), before[d.Field]):
			report("it takes %s from %s, for %s", d)
		case !data || before[d.Field] == "" || p.Noisy(p.place(d.Path)):
		case forTwin && firstAlone && guess.ConfidentialKey(key) && generated(p.Trace, d.Path, d.A):
			report("in %s, the password of %s is replaced by one for %s", d)
		case forTwin:
			p.overwritten[d.Path] = true
		case p.overwritten[d.Path] && p.restarted:
			report("the content of %s is overwritten in turn, for %s and for %s", d)
		}
	}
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

// generated reports whether the operator generated a value, as far as one run can show.
func generated(t *trace.Trace, p state.Path, text string) bool {
	v := t.Values().Find(p, text)
	return v != nil && v.Novel && !v.Given && !state.IsTime(text) && !strings.Contains(t.Values().Inputs, text)
}
