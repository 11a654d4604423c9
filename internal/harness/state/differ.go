package state

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A Difference is a field with two values, A and B. InA and InB say which sides have the
// field.
type Difference struct {
	Path
	A, B     string
	InA, InB bool
}

// Between returns the fields in which two versions of an object differ, in order.
func Between(a, b Object) []Difference {
	var out []Difference
	for field, after := range b.Fields {
		if before, ok := a.Fields[field]; !ok || before != after {
			out = append(out, Difference{Path{b.ID, field}, before, after, ok, true})
		}
	}
	for field, before := range a.Fields {
		if _, ok := b.Fields[field]; !ok {
			out = append(out, Difference{Path: Path{b.ID, field}, A: before, InA: true})
		}
	}
	slices.SortFunc(out, func(x, y Difference) int { return strings.Compare(x.Field, y.Field) })
	return out
}

// Lines returns the lines that only A has, and those that only B has.
func (d Difference) Lines() (onlyA, onlyB []string) {
	only := func(text, other string) []string {
		others := strings.Split(other, "\n")
		return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool { return line == "" || slices.Contains(others, line) })
	}
	return only(d.A, d.B), only(d.B, d.A)
}

// Constant returns the value at p and whether it is present. ok is false if the runs
// disagree on either.
func (s Sample) Constant(p Path) (value string, present, ok bool) {
	value, present = s.Views[0][p]
	for _, view := range s.Views[1:] {
		if v, in := view[p]; v != value || in != present {
			return "", false, false
		}
	}
	return value, present, true
}

// Differences returns the fields that are constant within a and within b, but differ
// between them.
func Differences(a, b Sample) []Difference {
	var out []Difference
	for _, p := range (Sample{Views: []View{a.Views[0], b.Views[0]}}).paths() {
		d := Difference{Path: p}
		var okA, okB bool
		d.A, d.InA, okA = a.Constant(p)
		d.B, d.InB, okB = b.Constant(p)
		if okA && okB && (d.A != d.B || d.InA != d.InB) {
			out = append(out, d)
		}
	}
	return out
}

// alike reports whether two masked runs are equal, and were masked only in places that are
// known to be random. Two runs are enough for this test. Explaining a difference takes
// more.
func (s Sample) alike(random sets.Set[string]) bool {
	return random.IsSuperset(s.places[0]) && random.IsSuperset(s.places[1]) && maps.Equal(s.Views[0], s.Views[1])
}

// varying returns the fields whose variation is not explained by random values. It needs
// about a dozen runs or more.
func (s Sample) varying() []Difference {
	chance := byChance(len(s.Views))
	var out []Difference
	for _, p := range s.paths() {
		counts, present := map[string]int{}, 0
		for _, view := range s.Views {
			if value, ok := view[p]; ok {
				counts[value]++
				present++
			}
		}
		values := slices.Sorted(maps.Keys(counts))
		switch {
		case present <= chance: // The field's own name is random.
		case len(s.Views)-present > chance:
			out = append(out, Difference{Path: p, A: values[0], InA: true})
		case slices.Contains(s.shuffled, p):
			if !s.sortedByValue(p) {
				out = append(out, Difference{p, values[0], values[1], true, true})
			}
		default:
			if a, b, ok := conflict(withoutOutliers(values, counts, chance)); ok && !s.sortedByValue(p) {
				out = append(out, Difference{p, a, b, true, true})
			}
		}
	}
	return s.fromTwoRuns(out)
}

// fromTwoRuns takes all values for an object from the two runs that produced its first
// difference, if they differ there. Otherwise a report could show a combination that no run
// had.
func (s Sample) fromTwoRuns(diff []Difference) []Difference {
	var a, b int
	for i, d := range diff {
		if i == 0 || d.ID != diff[i-1].ID {
			a = slices.IndexFunc(s.Views, func(v View) bool { return v[d.Path] == d.A })
			b = slices.IndexFunc(s.Views, func(v View) bool { return v[d.Path] == d.B })
		}
		if a < 0 || b < 0 || !d.InB {
			continue
		}
		if x, y := s.Views[a][d.Path], s.Views[b][d.Path]; x != y && x != "" && y != "" && !mask.MatchString(x+y) {
			diff[i].A = x
			diff[i].B = y
		}
	}
	return diff
}

// withoutOutliers drops the values that occur in too few runs.
func withoutOutliers(values []string, counts map[string]int, chance int) []string {
	// The last line of a line-wrapped key may contain only one random byte, and so repeats
	// often.
	values = slices.DeleteFunc(values, func(v string) bool { return counts[v] <= 2*chance && strings.Contains(v, Random) })
	// Map order can produce many outcomes that are each rare, so count the rare ones
	// together.
	rare := 0
	for _, v := range values {
		if counts[v] <= chance {
			rare += counts[v]
		}
	}
	return slices.DeleteFunc(values, func(v string) bool { return counts[v] <= chance && rare <= chance })
}
