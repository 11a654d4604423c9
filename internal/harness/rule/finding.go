package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Finding is a violation of a rule, with the run that shows it. A check sets Path, At and What,
// and whichever other fields it has a use for. [Case.Judge] completes it.
type Finding struct {
	Rule Name
	// Check has made the finding for the rule By, which may explain Rule.
	Check *Check
	By    Name
	// Note is the reason why this is only a note. It is nil for a finding proper.
	Note  *Exemption
	Path  state.Path
	Place Place
	What  string
	Plan  schedule.Schedule
	Trace *trace.Trace
	At    trace.At

	Diff   []state.Difference
	Sides  [2]string // the labels for the two sides of Diff
	Quote  string    // the text that contains a leaked value
	Panic  *trace.Panic
	Advice string
	// Echoes are places that changed only because Place did.
	Echoes []Place
	// Also lists the findings that were merged into this one.
	Also []Finding

	excuse string             // the name of an exemption that the check has seen to apply
	fact   trace.Fact         // what the finding is about, for its exemptions
	value  *trace.Value       // the same, for a leak
	whole  []state.Difference // the comparison of which Diff is a part
}

var beforeAfter = [2]string{"before", "after"}

// ID returns an identifier that is the same for the same bug with every seed. For merged
// findings it lists each between braces.
func (f Finding) ID() string {
	if len(f.Also) == 0 {
		return strings.TrimSuffix(string(f.Rule)+":"+f.Place.String(), ":")
	}
	var places, objects []string
	oneField := true
	for _, member := range append([]Finding{f}, f.Also...) {
		places = append(places, member.Place.String())
		objects = append(objects, member.Place.Object())
		oneField = oneField && member.Place.Field == f.Place.Field
	}
	list := func(all []string) string { return "{" + strings.Join(slices.Sorted(slices.Values(all)), ",") + "}" }
	if oneField {
		return string(f.Rule) + ":" + Place{Kind: list(objects), Field: f.Place.Field}.String()
	}
	return string(f.Rule) + ":" + list(places)
}

// Site returns where the operator's code last wrote the finding's field or, failing that, last
// wrote or tried to write its object. It is empty if that is unknown.
func (f Finding) Site() trace.Stack {
	var field, object, outside trace.Stack
	for _, e := range f.Trace.Entries {
		if e.Line > f.At.Line {
			break
		}
		switch fact := e.Fact.(type) {
		case trace.OutsideWrite:
			outside = fact.Site
		case trace.Failed:
			if fact.ID == f.Path.ID && (object == nil || f.Path.Field == refused) {
				object = fact.Site
			}
		case trace.Write:
			if fact.Kind == state.Outside {
				fact.Site = outside
			}
			if !fact.ByOperator || fact.ID != f.Path.ID {
				continue
			}
			object = fact.Site
			if slices.ContainsFunc(fact.Diff, func(d state.Difference) bool { return d.Path == f.Path || samePath(f.Diff, d) }) {
				field = fact.Site
			}
		}
	}
	if field == nil {
		return object
	}
	return field
}

// LastError returns the last error of a reconcile up to the finding, or "".
func (f Finding) LastError() (text string) {
	for at, r := range trace.All[trace.Reconciled](f.Trace) {
		if at.Line <= f.At.Line && r.Err != "" {
			text = r.Err
		}
	}
	return text
}
