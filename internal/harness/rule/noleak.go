package rule

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// leakedValues finds a Secret's value in metadata, an object of another kind, an event, an error or a log.
var leakedValues = &Check{
	Trials: schedule.Trials(schedule.Upgrade), Find: findLeaks,
	Advice: "A value, a whole object or a parser's error is formatted into text. " +
		"Give names and sizes instead. If the value is not confidential, list its key in " + option.Public + ".",
	Exemptions: []Exemption{
		{Name: "public", Reason: "The key is in " + option.Public + " or is named like `username`, `role`, `host` or `ca.crt`, or the value is a time, a certificate or a public key."},
		{Name: "not-a-password", Reason: "The user's value is a plain word, or its key does not end like `password`, `secret`, `token` or `key`."},
		{Name: "in-plain-sight", Reason: "The value is visible in the owner, or is a UID or an object's name."},
		{Name: "not-random", Reason: "The operator writes the same value in every run."},
	},
}

// lostValues finds a value that was never stored in its Secret, and that reaches another object.
var lostValues = &Check{
	When: isFaulty, Find: findLostValues, Advice: crashAdvice,
	Exemptions: []Exemption{
		{
			Name: "server-had-it-first", Reason: "The outside store got a value before its write to the Secret failed. The two only have to agree in the end.",
			Finding: func(c *Case, f Finding) bool {
				return f.Path.Kind == state.Outside && !sentAfterFailure(c.Trace, f.value)
			},
		},
		{
			Name: "nothing-lost", Reason: "The value that was never stored is public, or is the same in every run.",
			Finding: func(c *Case, f Finding) bool {
				return c.whyPublic(exposureOf(c.Trace), f.value) != "" || c.rerun(trace.Deletion).Values().Holds(f.value.Text)
			},
		},
	},
}

// A sink is a text that the operator emitted, or a field that it set.
type sink struct {
	medium trace.Medium // empty for a field
	path   state.Path
	text   string
}

func (s sink) String() string {
	return cmp.Or(string(s.medium), s.path.Field+" of "+s.path.ID.String())
}

// An exposure is everything that the operator emitted or set in one run.
type exposure struct {
	sinks []sink
	at    map[sink]trace.At
	uids  []string
	names []string
	all   string // the text of all sinks, concatenated
}

func exposureOf(t *trace.Trace) *exposure {
	x := &exposure{at: map[sink]trace.At{}}
	var all strings.Builder
	add := func(at trace.At, s sink) {
		if _, seen := x.at[s]; !seen && len(s.text) >= trace.ShortestValue {
			x.at[s] = at
			x.sinks = append(x.sinks, s)
			all.WriteString(s.text + "\x00")
		}
	}
	for _, e := range t.Entries {
		switch f := e.Fact.(type) {
		case trace.Text:
			add(e.At, sink{medium: f.Medium, text: f.Text})
		case trace.Write:
			if f.Created || f.Replaced {
				x.uids = append(x.uids, f.UID)
			}
			for _, d := range f.Diff {
				switch {
				case !f.ByOperator || !d.InB:
				case d.Field == state.Exists:
					x.names = append(x.names, d.Name)
					add(e.At, sink{path: state.Path{ID: d.ID, Field: "name"}, text: d.Name})
				default:
					add(e.At, sink{path: d.Path, text: d.B})
				}
			}
		}
	}
	x.all = all.String()
	return x
}

// fromServer reports whether a value is or contains a UID or a generated name. These are
// random but not confidential.
func (x *exposure) fromServer(v *trace.Value) bool {
	return slices.ContainsFunc(x.uids, func(uid string) bool { return strings.Contains(v.Text, uid) || strings.Contains(uid, v.Text) }) ||
		slices.ContainsFunc(x.names, func(name string) bool {
			return len(name) >= trace.ShortestValue && (strings.Contains(name, v.Text) || strings.HasPrefix(v.Text, name+"."))
		})
}

// containing returns the sinks that contain one of the forms.
func (x *exposure) containing(forms []string) (found []sink) {
	forms = slices.DeleteFunc(forms, func(form string) bool { return !strings.Contains(x.all, form) })
	for _, s := range x.sinks {
		if slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(s.text, form) }) {
			found = append(found, s)
		}
	}
	return found
}

// whyPublic returns the exemption under which a value is not confidential, or "".
func (c *Case) whyPublic(x *exposure, v *trace.Value) string {
	key, _ := v.DataKey()
	switch {
	case strings.Contains(c.Trace.Values().Inputs, v.Text):
		return "in-plain-sight"
	case v.Given && guess.Repetitive(v.Text):
		return "not-a-password"
	case listed(c.Confidential, v.Path):
	case listed(c.Public, v.Path), guess.PublicKey(key), guess.PublicPEM(v.Text), !guess.Password(key) && state.IsTime(v.Text):
		return "public"
	case v.Given && (!guess.Password(key) || guess.PlainWord(v.Text)):
		return "not-a-password"
	case !guess.Password(key) && x.fromServer(v):
		return "in-plain-sight"
	}
	return ""
}

