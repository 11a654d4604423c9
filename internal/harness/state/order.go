package state

import "slices"

// sortedByValue reports whether the order of the parts at p is determined by the random
// values in them, as in a sorted list of tokens. It is false for map order.
//
// It takes each pair of runs with different orders, and writes each run's values in both
// orders. If the parts are sorted, a run's own order gives the lesser text for both runs,
// or the greater text for both. With map order, at most about half of the pairs agree in
// this way. Three quarters are enough, because some encoders sort digits as numbers.
func (s Sample) sortedByValue(p Path) bool {
	letters := make([]string, len(s.Views))
	for i, view := range s.Views {
		letters[i] = sortedBytes(view[p])
	}
	ownIsLess := func(run int, other string) bool {
		return s.unmask[run].Replace(s.Views[run][p]) < s.unmask[run].Replace(other)
	}
	pairs, agree := 0, 0
	for i, a := range s.Views {
		for j, b := range s.Views[:i] {
			if a[p] == b[p] || letters[i] != letters[j] {
				continue
			}
			pairs++
			if ownIsLess(i, b[p]) == ownIsLess(j, a[p]) {
				agree++
			}
		}
	}
	return agree*4 > pairs*3
}

// anagrams reports whether all runs have the same bytes at p, in any order. This detects a
// large map, which has too many orders for any of them to repeat.
func anagrams(views []View, p Path) bool {
	first := sortedBytes(views[0][p])
	return !slices.ContainsFunc(views[1:], func(view View) bool { return sortedBytes(view[p]) != first })
}

func sortedBytes(text string) string {
	b := []byte(text)
	slices.Sort(b)
	return string(b)
}
