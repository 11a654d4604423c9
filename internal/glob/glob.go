// Package glob matches text against patterns whose only wildcard is *.
package glob

import "strings"

// Match reports whether all of text matches pattern. A * matches any run of characters,
// including none and including "/". Every other character matches only itself.
func Match(pattern, text string) bool {
	part, pattern, wild := strings.Cut(pattern, "*")
	if !wild {
		return part == text
	}
	// With no other wildcard, the first occurrence of each part is as good as any later one.
	text, ok := strings.CutPrefix(text, part)
	for ok {
		part, pattern, wild = strings.Cut(pattern, "*")
		if !wild {
			return strings.HasSuffix(text, part)
		}
		_, text, ok = strings.Cut(text, part)
	}
	return false
}
