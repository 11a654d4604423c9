package state

import "slices"

// sortedByValue reports whether the order of the parts at p follows from the
// random values among them, as in a sorted list of tokens. Map order does not.
//
// Take two runs with other orders, and write each one's values in both. If the
// parts are sorted, both runs find that their own order gives the lesser text,
// or both the greater. Under map order at most about half of the pairs agree.
// Not all have to, since some encoders sort digits as numbers.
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
			if pairs++; ownIsLess(i, b[p]) == ownIsLess(j, a[p]) {
				agree++
			}
		}
	}
	return agree*4 > pairs*3
}

// anagrams reports whether all runs hold the same bytes at p, in any order.
// A large map has too many orders for one to come back, but it shows this way.
func anagrams(views []View, p Path) bool {
	first := sortedBytes(views[0][p])
	return !slices.ContainsFunc(views[1:], func(view View) bool { return sortedBytes(view[p]) != first })
}

func sortedBytes(text string) string {
	b := []byte(text)
	slices.Sort(b)
	return string(b)
}
