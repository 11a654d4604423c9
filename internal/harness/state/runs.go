package state

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Runs returns the final states of the first n runs of one schedule. It returns nil if any
// of them has no final state.
type Runs func(n int) []State

// A Focus selects the differences of interest. The zero value selects all of them.
type Focus struct {
	// Skip reports whether a difference in this field alone does not justify more runs.
	Skip func(Path) bool
	// Pick returns the differences that count.
	Pick func([]Difference) []Difference
}

func (f Focus) pick(diff []Difference) []Difference {
	if f.Pick == nil {
		return diff
	}
	return f.Pick(diff)
}

// An Effort sets how many runs it takes to suspect a bug, and how many to report it.
type Effort struct {
	differ  []int // the number of runs for each side, at each stage
	varying []int
	// plain is the number of runs that is enough if nothing suggests that chance caused the
	// difference.
	plain int
	// early accepts two outcomes as soon as each has repeated often enough.
	early bool
}

var (
	// Thorough is for cheap runs. A check makes hundreds of comparisons and a project runs
	// many checks, so a random choice in a correct controller will sometimes go one way 8
	// times and then the other way 8 times. For 24 times each, the odds are 1 in 2^47.
	Thorough = Effort{differ: []int{2, 8, 24}, varying: []int{16, 64}}
	// Reduced is for expensive runs, which are compared far less often.
	Reduced = Effort{differ: []int{2, 3, 6, 12}, varying: []int{10, 16, 24, 32, 48}, plain: 3, early: true}
	// Quick is for shrinking, whose result is confirmed afterwards.
	Quick = Effort{differ: []int{2}, varying: []int{16}}
)

// InitialRuns returns how many runs of one schedule are enough to suspect that its result
// varies.
func (e Effort) InitialRuns() int { return e.varying[0] }

// minRecurrences is the number of occurrences that rules out a random value.
const minRecurrences = 4

// byChance is the most runs out of n in which one short random value may occur.
func byChance(n int) int { return 1 + n/24 }

// A Comparer compares runs, and decides how many it needs. It remembers the places that
// contain random values, so most comparisons need only two runs. The zero value is ready to
// use.
type Comparer struct {
	random sets.Set[string]
	varied map[string]bool // fields that differed between runs of one schedule, even after masking
}

// Differ returns the fields of interest in which two schedules always end differently. It
// requests more runs only while some differences remain.
func (c *Comparer) Differ(a, b Runs, focus Focus, effort Effort) []Difference {
	var diff []Difference
	for _, n := range slices.Concat([]int{1}, effort.differ) {
		as, bs := a(n), b(n)
		if as == nil || bs == nil || n == 1 && c.alike(as[0], bs[0], focus) && !as[0].hasValueFromSpec(bs[0]) {
			return nil
		}
		if n == 1 {
			continue
		}
		diff = focus.pick(Differences(c.sample(as), c.sample(bs)))
		if len(diff) == 0 || n == effort.plain && !slices.ContainsFunc(diff, c.mayBeChance) {
			break
		}
	}
	return diff
}

// mayBeChance reports whether chance could have caused a difference.
func (c *Comparer) mayBeChance(d Difference) bool {
	onlyA, onlyB := d.Lines()
	return c.Varied(d.Path) || d.InA && d.InB && slices.ContainsFunc(onlyA, mask.MatchString) && slices.ContainsFunc(onlyB, mask.MatchString)
}

// Varied reports whether runs of one schedule have differed at p in more than
// their random values.
func (c *Comparer) Varied(p Path) bool { return c.varied[p.Kind+" "+p.Field] }

func (c *Comparer) sample(states []State) Sample {
	s := NewSample(states...)
	for _, view := range s.Views {
		for p := range view {
			if _, _, ok := s.Constant(p); !ok {
				if c.varied == nil {
					c.varied = map[string]bool{}
				}
				c.varied[p.Kind+" "+p.Field] = true
			}
		}
	}
	return s
}

// alike reports whether two states differ only in known random places, and in
// fields that the focus skips.
func (c *Comparer) alike(a, b State, focus Focus) bool {
	return NewSample(a.without(b, focus.Skip), b.without(a, focus.Skip)).alike(c.random)
}

// hasValueFromSpec reports whether a value that other lacks comes from a custom resource's spec.
// It is then not random, even in a place that is if the spec leaves it out.
func (s State) hasValueFromSpec(other State) bool {
	written := sets.Set[string]{}
	for _, obj := range s {
		for field, value := range obj.Fields {
			if obj.Group != "" && strings.HasPrefix(field, "spec.") && len(value) >= minValue && other.Get(obj.ID).Fields[field] == value {
				written.Insert(value)
			}
		}
	}
	return slices.ContainsFunc(s, func(obj Object) bool {
		for p, text := range obj.Data() {
			if written.Has(text) && other.Get(obj.ID).Fields[p.Field] != text {
				return true
			}
		}
		return false
	})
}

// without returns s without the skipped fields and the fields that are the same in other.
func (s State) without(other State, skip func(Path) bool) State {
	others := make(map[ID]map[string]string, len(other))
	for _, obj := range other {
		others[obj.ID] = obj.Fields
	}
	out := make(State, len(s))
	for i, obj := range s {
		out[i] = Object{obj.ID, map[string]string{}}
		for field, value := range obj.Fields {
			p := Path{obj.ID, field}
			if same, ok := others[obj.ID][field]; (!ok || same != value) && (skip == nil || !skip(p)) {
				out[i].Fields[field] = value
			}
		}
	}
	return out
}

// VaryingQuick is like Varying, but returns nothing if the first two runs are alike.
func (c *Comparer) VaryingQuick(runs Runs, focus Focus, effort Effort) []Difference {
	states := runs(2)
	if states == nil || c.alike(states[0], states[1], focus) {
		return nil
	}
	return c.Varying(runs, focus, effort)
}

// Varying returns the fields that vary between runs of one schedule in a way that random
// values do not explain. Each difference contains two of the field's values.
func (c *Comparer) Varying(runs Runs, focus Focus, effort Effort) []Difference {
	var diff []Difference
	for _, n := range effort.varying {
		states := runs(n)
		if states == nil {
			return nil
		}
		sample := c.sample(states)
		all := sample.varying()
		c.learn(sample, all)
		diff = focus.pick(all)
		if len(diff) == 0 || effort.early && !slices.ContainsFunc(diff, func(d Difference) bool { return !sample.recurs(d) }) {
			break
		}
	}
	return diff
}

// recurs reports whether both sides of a difference occurred too often to be chance.
func (s Sample) recurs(d Difference) bool {
	var a, b int
	for _, view := range s.Views {
		switch value, ok := view[d.Path]; {
		case ok && (value == d.A || !d.InB):
			a++
		case ok == d.InB && value == d.B:
			b++
		}
	}
	onlyA, onlyB := d.Lines()
	masked := d.InB && slices.ContainsFunc(slices.Concat(onlyA, onlyB), func(line string) bool { return strings.Contains(line, Random) })
	return slices.Contains(s.shuffled, d.Path) || min(a, b) >= minRecurrences && !masked
}

// learn remembers the places that were random in every run, except for the varying fields.
func (c *Comparer) learn(s Sample, varying []Difference) {
	random := s.places[0].Clone()
	for _, places := range s.places {
		random = random.Intersection(places)
	}
	for _, d := range varying {
		random.Delete(d.Kind + " " + d.Field)
	}
	c.random = c.random.Union(random)
}
