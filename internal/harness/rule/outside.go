package rule

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/schedule"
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
		given = given || strings.Contains(m.Trace.Values().Inputs, text)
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

// serversPasswords finds a server that has got another password than the one in the Secret.
var serversPasswords = &Check{
	Trials: []schedule.Op{schedule.DeleteOutput, schedule.Premake, schedule.Upgrade}, Final: true,
	When: func(c *Case) bool {
		return !c.Plan.Faulty() && !c.Plan.Contested() && c.Trace.Final.Has(c.Trace.Owners[0]) && c.Trace.Final.Has(state.ID{Kind: state.Outside})
	},
	Find: func(c *Case) []Finding { return c.disagreements(c.Trace) },
	Advice: "The server is told the password only once, or is told another one than is stored. " +
		"Store the password first, and then set the server's from the stored one in every reconcile.",
	Exemptions: []Exemption{
		{
			Name: "says-so", Reason: "The operator reports a problem, and has not made the password in place of a lost one.",
			Run: func(c *Case) bool {
				return problemOf(c.Trace, nil) != "" && !c.Plan.Has(schedule.DeleteOutput, schedule.Recreate)
			},
		},
		{Name: "may-be-a-hash", Reason: "The server's value may be a hash of the password."},
		{
			Name: "rotates-in-stages", Reason: laterReason,
			Finding: func(c *Case, f Finding) bool { return !hasPlace(c.disagreements(c.later()), f) },
		},
	},
}

// disagreements returns the operator's passwords that the outside store lacks, if that has one
// from the operator that no Secret has.
func (c *Case) disagreements(t *trace.Trace) (found []Finding) {
	h, objects, store := historyOf(t), made(t), t.Final.Get(state.ID{Kind: state.Outside})
	var secrets string
	for _, p := range h.keys() {
		if p.Kind == "Secret" {
			secrets += h.now[p] + "\x00"
		}
	}
	passwords := c.passwords(t, h)
	unknown := slices.IndexFunc(passwords, func(v *trace.Value) bool { return v.Kind == state.Outside && !v.Given && !in(secrets)(v) })
	for _, v := range passwords {
		if unknown < 0 || !objects.Has(v.ID) || v.Given || in(allText(store))(v) {
			continue
		}
		theirs := passwords[unknown]
		f := c.finding(t, v.Path, fmt.Sprintf("%q in %s is not in the outside store, which has a password that no Secret has", strings.TrimPrefix(v.Field, "data."), v.ID))
		if len(content.Hashes(theirs.Text)) > 0 && len(theirs.Text) != len(v.Text) {
			f.excuse = "may-be-a-hash"
		}
		found = append(found, f)
	}
	return found
}
