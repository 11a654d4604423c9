package state

import (
	"regexp"
	"slices"
	"strings"
)

// conflict returns two masked values that differ in more than their random parts.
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
	// An unknown escaping scheme may mask one password's line in x and another's in y, so
	// allow masks on both sides. They must not hide anything else, such as a different
	// order of the lines between them.
	reordered := slices.Equal(slices.Sorted(slices.Values(x)), slices.Sorted(slices.Values(y)))
	return !reordered && align(x, y, mask.MatchString, mask.MatchString)
}

func anyLine(string) bool { return true }
func noLine(string) bool  { return false }

// quotedMask matches a mask and the punctuation around it. The quoting of a random value
// depends on the value, and an escaped character at either end leaves punctuation next to
// the mask.
var quotedMask = regexp.MustCompile(`[^\pL\pN\n‹›]*(‹[^›]*›)(amp;)?[^\pL\pN\n‹›]*`)

func unquotedLines(value string) []string {
	return strings.Split(quotedMask.ReplaceAllString(value, "$1"), "\n")
}

// align reports whether x and y match line by line. A line of x that consists of one mask
// matches one or more lines of y that xHides accepts. The same holds for y and yHides.
func align(x, y []string, xHides, yHides func(string) bool) bool {
	// matched[j] is true if the lines of x so far match the first j lines of y.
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

// sameLine lets a time match any mask, because a random number can look like a time.
func sameLine(a, b string) bool {
	if a == b || !strings.Contains(a, Time) && !strings.Contains(b, Time) {
		return a == b
	}
	return mask.ReplaceAllString(a, Time) == mask.ReplaceAllString(b, Time)
}
