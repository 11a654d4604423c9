package trace

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// ShortestValue is the minimum length of a tracked value. Shorter values occur in other
// text by chance.
const ShortestValue = 6

// Values is every value that was in a Secret or in the outside store.
type Values struct {
	All []*Value
	// Inputs is the text that the user wrote outside Secret data. It is not confidential.
	Inputs string

	counts map[state.Path]int
	short  []string // passwords that are too short for All
}

// A Value is one value of one key.
type Value struct {
	state.Path
	Text   string
	Given  bool // written by someone other than the operator
	Stored bool // stored at this path; false if the write failed
	Novel  bool // contains no value that was stored earlier

	version string // tells a later value of the key from the first in a mask
}

func valuesOf(t *Trace) *Values {
	v := &Values{counts: map[state.Path]int{}}
	var inputs strings.Builder
	for _, e := range t.Entries {
		switch f := e.Fact.(type) {
		case Write:
			v.stored(f.Diff, !f.ByOperator)
		case Failed:
			for _, key := range slices.Sorted(maps.Keys(f.Data)) {
				v.add(state.Path{ID: f.ID, Field: "data." + key}, string(f.Data[key]))
			}
		case Input:
			inputs.WriteString(f.Namespace + "/" + f.Name + "\n")
			fields := state.Between(state.Object{}, f.Object)
			for _, d := range fields {
				inputs.WriteString(d.Field + "\n")
				if _, secret := d.DataKey(); !secret {
					inputs.WriteString(d.B + "\n")
				}
			}
			v.stored(fields, true)
		}
	}
	v.Inputs = inputs.String()
	return v
}

func (v *Values) stored(diff []state.Difference, given bool) {
	diff = slices.DeleteFunc(slices.Clone(diff), func(d state.Difference) bool { _, secret := d.DataKey(); return !secret })
	// Add short values first, because a long value may contain one from the same write.
	slices.SortStableFunc(diff, func(a, b state.Difference) int { return cmp.Compare(len(a.B), len(b.B)) })
	for _, d := range diff {
		if known := v.add(d.Path, d.B); known != nil && !known.Stored {
			known.Stored = true
			known.Given = given
		}
	}
}

func (v *Values) add(p state.Path, text string) *Value {
	if len(text) < ShortestValue || text == TheirValue {
		if guess.Password(p.Field) && !slices.Contains(append([]string{"", "true", "false", TheirValue}, v.short...), text) {
			v.short = append(v.short, text)
		}
		return nil
	}
	if known := v.Find(p, text); known != nil {
		return known
	}
	novel := !slices.ContainsFunc(v.All, func(known *Value) bool { return known.Stored && strings.Contains(text, known.Text) })
	added := &Value{Path: p, Text: text, Novel: novel}
	v.All = append(v.All, added)
	v.counts[p]++
	if n := v.counts[p]; n > 1 {
		added.version = fmt.Sprintf(", value %d", n)
	}
	return added
}

// Find returns the value with that text at p, or nil.
func (v *Values) Find(p state.Path, text string) *Value {
	for _, known := range v.All {
		if known.Path == p && known.Text == text {
			return known
		}
	}
	return nil
}

// Holds reports whether text was the value of any key.
func (v *Values) Holds(text string) bool {
	return slices.ContainsFunc(v.All, func(known *Value) bool { return known.Text == text })
}

// Scrub masks every known value in text, in all of its encodings.
func (v *Values) Scrub(text string) string {
	var parts []*Value
	for _, known := range v.All {
		parts = append(append(parts, known), known.parts()...)
	}
	// Mask long values first, because they may contain short ones.
	slices.SortStableFunc(parts, func(a, b *Value) int { return cmp.Compare(len(b.Text), len(a.Text)) })
	for _, known := range parts {
		key, _ := known.DataKey()
		inPlainSight := !guess.ConfidentialKey(key) && (guess.PlainWord(known.Text) || strings.Contains(v.Inputs, known.Text))
		if len(known.Text) > 2*len(text) || inPlainSight || strings.EqualFold(known.Text, key) {
			continue
		}
		for _, form := range known.Forms() {
			text = strings.ReplaceAll(text, form, "‹"+strings.TrimPrefix(known.Name+"/"+key, "/")+known.version+"›")
		}
	}
	for _, short := range v.short { // It may be a part of any word by chance.
		text = regexp.MustCompile(`(^|[^\pL\pN])`+regexp.QuoteMeta(strings.ToValidUTF8(short, "?"))+`($|[^\pL\pN])`).ReplaceAllString(text, "$1‹password›$2")
	}
	return text
}

// parts returns the lines of a multi-line value, and the values of any settings in it that
// are named like a password, and the words of a password. A parser's error may quote only one of them.
func (v *Value) parts() (parts []*Value) {
	for line := range strings.Lines(v.Text) {
		texts := []string{strings.TrimSpace(line)}
		if guess.Password(v.Field) && !strings.Contains(v.Text, "-----BEGIN ") {
			texts = append(texts, state.Word.FindAllString(line, -1)...)
		}
		if name := state.SettingName(line); guess.ConfidentialKey(strings.Trim(name, "\"'=: \t")) {
			texts = append(texts, strings.Trim(line[len(name):], "\"', \t\r\n"))
		}
		for _, text := range texts {
			if len(text) >= ShortestValue && text != v.Text && !guess.PlainWord(text) {
				parts = append(parts, &Value{Path: v.Path, Text: text, version: v.version})
			}
		}
	}
	return parts
}

// Forms returns the encodings of the value to search for.
func (v *Value) Forms() []string {
	forms := state.Forms(v.Text)
	if trimmed := strings.TrimSpace(v.Text); trimmed != v.Text && len(trimmed) >= ShortestValue && !guess.PlainWord(trimmed) {
		forms = append(forms, trimmed)
	}
	return forms
}
