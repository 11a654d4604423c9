package render

import (
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// An escaper writes text for one place in a template. None may shorten its input, so that the
// limit on a template's output also bounds the work.
type escaper func(o *output, text string) error

var escapers = map[string]escaper{
	"b64enc":     escapeBase64,
	"properties": escapeProperties,
	"quote":      escapeQuoted,
	"shellquote": escapeShell,
	"toJson":     escapeQuoted,
	"urlquery":   escapeURL,
	"xml":        escapeXML,
}

var escaperNames = strings.Join(slices.Sorted(maps.Keys(escapers)), ", ")

func escapeURL(o *output, text string) error {
	o.percent(text, "")
	return nil
}

func escapeBase64(o *output, text string) error {
	o.write(base64.StdEncoding.EncodeToString([]byte(text)))
	return nil
}

// escapeQuoted leaves characters above U+FFFF in UTF-8, since JSON and YAML share no escape for them.
func escapeQuoted(o *output, text string) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	o.write(`"`)
	for _, r := range text {
		switch {
		case r == '"', r == '\\':
			o.write(`\`, string(r))
		case r > 0xffff:
			o.write(string(r))
		default:
			o.ascii(r, surrogatePairs)
		}
	}
	o.write(`"`)
	return nil
}

func escapeShell(o *output, text string) error {
	if strings.Contains(text, "\x00") {
		return errNUL
	}
	o.write("'", strings.ReplaceAll(text, "'", `'\''`), "'")
	return nil
}

// escapeProperties writes text so that it can stand anywhere in a key or a value.
func escapeProperties(o *output, text string) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	for _, r := range text {
		if strings.ContainsRune(`\ =:#!`, r) {
			o.write(`\`)
		}
		o.ascii(r, surrogatePairs)
	}
	return nil
}

// escapeXML escapes tabs and line breaks too, which a parser would turn into spaces in an attribute.
func escapeXML(o *output, text string) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	for _, r := range text {
		switch {
		case r < ' ' && !strings.ContainsRune("\t\n\r", r), r == 0xfffe, r == 0xffff:
			return errors.New("holds a character that XML does not allow")
		case r < ' ', r > '~', strings.ContainsRune(`&<>"']`, r):
			o.write("&#", strconv.Itoa(int(r)), ";")
		default:
			o.write(string(r))
		}
	}
	return nil
}
