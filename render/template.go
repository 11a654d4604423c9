package render

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/secretkit/secretkit/policy"
)

const (
	maxTemplateBytes = 16 << 10
	// maxTemplateOutput leaves most of a Secret to the operator's own keys.
	maxTemplateOutput = 256 << 10
	maxEscapers       = 4
)

var errTemplateOutput = fmt.Errorf("the output passes %d KiB, the limit for all templates of a Secret together", maxTemplateOutput>>10)

// Template is text with values in it, which an untrusted user may have written. A controller
// needs only [AppendTemplates]. When a Template is printed, logged or marshalled, it shows none
// of its text.
type Template struct {
	text  string
	parts []part
}

// A part is a key's value or literal text, and the escapers that it passes through.
type part struct {
	offset   int    // in the template
	key      string // is empty for literal text
	literal  string
	escapers []string
}

// ParseTemplate parses a template that may name only the offered keys. The syntax is a subset of
// that of Go and Helm:
//
//	{{ .password }}  {{ .tls.crt }}  {{ .db-password }}  {{ index . "tls.crt" }}
//	{{ .password | urlquery }}  {{ urlquery .password }}  {{ quote (b64enc .password) }}
//	{{- .password -}}  {{ "{{" }}  {{/* a comment */}}
//
// A value is written unchanged unless it passes through escapers, of which it may have four:
//
//   - urlquery: for the user, the password, a path segment or a parameter of a URL. A space is %20.
//   - b64enc: standard base64, with padding.
//   - quote, toJson: a string in double quotes, for JSON, YAML and TOML.
//   - shellquote: one word in single quotes, for a POSIX shell.
//   - properties: a key or a value in a Java properties file.
//   - xml: the text of an element, or an attribute between its quotes.
//
// There are no conditions, loops, variables or other functions. A template has at most 16 KiB.
// An error gives the line, the column and the cause, and quotes nothing of the template.
func ParseTemplate(text string, offered ...string) (Template, error) {
	t, err := parseTemplate(text, offered)
	if err != nil {
		return Template{}, invalidInput("ParseTemplate", err)
	}
	return t, nil
}

// Render fills in the values. It returns an error if a key that the template names is missing,
// if an escaper cannot represent a value, or if the output would pass 256 KiB.
func (t Template) Render(values policy.Data) ([]byte, error) {
	rendered, err := t.render(values, maxTemplateOutput)
	if err != nil {
		return nil, invalidInput("Template.Render", err)
	}
	return rendered, nil
}

func (t Template) render(values policy.Data, room int) ([]byte, error) {
	rendered := []byte{}
	for _, p := range t.parts {
		text, err := p.render(values, room-len(rendered))
		if err != nil {
			return nil, atPosition(t.text, p.offset, err)
		}
		rendered = append(rendered, text...)
	}
	return rendered, nil
}

func (p part) render(values policy.Data, room int) (string, error) {
	text := p.literal
	if p.key != "" {
		value, ok := values[p.key]
		if !ok {
			return "", fmt.Errorf("the key %s is offered, but has no value", showKey(p.key))
		}
		text = string(value)
	}
	for _, name := range p.escapers {
		if len(text) > room {
			break
		}
		var o output
		if err := escapers[name](&o, text); err != nil {
			return "", fmt.Errorf("the input of %s %w", name, err)
		}
		text = string(o.bytes)
	}
	if len(text) > room {
		return "", errTemplateOutput
	}
	return text, nil
}

// atPosition adds the line and the column of an offset to err. Columns count characters.
func atPosition(text string, offset int, err error) error {
	before := text[:offset]
	line := 1 + strings.Count(before, "\n")
	column := 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
	return fmt.Errorf("line %d, column %d: %w", line, column, err)
}
