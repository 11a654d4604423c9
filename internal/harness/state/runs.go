package state

import (
	"maps"
	"slices"
	"strings"
)

// Runs returns the final states of the first n runs of one schedule, or nil if
// one has none.
type Runs func(n int) ([]State, error)

// A Focus says which differences are of interest. The zero value takes all.
type Focus struct {
	// Skip reports whether a field alone is no reason for more runs.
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

// An Effort says how many runs it takes to suspect a fault, and to report it.
type Effort struct {
	differ   []int // for each side
	unsteady []int
	// plain is enough for a difference that luck has shown no part in.
	plain int
	// early accepts two outcomes as soon as each has come back often.
	early bool
}

var (
	// Careful is for cheap runs. A check makes hundreds of comparisons, and a
	// project many checks, so a coin that a correct controller tosses does fall
	// one way 8 times and then the other way 8 times. For 24 times each, the odds
	// are 1 in 2^47.
	Careful = Effort{differ: []int{2, 8, 24}, unsteady: []int{16, 64}}
	// Thrifty is for costly runs, of which there are far fewer to compare.
	Thrifty = Effort{differ: []int{2, 3, 6, 12}, unsteady: []int{10, 16, 24, 32, 48}, plain: 3, early: true}
	// Hasty is for shrinking, whose result is then confirmed.
	Hasty = Effort{differ: []int{2}, unsteady: []int{16}}
)

// Suspect returns how many runs of one schedule are enough to suspect that it is unsteady.
func (e Effort) Suspect() int { return e.unsteady[0] }

// oftenEnough is how many times a random value does not come back.
const oftenEnough = 4

// byChance is the most runs out of n in which one short random value may occur.
func byChance(n int) int { return 1 + n/24 }

// A Comparer decides how many runs a verdict needs. It remembers the places that
// hold random values, so that most verdicts take two. The zero value is ready.
type Comparer struct {
	random map[string]bool
	varied map[string]bool // fields that differed between runs of one schedule, once masked
}

// Differ returns the fields of interest in which two schedules always end
// differently. It makes more runs only while some remain.
func (c *Comparer) Differ(a, b Runs, focus Focus, effort Effort) ([]Difference, error) {
	var diff []Difference
	for _, n := range slices.Concat([]int{1}, effort.differ) {
		as, err := a(n)
		if as == nil {
			return nil, err
		}
		bs, err := b(n)
		if bs == nil {
			return nil, err
		}
		if n == 1 {
			if c.alike(as[0], bs[0], focus) {
				return nil, nil
			}
			continue
		}
		diff = focus.pick(Differences(c.sample(as), c.sample(bs)))
		if len(diff) == 0 || n == effort.plain && !slices.ContainsFunc(diff, c.chancy) {
			break
		}
	}
	return diff, nil
}

// chancy reports whether luck could be behind a difference.
func (c *Comparer) chancy(d Difference) bool {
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

// without returns s less the fields to skip, and less those that other has too.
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

// Glance is Unsteady, unless the first two runs give no cause for it.
func (c *Comparer) Glance(runs Runs, focus Focus, effort Effort) ([]Difference, error) {
	states, err := runs(2)
	if states == nil || c.alike(states[0], states[1], focus) {
		return nil, err
	}
	return c.Unsteady(runs, focus, effort)
}

// Unsteady returns the fields that vary between runs of one schedule in a way
// that randomness does not explain, each with two of its values.
func (c *Comparer) Unsteady(runs Runs, focus Focus, effort Effort) ([]Difference, error) {
	var diff []Difference
	for _, n := range effort.unsteady {
		states, err := runs(n)
		if states == nil {
			return nil, err
		}
		sample := c.sample(states)
		all := sample.unsteady()
		c.learn(sample, all)
		diff = focus.pick(all)
		if len(diff) == 0 || effort.early && !slices.ContainsFunc(diff, func(d Difference) bool { return !sample.recurs(d) }) {
			break
		}
	}
	return diff, nil
}

// recurs reports whether both sides of a difference came back too often for luck.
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
	return slices.Contains(s.shuffled, d.Path) || min(a, b) >= oftenEnough && !masked
}

// learn notes the places that were random in every run, outside the unsteady fields.
func (c *Comparer) learn(s Sample, unsteady []Difference) {
	if c.random == nil {
		c.random = map[string]bool{}
	}
	for _, place := range slices.Sorted(maps.Keys(s.masked)) {
		if s.masked[place] == len(s.Views) && !slices.ContainsFunc(unsteady, func(d Difference) bool { return place == d.Kind+" "+d.Field }) {
			c.random[place] = true
		}
	}
}
