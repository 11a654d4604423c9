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

// This file decides which remains of earlier versions HistoryFree allows.

var digestInName = regexp.MustCompile(`[-.]([0-9a-f]{6,}|[bcdfghjkmnpqrstvwxz2456789]{5,}|v\d+)\b`)

// mustBeDeleted reports whether a Secret that only the edited run has should have been
// deleted.
func (c *Case) mustBeDeleted(id state.ID, fresh *trace.Trace) bool {
	secret := c.Trace.Final.Get(id)
	unversioned := func(id state.ID) string { return digestInName.ReplaceAllString(id.Name, "") }
	switch {
	case id.Kind != "Secret" || secret.Fields == nil:
		return false
	case slices.Contains(c.Trace.Retained, id):
		c.Tally.exempt(HistoryFree, "a leftover that Subject.Retained picks")
		return false
	case secret.Fields["immutable"] != "",
		slices.ContainsFunc(fresh.Final, func(o state.Object) bool { return o.Kind == id.Kind && unversioned(o.ID) == unversioned(id) }):
		c.Tally.exempt(HistoryFree, "an old version of a Secret")
		return false
	}
	for i, st := range c.Plan.Steps {
		if i > 0 && st.Op != schedule.Edit {
			continue
		}
		// Ignore errors here. A later run would fail in the same way and report them.
		unedited, err := c.first(c.Plan.With(c.Plan.Steps[:i]...), trace.Ending)
		if err != nil {
			return false
		}
		if warns(fresh) && !warns(unedited) || state.ConditionsChanged(conditions(unedited), conditions(fresh)) {
			c.Tally.exempt(HistoryFree, "an edit that the controller refuses")
			return false
		}
	}
	traces, err := c.Traces(c.Plan, trace.Ending, 2)
	if err != nil {
		return false
	}
	for p, text := range traces[0].Final.Get(id).Data() {
		if listed(c.Stable, p) || state.MaskTimes(text) != state.MaskTimes(traces[1].Final.Get(id).Fields[p.Field]) {
			c.Tally.exempt(HistoryFree, "a leftover that holds a generated value")
			c.Tally.Warnings[fmt.Sprintf("an edit leaves %s behind; it holds a generated value, and so may stay", c.place(state.Path{ID: id}))] = true
			return false
		}
	}
	return true
}

func warns(t *trace.Trace) bool {
	return slices.ContainsFunc(t.Until(trace.Ending), func(e trace.Entry) bool { text, _ := e.Fact.(trace.Text); return text.Warning != "" })
}

// A sourceHistory holds the values that the sources had during a run.
type sourceHistory struct {
	current, superseded, removed []*trace.Value
}

func sourceHistoryOf(t *trace.Trace) (h sourceHistory) {
	now := historyOf(t).now
	for _, v := range t.Values().All {
		switch text, ok := now[v.Path]; {
		case !v.Given:
		case !ok:
			h.removed = append(h.removed, v)
		case text == v.Text:
			h.current = append(h.current, v)
		default:
			h.superseded = append(h.superseded, v)
		}
	}
	return h
}

// remembers reports whether a difference only records that a source has changed: it is a
// count of changes, or an earlier value that is kept next to the current one.
func (h sourceHistory) remembers(d state.Difference) bool {
	if onlyFresh, _ := d.Lines(); d.InB && len(onlyFresh) == 0 {
		return !slices.ContainsFunc(h.removed, in(d.B))
	}
	wanted := slices.DeleteFunc(slices.Clone(h.current), func(v *trace.Value) bool { return !in(d.A)(v) })
	hasAll := len(wanted) > 0 && !slices.ContainsFunc(wanted, func(v *trace.Value) bool { return !in(d.B)(v) })
	return isNumber(d.A) && isNumber(d.B) || hasAll && slices.ContainsFunc(h.superseded, in(d.B))
}

// in returns a function that reports whether text contains a value, in any encoding.
func in(text string) func(*trace.Value) bool {
	return func(v *trace.Value) bool {
		return slices.ContainsFunc(v.Forms(), func(form string) bool { return strings.Contains(text, form) })
	}
}

// staleCopies returns the keys that contain a source's earlier password where a fresh run
// has the current one. The normal comparison misses a password on a line that also has a
// random part. It also skips the outside store, which may keep old versions next to the
// current one.
func (c *Case) staleCopies(edited, fresh *trace.Trace) (diff []state.Difference) {
	h := sourceHistoryOf(edited)
	for _, obj := range edited.Final {
		for p, text := range obj.Data() {
			want := fresh.Final.Get(p.ID).Fields[p.Field]
			stale := slices.ContainsFunc(h.current, func(v *trace.Value) bool {
				return c.isConfidential(v.Path) && !guess.PlainWord(v.Text) && in(want)(v) && !hasValue(obj, text, v) &&
					slices.ContainsFunc(h.superseded, func(old *trace.Value) bool { return old.Path == v.Path && in(text)(old) })
			})
			if stale && (obj.Kind == "Secret" || obj.Kind == state.Outside) && !slices.Contains(edited.Owners, p.ID) && c.Wanted(HistoryFree, c.place(p)) {
				diff = append(diff, state.Difference{Path: p, A: want, B: text, InA: true, InB: true})
			}
		}
	}
	return diff
}

// hasValue reports whether text, the value of one of obj's keys, contains v. For the
// outside store it searches all keys.
func hasValue(obj state.Object, text string, v *trace.Value) bool {
	if obj.Kind == state.Outside {
		text = strings.Join(slices.Collect(maps.Values(obj.Fields)), "\n")
	}
	return in(text)(v)
}
