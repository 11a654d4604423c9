// Package redact removes secret values from error text that the library did not write,
// which comes from an operator's sources or from the API server.
package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"index/suffixarray"
	"strconv"
	"strings"
)

const (
	mask = "[redacted]"
	// A value of at most this length is redacted only as a whole word. Otherwise little of
	// the text would be left.
	shortValueLength = 3
	// A substring of this length counts as a partial quotation of a value.
	fragmentLength = 12
)

// Values returns text with the values redacted, whether they appear literally or in a
// common encoding.
func Values(text string, data ...map[string][]byte) string { return cut(text, data, false) }

// Fragments is like [Values], and also redacts parts of values.
func Fragments(text string, data ...map[string][]byte) string { return cut(text, data, true) }

func cut(text string, data []map[string][]byte, fragments bool) string {
	forms := formsOf(data)
	hideTo := make([]int, len(text)) // the end of the redacted range that starts at each byte
	for _, r := range decodings(text) {
		hide := func(from, to int) { hideTo[r.at[from]] = max(hideTo[r.at[from]], r.at[to]) }
		findWhole(r.text, forms, hide)
		if fragments {
			findFragments(r.text, forms, hide)
		}
	}
	var b strings.Builder
	for i, end := 0, -1; i < len(text); i++ {
		if hideTo[i] > i && i > end {
			b.WriteString(mask)
		}
		if hideTo[i] > i {
			end = max(end, hideTo[i])
		}
		if i >= end {
			b.WriteByte(text[i])
		}
	}
	return b.String()
}

func formsOf(data []map[string][]byte) map[string]bool {
	forms := map[string]bool{}
	for _, values := range data {
		for _, v := range values {
			asJSON, _ := json.Marshal(string(v)) // cannot fail on a string
			for _, enclosed := range []string{strconv.Quote(string(v)), string(asJSON), fmt.Sprintf("%d", v)} {
				forms[enclosed[1:len(enclosed)-1]] = true
			}
			for _, form := range []string{string(v), string(bytes.TrimSpace(v)), base64.RawStdEncoding.EncodeToString(v), hex.EncodeToString(v)} {
				forms[form] = true
			}
		}
	}
	delete(forms, "")
	return forms
}

// A decoding is the text decoded in one way.
type decoding struct {
	text []byte
	at   []int // each byte's offset in the original, then the original's length
}

// decodings returns the text as is and percent-decoded. Decoding the text is more reliable
// than encoding the values, because encoders differ in which characters they escape.
func decodings(text string) []decoding {
	all := []decoding{decode(text, false, '+')}
	if strings.Contains(text, "%") {
		all = append(all, decode(text, true, '+'))
	}
	if strings.Contains(text, "+") {
		all = append(all, decode(text, true, ' '))
	}
	return all
}

func decode(text string, unescape bool, plus byte) (r decoding) {
	for i := 0; i < len(text); i++ {
		c := text[i]
		r.at = append(r.at, i)
		if c == '+' {
			c = plus
		} else if unescape && c == '%' && i+2 < len(text) {
			if decoded, err := hex.DecodeString(text[i+1 : i+3]); err == nil {
				c = decoded[0]
				i += 2
			}
		}
		r.text = append(r.text, c)
	}
	r.at = append(r.at, len(text))
	return r
}

func findWhole(text []byte, forms map[string]bool, hide func(from, to int)) {
	index := suffixarray.New(text)
	for form := range forms {
		for _, start := range index.Lookup([]byte(form), -1) {
			if end := start + len(form); len(form) > shortValueLength || !inWord(text, start-1) && !inWord(text, end) {
				hide(start, end)
			}
		}
	}
}

func findFragments(text []byte, forms map[string]bool, hide func(from, to int)) {
	starts := map[string][]int{}
	for i := 0; i+fragmentLength <= len(text); i++ {
		part := string(text[i : i+fragmentLength])
		starts[part] = append(starts[part], i)
	}
	for form := range forms {
		for i := 0; i+fragmentLength <= len(form); i++ {
			for _, start := range starts[form[i:i+fragmentLength]] {
				hide(start, start+fragmentLength)
			}
			delete(starts, form[i:i+fragmentLength])
		}
	}
}

func inWord(text []byte, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// As returns an error with the given text that matches cause in errors.Is and errors.As. It
// has no Unwrap method, so printers and loggers cannot reach cause.
func As(text string, cause error) error {
	return &sealed{text, func() error { return cause }}
}

type sealed struct {
	text  string
	cause func() error
}

func (e *sealed) Error() string        { return e.text }
func (e *sealed) Is(target error) bool { return errors.Is(e.cause(), target) }
func (e *sealed) As(target any) bool   { return errors.As(e.cause(), target) }
