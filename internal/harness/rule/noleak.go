package rule

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// NoLeak is broken when a Secret's value reaches metadata, an object of another kind, an event, an error or a log.
var NoLeak = define(Rule{
	Name: "no-leak", Harm: 95, Trials: everyTrial,
	Advice: "A value, a whole object or a parser's error is formatted into text. " +
		"Give names and sizes instead. If the value is not confidential, list its key in Subject.Public.",
})

func init() { NoLeak.Check = checkNoLeak }

func checkNoLeak(c *Case) ([]Finding, error) {
	c.Tally.evaluate(NoLeak)
	return c.confirmLeaks(NoLeak)
}

var publicPEM = regexp.MustCompile(`^(\s*-----BEGIN (CERTIFICATE|CERTIFICATE REQUEST|(RSA )?PUBLIC KEY|X509 CRL)-----[^-]*-----END [A-Z0-9 ]+-----)+\s*$`).MatchString

// A sink is a text that the operator emitted, or a field that it set.
type sink struct {
	medium trace.Medium // empty for a field
	path   state.Path
	text   string
}

// A leak is a value that was found where it should not be.
type leak struct {
	value *trace.Value
	sink  sink
	at    trace.At
	// sure means that the value is known to be confidential. Any other value counts only if
	// a second run shows that it is random.
	sure bool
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

// leaks searches the sinks for each secret value. For CrashSafe, it instead searches other
// objects for values that were never stored.
func (c *Case) leaks(t *trace.Trace, rule *Rule) []leak {
	values := t.Values()
	if rule == CrashSafe && !slices.ContainsFunc(values.All, func(v *trace.Value) bool { return !v.Stored }) {
		return nil
	}
	var found []leak
	x := exposureOf(t)
	for _, v := range values.All {
		key, _ := v.DataKey()
		declared := listed(c.Confidential, v.Path)
		named := guess.Password(key)
		if !declared && (listed(c.Public, v.Path) || guess.PublicKey(key) || publicPEM(v.Text) || v.Given && (!named || guess.PlainWord(v.Text))) {
			continue
		}
		if strings.Contains(values.Inputs, v.Text) || v.Given && repetitive(v.Text) || !named && !declared && state.IsTime(v.Text) {
			continue
		}
		lost := !v.Stored && v.Novel && !x.fromServer(v) && (named || declared || listed(c.Stable, v.Path))
		if rule == CrashSafe && !lost || rule == NoLeak && !named && !declared && x.fromServer(v) {
			continue
		}
		forms := v.Forms()
		if rule == CrashSafe {
			sum := sha256.Sum256([]byte(v.Text))
			forms = append(forms, hex.EncodeToString(sum[:6]))
		}
		forms = slices.DeleteFunc(forms, func(form string) bool { return !strings.Contains(x.all, form) })
		for _, s := range x.sinks {
			if !slices.ContainsFunc(forms, func(form string) bool { return strings.Contains(s.text, form) }) {
				continue
			}
			_, inSecret := s.path.DataKey()
			if s.path.Kind == state.Outside && !sentAfterFailure(t, v) {
				continue
			}
			if passedOn := lost && s.medium == "" && s.path.ID != v.ID; passedOn == (rule == CrashSafe) && (passedOn || !inSecret) {
				found = append(found, leak{v, s, x.at[s], rule == NoLeak && (v.Given || declared)})
			}
		}
	}
	return found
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

// repetitive reports whether text has fewer than four distinct characters, as the first
// values that rapid generates often do.
func repetitive(text string) bool {
	chars := []rune(text)
	slices.Sort(chars)
	return len(slices.Compact(chars)) < 4
}

// confirmLeaks returns one finding for each sink, naming the first value found in it.
func (c *Case) confirmLeaks(rule *Rule) (found []Finding, _ error) {
	var second *trace.Trace
	var again []leak
	reported := map[sink]bool{}
	for _, e := range c.leaks(c.Trace, rule) {
		if reported[e.sink] {
			continue
		}
		f := c.describeLeak(rule, e)
		if !c.Wanted(rule, f.Place) {
			reported[e.sink] = true
			continue
		}
		if !e.sure {
			if second == nil {
				var err error
				if second, err = c.secondRun(); err != nil {
					return nil, err
				}
				again = c.leaks(second, rule)
			}
			// The second run must leak a different value of the same field.
			isNew := func(o leak) bool {
				return o.value.Field == e.value.Field && c.confidentialPart(second, o.value) != c.confidentialPart(c.Trace, e.value)
			}
			if second.Values().Holds(e.value.Text) || !slices.ContainsFunc(again, isNew) {
				c.Tally.exempt(rule, "a value that is the same in every run")
				continue
			}
		}
		reported[e.sink] = true
		found = append(found, f)
	}
	return found, nil
}

func (c *Case) describeLeak(rule *Rule, e leak) Finding {
	f := Finding{Rule: rule, At: e.at}
	where := string(e.sink.medium)
	if e.sink.medium != "" {
		f.Place = c.place(e.value.Path)
		f.Quote = e.sink.text
		f.Place.Field += ":" + e.sink.medium.Noun()
	} else {
		where = e.sink.path.Field + " of " + e.sink.path.ID.String()
		f.Place = c.place(e.sink.path)
		f.Diff = []state.Difference{{Path: e.sink.path, B: e.sink.text, InB: true}}
		f.Sides = [2]string{"before", "after"}
	}
	key, _ := e.value.DataKey()
	f.What = fmt.Sprintf("the value of %q in %s reaches %s", key, e.value.ID, where)
	if rule == CrashSafe {
		f.What = fmt.Sprintf("a value of %q that was never stored in %s reaches %s", key, e.value.ID, where)
	}
	return f
}
