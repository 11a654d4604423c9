package render

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// These are the texts of the floats that are not finite.
const (
	textNaN    = "nan"
	textInf    = "inf"
	textNegInf = "-inf"
)

// maxDigits is the length of the longest integer that Python parses.
const maxDigits = 4300

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// number converts a JSON number to a node without rounding it.
func (b *builder) number(text string) (node, error) {
	switch {
	case len(strings.TrimPrefix(text, "-")) > maxDigits:
		return node{}, errors.New("is a number of more than 4300 digits")
	case !jsonNumber.MatchString(text):
		return node{}, errors.New("is a json.Number that holds no number")
	case text == "-0":
		return b.leaf(kindInt, "0")
	case !strings.ContainsAny(text, ".eE"):
		return b.leaf(kindInt, text)
	}
	f, err := strconv.ParseFloat(text, 64)
	mantissa, _, _ := strings.Cut(strings.ToLower(text), "e")
	if err != nil || f == 0 && strings.ContainsAny(mantissa, "123456789") {
		return node{}, errors.New("is a number outside the range of a 64-bit float")
	}
	return b.leaf(kindFloat, text)
}

// floatText returns the shortest text that parses back to f.
func floatText(f float64, bits int) string {
	switch size := math.Abs(f); {
	case math.IsNaN(f):
		return textNaN
	case math.IsInf(f, 1):
		return textInf
	case math.IsInf(f, -1):
		return textNegInf
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.FormatFloat(f, 'e', -1, bits)
	}
	return strconv.FormatFloat(f, 'f', -1, bits)
}

func finite(text string) bool { return text != textNaN && text != textInf && text != textNegInf }

// floatLiteral adds a decimal point to a finite float, and a sign to its exponent. Without
// them, parsers read 1 as an integer, and YAML 1.1 reads 1e3 as a string.
func floatLiteral(text string) string {
	mantissa, exponent := text, ""
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		mantissa, exponent = text[:i], text[i+1:]
		if exponent[0] != '+' && exponent[0] != '-' {
			exponent = "+" + exponent
		}
		exponent = "e" + exponent
	}
	if !strings.Contains(mantissa, ".") {
		mantissa += ".0"
	}
	return mantissa + exponent
}
