package rule

import (
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// isStamp reports whether a difference is one between digests, times or numbers, in a pod
// template or in an object's metadata.
func isStamp(d state.Difference) bool {
	inMetadata := strings.HasPrefix(d.Field, "annotations.") || strings.HasPrefix(d.Field, "labels.")
	return (d.InPodTemplate() || inMetadata) && (!d.InA || guess.Derived(d.A)) && (!d.InB || guess.Derived(d.B))
}

// causes splits differences into root causes and their echoes. An echo is a difference that
// follows from another: a checksum in a pod template, a status, a file that contains a
// changed password, or a field of an object that only one side has.
func causes(diff []state.Difference) (kept, echoes []state.Difference) {
	// Only the lowest level that has a difference counts as a cause.
	level := func(d state.Difference) int {
		switch {
		case d.InStatus():
			return 3
		case isStamp(d) && !d.InPodTemplate():
			return 2
		case isStamp(d):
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
	return c.splitInto(f, kept, echoes)
}

func (c *Case) splitInto(f Finding, kept, echoes []state.Difference) (out []Finding) {
	f.whole = f.Diff
	f.Diff = nil
	for _, d := range echoes {
		f.Echoes = append(f.Echoes, c.place(d.Path))
	}
	for _, d := range kept {
		f.Path = d.Path
		f.Place = c.place(d.Path)
		i := slices.IndexFunc(out, func(o Finding) bool { return o.Place == f.Place })
		if i < 0 {
			i = len(out)
			out = append(out, f)
		}
		out[i].Diff = append(out[i].Diff, d)
	}
	return out
}
