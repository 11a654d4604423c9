package state

import (
	"regexp"
	"slices"
	"strings"
)

// conflict returns two masked values that random parts cannot make one text of.
func conflict(values []string) (a, b string, ok bool) {
	for i, a := range values {
		for _, b := range values[i+1:] {
			if !compatible(unquotedLines(a), unquotedLines(b)) {
				return a, b, true
			}
		}
	}
	return "", "", false
}

func compatible(x, y []string) bool {
	if align(x, y, anyLine, noLine) || align(x, y, noLine, anyLine) {
		return true
	}
	// An unknown escape may hide one password's line in x, and another's in y.
	// Masks on both sides must not hide more, such as the order of all between them.
	reordered := slices.Equal(slices.Sorted(slices.Values(x)), slices.Sorted(slices.Values(y)))
	return !reordered && align(x, y, mask.MatchString, mask.MatchString)
}

func anyLine(string) bool { return true }
func noLine(string) bool  { return false }

// A random value decides how it has to be quoted, and an escaped character at
// either end of it leaves a trace beside its mask.
var quotedMask = regexp.MustCompile(`[^\pL\pN\n‹›]*(‹[^›]*›)(amp;)?[^\pL\pN\n‹›]*`)

func unquotedLines(value string) []string {
	return strings.Split(quotedMask.ReplaceAllString(value, "$1"), "\n")
}

// align reports whether x and y match line by line. A line of x that is one mask
// stands for one line of y or more that xHides accepts, and the other way round.
func align(x, y []string, xHides, yHides func(string) bool) bool {
	// matched[j] says that x so far matches the first j lines of y.
	matched := make([]bool, len(y)+1)
	matched[0] = true
	yWild := make([]bool, len(y))
	for j, b := range y {
		yWild[j] = IsMask(b)
	}
	for _, a := range x {
		next := make([]bool, len(y)+1)
		xWild := IsMask(a)
		for j, b := range y {
			next[j+1] = matched[j] && sameLine(a, b) ||
				xWild && (matched[j] || next[j]) && xHides(b) ||
				yWild[j] && (matched[j] || matched[j+1]) && yHides(a)
		}
		matched = next
	}
	return matched[len(y)]
}

// sameLine lets a time stand for any mask: a random number can look like one.
func sameLine(a, b string) bool {
	if a == b || !strings.Contains(a, Time) && !strings.Contains(b, Time) {
		return a == b
	}
	return mask.ReplaceAllString(a, Time) == mask.ReplaceAllString(b, Time)
}
