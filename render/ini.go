package render

import (
	"errors"
	"slices"
	"strings"
)

// INI renders a file that Python's configparser and go-ini parse the same way with their
// default options. The two have no escapes in common, so INI returns an error for some values,
// including any that contains %, # or ;. If you know the parser, use [INIPython] or [INIGo],
// which accept almost any password.
//
// A setting whose value is a map or a []Setting becomes a section. Other settings are written
// first, under [DEFAULT]. INI returns an error if there are both such settings and sections,
// because only configparser would show them in every section. Bools and numbers become text.
// Nil, lists and deeper nesting are errors.
func INI(s []Setting) ([]byte, error) {
	return iniDialect{function: "INI", value: sharedINIValue, python: true, goINI: true}.render(s)
}

// INIPython is like [INI], but only for Python's configparser with its default interpolation,
// so it doubles each %. It returns an error if a value or any of its lines starts or ends with
// white space, or if a line after the first starts with # or ;. Every section inherits the
// keys under [DEFAULT].
func INIPython(s []Setting) ([]byte, error) {
	return iniDialect{function: "INIPython", value: pythonINIValue, python: true}.render(s)
}

// INIGo is like [INI], but only for gopkg.in/ini.v1, so it quotes values where needed. It
// returns an error for a value that contains %(name)s, and for a multi-line value that
// contains both of go-ini's quotes, ` and """.
func INIGo(s []Setting) ([]byte, error) {
	return iniDialect{function: "INIGo", value: goINIValue, goINI: true}.render(s)
}

const defaultSection = "DEFAULT"

type iniDialect struct {
	function      string
	value         func(text string) (string, error)
	python, goINI bool // the parsers that must be able to read the file
}

func (d iniDialect) render(s []Setting) ([]byte, error) {
	return renderFile(d.function, s, 2, func(o *output, top []node) error {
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
		return o.members(sections, func(n node) error { return d.section(o, n.key, n.children) })
	})
}

// splitINI separates the leading comments, the plain keys and the sections. Any other comment
// stays with the setting after it.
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

// checkInheritance returns the INI-specific error that Override stored in settings, if any.
// Override cannot return that error itself, because it does not know the format.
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
	if !madeOf(name, ` _-.:/@*+,=()"'`) || hasOuterSpace(name) {
		return errors.New(`a section's name must be ASCII letters, digits, inner spaces and any of _-.:/@*+,=()"'`)
	}
	o.write("[", name, "]\n")
	folded := make(map[string]bool)
	return o.members(members, func(n node) error {
		text, err := n.flatText()
		if err != nil {
			return err
		}
		// go-ini treats a lone - as an auto-incremented key.
		if !madeOf(n.key, " _-./@*+") || hasOuterSpace(n.key) || n.key == "-" {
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

// sharedINIValue accepts only the values that both dialects write unchanged.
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
	if hasOuterSpace(text) || slices.ContainsFunc(strings.Split(text, "\n"), hasOuterSpace) {
		return "", errors.New("starts or ends with white space, or has a line that does, which configparser strips")
	}
	if strings.Contains(text, "\n#") || strings.Contains(text, "\n;") {
		return "", errors.New("has a line that configparser takes for a comment")
	}
	return pythonINIEscapes.Replace(text), nil
}

func needsGoINIQuotes(text string) bool {
	return strings.ContainsAny(text, "#;\n") || hasOuterSpace(text) ||
		strings.IndexAny(text, "'\"`") == 0 || strings.HasSuffix(text, `\`)
}

func goINIValue(text string) (string, error) {
	if hasGoINIReference(text) {
		return "", errors.New("holds a reference to another key, which go-ini expands and has no escape for")
	}
	if !needsGoINIQuotes(text) {
		return text, nil
	}
	// go-ini ends a value at the last quote of the first line that contains one.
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