// passesOn reports whether a sink is another object, and has a credential that was never stored.
func (c *Case) passesOn(x *exposure, v *trace.Value, s sink) bool {
	isCredential := c.isConfidential(v.Path) || listed(c.Stable, v.Path)
	return !v.Stored && v.Novel && isCredential && !x.fromServer(v) && s.medium == "" && s.path.ID != v.ID
}

// isRandom reports whether a second run exposes a different value of the same field.
func (c *Case) isRandom(v *trace.Value) bool {
	second := c.rerun(trace.Deletion)
	x := exposureOf(second)
	return !second.Values().Holds(v.Text) && slices.ContainsFunc(second.Values().All, func(o *trace.Value) bool {
		return o.Field == v.Field && c.confidentialPart(second, o) != c.confidentialPart(c.Trace, v) && slices.ContainsFunc(x.containing(o.Forms()), func(s sink) bool {
			_, inSecret := s.path.DataKey()
			return !inSecret
		})
	})
}

// findLeaks returns one finding for each sink, which names the first confidential value in it.
func findLeaks(c *Case) (found []Finding) {
	x, reported := exposureOf(c.Trace), map[sink]bool{}
	for _, v := range c.Trace.Values().All {
		for _, s := range x.containing(v.Forms()) {
			if _, inSecret := s.path.DataKey(); inSecret || reported[s] || c.passesOn(x, v, s) {
				continue
			}
			f := c.leak("the value of %q in %s reaches %s", v, s, x.at[s])
			f.excuse = c.whyPublic(x, v)
			declared := v.Given || listed(c.Confidential, v.Path)
			if f.excuse == "" && !declared && c.Wanted(NoLeak, f.Place) && !c.isRandom(v) {
				f.excuse = "not-random"
			}
			found = append(found, f)
			if f.excuse != "" {
				break // The value is the same for every sink.
			}
			reported[s] = true
		}
	}
	return found
}

func findLostValues(c *Case) (found []Finding) {
	var x *exposure
	for _, v := range c.Trace.Values().All {
		if v.Stored {
			continue
		}
		if x == nil {
			x = exposureOf(c.Trace)
		}
		sum := sha256.Sum256([]byte(v.Text))
		for _, s := range x.containing(append(v.Forms(), hex.EncodeToString(sum[:6]))) {
			if c.passesOn(x, v, s) {
				found = append(found, c.leak("a value of %q that was never stored in %s reaches %s", v, s, x.at[s]))
			}
		}
	}
	return found
}

func (c *Case) leak(format string, v *trace.Value, s sink, at trace.At) Finding {
	key, _ := v.DataKey()
	f := Finding{At: at, What: fmt.Sprintf(format, key, v.ID, s), value: v}
	if s.medium != "" {
		f.Place = c.place(v.Path)
		f.Place.Field += ":" + s.medium.Noun()
		f.Quote = s.text
		return f
	}
	f.Path = s.path
	f.Place = c.place(s.path)
	f.Diff = []state.Difference{{Path: s.path, B: s.text, InB: true}}
	f.Sides = beforeAfter
	return f
}

// sentAfterFailure reports whether the operator wrote to the outside store after it failed
// to store v. If not, the store had the value first, because it issued the value or was
// updated before its clients. It is then enough that the store and the Secret agree in the
// end.
func sentAfterFailure(t *trace.Trace, v *trace.Value) bool {
	failed := false
	for _, e := range t.Entries {
		switch f := e.Fact.(type) {
		case trace.Failed:
			key, _ := v.DataKey()
			failed = failed || f.ID == v.ID && string(f.Data[key]) == v.Text
		case trace.OutsideWrite:
			if failed {
				return true
			}
		case trace.Reconciled:
			if failed {
				return false
			}
		}
	}
	return true
}

// confidentialPart returns a value without the times and public values in it. For example,
// a random user name does not make a URL confidential.
func (c *Case) confidentialPart(t *trace.Trace, v *trace.Value) string {
	if key, _ := v.DataKey(); guess.ConfidentialKey(key) || listed(c.Confidential, v.Path) {
		return v.Text
	}
	text := v.Text
	for _, other := range t.Values().All {
		if key, _ := other.DataKey(); (guess.PublicKey(key) || listed(c.Public, other.Path)) && !listed(c.Confidential, other.Path) {
			text = strings.ReplaceAll(text, other.Text, "")
		}
	}
	return state.MaskTimes(text)
}
