package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// sharedWithOutside returns the values of the operator's Secrets that the outside store
// also has. For a deleted Secret it uses the last values.
func sharedWithOutside(t *trace.Trace) map[state.Path]string {
	outside := t.Final.Get(state.ID{Kind: state.Outside})
	if outside.Fields == nil {
		return nil
	}
	last := map[state.Path]string{}
	for _, old := range historyOf(t).replaced {
		if !t.Final.Has(old.ID) {
			last[old.Path] = old.text
		}
	}
	for _, obj := range t.Final {
		maps.Insert(last, obj.Data())
	}
	maps.DeleteFunc(last, func(p state.Path, text string) bool {
		return p.Kind != "Secret" || len(text) < trace.ShortestValue || strings.Contains(t.Values().Inputs, text) || !strings.Contains(allText(outside), text)
	})
	return last
}

// allText returns the names and the values of all fields.
func allText(obj state.Object) string {
	return strings.Join(slices.AppendSeq(slices.Collect(maps.Keys(obj.Fields)), maps.Values(obj.Fields)), "\x00")
}

// isIssuedAgain reports whether a difference comes from a server that has issued a credential
// more often than in the reference. Such credentials need not be random.
func (m *comparison) isIssuedAgain(d state.Difference) bool {
	got := sharedWithOutside(m.Trace)
	var follows bool
	for p := range sharedWithOutside(m.reference) {
		text, agrees := got[p]
		if !agrees && m.reference.Final.Has(p.ID) {
			return false
		}
		given := slices.ContainsFunc(m.Trace.Values().All, func(v *trace.Value) bool { return v.Given && strings.Contains(text, v.Text) })
		if agrees && !given && !m.reference.Values().Holds(text) {
			// The store may count the credentials that it issued, or keep unused ones.
			follows = follows || d.Kind == state.Outside || strings.Contains(d.B, text)
		}
	}
	return follows
}

// neverUsed reports whether the outside store replaces a credential that never reached a
// Secret, in a run where another value of that key does.
func neverUsed(t *trace.Trace, p state.Path, old, next string) bool {
	inSecret := func(text string) bool {
		return slices.ContainsFunc(t.Values().All, func(v *trace.Value) bool { return v.Kind == "Secret" && v.Stored && strings.Contains(v.Text, text) })
	}
	return p.Kind == state.Outside && next != "" && !inSecret(old) &&
		slices.ContainsFunc(t.Values().All, func(v *trace.Value) bool { return v.Path == p && inSecret(v.Text) })
}
