package render

import (
	"strings"
	"unicode/utf8"
)

// The character classes are defined here because package unicode's tables change between Go
// releases.

func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }

// madeOf reports whether s is not empty and has only ASCII letters, digits and bytes of extra.
func madeOf(s, extra string) bool {
	for i := range len(s) {
		if c := s[i]; !isLetter(c) && !isDigit(c) && strings.IndexByte(extra, c) < 0 {
			return false
		}
	}
	return s != ""
}

func isIdentifier(s string) bool { return madeOf(s, "_") && !isDigit(s[0]) }

func isVisibleASCII(s string) bool {
	return !strings.ContainsFunc(s, func(r rune) bool { return r <= ' ' || r > '~' })
}

func isDNSLabel(s string) bool {
	return madeOf(s, "-") && len(s) <= 63 && s == lowerASCII(strings.Trim(s, "-"))
}

func lowerASCII(s string) string {
	lower := []byte(s)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}

// wordSet returns the set of words in a list separated by white space.
func wordSet(list string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		set[word] = true
	}
	return set
}

// spaces holds every character that Go, Python or JavaScript trims from a value.
const spaces = " \t\n\v\f\r\x1c\x1d\x1e\x1f\u0085\u00a0\u1680\u180e\u2000\u2001\u2002\u2003\u2004\u2005" +
	"\u2006\u2007\u2008\u2009\u200a\u2028\u2029\u202f\u205f\u3000\ufeff"

func hasOuterSpace(s string) bool { return strings.Trim(s, spaces) != s }

// checkRawText checks text that is written without escapes.
func checkRawText(text string) error {
	switch {
	case !utf8.ValidString(text):
		return errNotUTF8
	case strings.Contains(text, "\x00"):
		return errNUL
	}
	return nil
}
