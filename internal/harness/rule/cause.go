package rule

import (
	"regexp"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// derived matches a digest, a number, a time or a mask.
var derived = regexp.MustCompile(`^\d+$|[0-9a-f]{8}|[[:alnum:]+/_-]*\d[[:alnum:]+/_-]{15,}$|\d\d:\d\d:\d\d|‹`).MatchString

// causes splits differences into root causes and their echoes. An echo is a difference that
// follows from another: a checksum in a pod template, a status, a file that contains a
// changed password, or a field of an object that only one side has.
func causes(diff []state.Difference) (kept, echoes []state.Difference) {
	// Only the lowest level that has a difference counts as a cause.
	level := func(d state.Difference) int {
		stamp := !strings.HasPrefix(d.Field, "data.") && (d.InPodTemplate() || strings.HasPrefix(d.Field, "annotations.") || strings.HasPrefix(d.Field, "labels.")) &&
			(!d.InA || derived(d.A)) && (!d.InB || derived(d.B))
		switch {
		case d.InStatus():
			return 3
		case stamp && !d.InPodTemplate():
			return 2
		case stamp:
			return 1
		}
		return 0
	}
	first := 3
	whole := map[state.ID]bool{}
	var values []state.Difference
	for _, d := range diff {
		first = min(first, level(d))
		whole[d.ID] = whole[d.ID] || d.Field == state.Exists
		if _, ok := d.DataKey(); ok && len(d.A) >= trace.ShortestValue && len(d.B) >= trace.ShortestValue {
			values = append(values, d)
		}
	}
	for _, d := range diff {
		holds := func(v state.Difference) bool {
			return len(v.A) < len(d.A) && strings.Contains(d.A, v.A) && strings.Contains(d.B, v.B)
		}
		if level(d) > first || whole[d.ID] && d.Field != state.Exists || slices.ContainsFunc(values, holds) {
			echoes = append(echoes, d)
		} else {
			kept = append(kept, d)
		}
	}
	return kept, echoes
}

// split returns a copy of f for each place among the causes of its Diff.
func (c *Case) split(f Finding) []Finding {
	kept, echoes := causes(f.Diff)
	for _, d := range echoes {
		f.Echoes = append(f.Echoes, c.place(d.Path))
	}
	var out []Finding
	for _, d := range kept {
		place := c.place(d.Path)
		i := slices.IndexFunc(out, func(f Finding) bool { return f.Place == place })
		if i < 0 {
			i = len(out)
			f.Place = place
			f.Diff = nil
			out = append(out, f)
		}
		out[i].Diff = append(out[i].Diff, d)
	}
	return out
}
