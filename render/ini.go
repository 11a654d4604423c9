package render

import (
	"errors"
	"slices"
	"strings"
)

// INI renders a file that Python's configparser and go-ini read alike, with
// their default options. They share no escapes, so it refuses a value with a %,
// # or ;, among others. If you know the reader, use [INIPython] or [INIGo],
// which take nearly any password.
//
// A setting whose value is a map or a []Setting is a section. Other settings go
// first, under [DEFAULT]; INI refuses them beside sections, since configparser
// alone would show them in every section. Bools and numbers become text; nil,
// lists and deeper nesting are refused.
func INI(s []Setting) ([]byte, error) {
	return iniDialect{function: "INI", value: sharedINIValue, python: true, goINI: true}.render(s)
}

// INIPython is like [INI] for Python's configparser alone, with its default
// interpolation: a % is doubled. It refuses a value, or a line of one, that
// starts or ends with white space, and a later line that starts with # or ;.
// Every section inherits the keys under [DEFAULT].
func INIPython(s []Setting) ([]byte, error) {
	return iniDialect{function: "INIPython", value: pythonINIValue, python: true}.render(s)
}

// INIGo is like [INI] for gopkg.in/ini.v1 alone: values are quoted where needed.
// It refuses a value with %(name)s, and one of several lines with both of
// go-ini's quotes, ` and """.
func INIGo(s []Setting) ([]byte, error) {
	return iniDialect{function: "INIGo", value: goINIValue, goINI: true}.render(s)
}

const defaultSection = "DEFAULT"

type iniDialect struct {
	function      string
	value         func(text string) (string, error)
	python, goINI bool // the readers
}

func (d iniDialect) render(s []Setting) ([]byte, error) {
	return file(d.function, s, 2, func(o *output, top []node) error {
		header, plain, sections := splitINI(top)
		if err := d.checkDefault(plain, sections); err != nil {
			return err
		}
		if err := d.checkInheritance(s); err != nil {
			return err
		}
		if err := o.members(header, nil); err != nil {
			return err
		}
		if len(plain) > 0 {
			if err := d.section(o, defaultSection, plain); err != nil {
				return err
			}
		}
		return o.members(sections, func(n node) error { return d.section(o, n.key, n.kids) })
	})
}

// splitINI parts the leading comments, the plain keys and the sections.
// Any other comment stays with the setting after it.
func splitINI(top []node) (header, plain, sections []node) {
	start := 0
	for start < len(top) && top[start].kind == kindComment {
		start++
	}
	header = top[:start]
	for i := start; i < len(top); i++ {
		switch top[i].kind {
		case kindComment:
			continue
		case kindGroup:
			sections = append(sections, top[start:i+1]...)
		default:
			plain = append(plain, top[start:i+1]...)
		}
		start = i + 1
	}
	return header, plain, append(sections, top[start:]...)
}

func (d iniDialect) checkDefault(plain, sections []node) error {
	named := slices.ContainsFunc(sections, func(n node) bool { return n.key == defaultSection })
	if named && len(plain) > 0 {
		return atKey(defaultSection, errors.New("the section appears twice, since settings outside any section go there"))
	}
	other := slices.IndexFunc(sections, func(n node) bool { return n.keyed() && n.key != defaultSection })
	if d.python && d.goINI && other >= 0 && (named || len(plain) > 0) {
		return atKey(sections[other].key, errors.New("the section would inherit the settings outside any section, or under DEFAULT, "+
			"in configparser but not in go-ini; move them into a section, or use INIPython or INIGo"))
	}
	return nil
}

// checkInheritance refuses what Override has found, and could not refuse for every format.
func (d iniDialect) checkInheritance(settings []Setting) error {
	for _, s := range settings {
		switch found, _ := s.Value.(inheritance); {
		case d.python && found.python != nil:
			return found.python
		case d.goINI && found.goINI != nil:
			return found.goINI
		}
	}
	return nil
}

func (d iniDialect) section(o *output, name string, members []node) error {
	if !madeOf(name, ` _-.:/@*+,=()"'`) || padded(name) {
		return errors.New(`a section's name must be ASCII letters, digits, inner spaces and any of _-.:/@*+,=()"'`)
	}
	o.write("[", name, "]\n")
	folded := make(map[string]bool)
	return o.members(members, func(n node) error {
		text, err := n.flatText()
		if err != nil {
			return err
		}
		// To go-ini, a lone - means the next number.
		if !madeOf(n.key, " _-./@*+") || padded(n.key) || n.key == "-" {
			return errors.New("the key must be ASCII letters, digits, inner spaces and any of _-./@*+, and not a lone -")
		}
		if d.python {
			key := lowerASCII(n.key)
			if folded[key] {
				return errors.New("the key appears twice, since configparser ignores letter case")
			}
			folded[key] = true
		}
		if err := checkRawText(text); err != nil {
			return err
		}
		if text, err = d.value(text); err != nil {
			return err
		}
		o.write(n.key, " =")
		if text != "" {
			o.write(" ", text)
		}
		o.write("\n")
		return nil
	})
}

// sharedINIValue takes the values that both dialects write as they are.
func sharedINIValue(text string) (string, error) {
	if strings.ContainsAny(text, "%\r") || needsGoINIQuotes(text) {
		return "", errors.New("needs escaping or quoting, on which configparser and go-ini disagree; use INIPython or INIGo")
	}
	return text, nil
}

var pythonINIEscapes = strings.NewReplacer("%", "%%", "\n", "\n\t")

func pythonINIValue(text string) (string, error) {
	if strings.Contains(text, "\r") {
		return "", errors.New("holds a carriage return, which configparser takes for a line break")
	}
	if padded(text) || slices.ContainsFunc(strings.Split(text, "\n"), padded) {
		return "", errors.New("starts or ends with white space, or has a line that does, which configparser strips")
	}
	if strings.Contains(text, "\n#") || strings.Contains(text, "\n;") {
		return "", errors.New("has a line that configparser takes for a comment")
	}
	return pythonINIEscapes.Replace(text), nil
}

func needsGoINIQuotes(text string) bool {
	return strings.ContainsAny(text, "#;\n") || padded(text) ||
		strings.IndexAny(text, "'\"`") == 0 || strings.HasSuffix(text, `\`)
}

func goINIValue(text string) (string, error) {
	if hasGoINIReference(text) {
		return "", errors.New("holds a reference to another key, which go-ini expands and has no escape for")
	}
	if !needsGoINIQuotes(text) {
		return text, nil
	}
	// A value ends at the last quote of the first line that has one.
	earlierLines := text[:strings.LastIndexByte(text, '\n')+1]
	for _, quote := range []string{"`", `"""`} {
		if !strings.Contains(earlierLines, quote) {
			return quote + text + quote, nil
		}
	}
	return "", errors.New("has several lines and both of go-ini's quotes")
}

// hasGoINIReference reports whether text holds %(name)s.
func hasGoINIReference(text string) bool {
	for {
		_, rest, opened := strings.Cut(text, "%(")
		name, rest, closed := strings.Cut(rest, ")")
		if !opened || !closed {
			return false
		}
		if name != "" && strings.HasPrefix(rest, "s") {
			return true
		}
		text = rest
	}
}
