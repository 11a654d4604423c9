// Package redact guards the two places where text that the library did not
// write enters its errors: an author's source, and the API server.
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
	// A value this short counts only as a whole word, or no text would be left.
	word = 3
	// A run this long counts as a quotation of a value.
	run = 12
)

// Values returns text without any of the values, as they are or in the usual
// encodings.
func Values(text string, data ...map[string][]byte) string { return cut(text, data, false) }

// Fragments is Values for text that may also quote a part of a value.
func Fragments(text string, data ...map[string][]byte) string { return cut(text, data, true) }

func cut(text string, data []map[string][]byte, fragments bool) string {
	forms := formsOf(data)
	hideTo := make([]int, len(text)) // for each byte, the end of what is hidden from there
	for _, r := range readings(text) {
		hide := func(from, to int) { hideTo[r.at[from]] = max(hideTo[r.at[from]], r.at[to]) }
		findWhole(r.text, forms, hide)
		if fragments {
			findRuns(r.text, forms, hide)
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

// A reading is the text, decoded in one way.
type reading struct {
	text []byte
	at   []int // where each byte begins in the original, and then its end
}

// readings undoes percent-encoding, since no two encoders escape the same characters.
func readings(text string) []reading {
	all := []reading{read(text, false, '+')}
	if strings.Contains(text, "%") {
		all = append(all, read(text, true, '+'))
	}
	if strings.Contains(text, "+") {
		all = append(all, read(text, true, ' '))
	}
	return all
}

func read(text string, unescape bool, plus byte) (r reading) {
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
			if end := start + len(form); len(form) > word || !inWord(text, start-1) && !inWord(text, end) {
				hide(start, end)
			}
		}
	}
}

func findRuns(text []byte, forms map[string]bool, hide func(from, to int)) {
	starts := map[string][]int{}
	for i := 0; i+run <= len(text); i++ {
		part := string(text[i : i+run])
		starts[part] = append(starts[part], i)
	}
	for form := range forms {
		for i := 0; i+run <= len(form); i++ {
			for _, start := range starts[form[i:i+run]] {
				hide(start, start+run)
			}
			delete(starts, form[i:i+run])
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

// As returns an error that prints as text, and answers errors.Is and errors.As
// as cause does. No printer or unwrapping logger can reach cause.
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
