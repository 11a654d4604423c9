package render

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	templateSpaces = " \t\r\n"
	keyPunctuation = "-._"
)

var (
	errUnclosed    = errors.New(`this {{ is not closed by }}; for a literal {{, write {{ "{{" }}`)
	errNoLogic     = errors.New("a template has no conditions, loops, variables or definitions")
	errNotEscaper  = errors.New("expected an escaper, one of " + escaperNames)
	errIndexSyntax = errors.New(`expected the form index . "key"`)
	errChain       = fmt.Errorf("a value can have at most %d escapers, and as many parentheses", maxEscapers)

	logicWords = wordSet("if else end range with define template block break continue")
)

// templateParser is used in place of text/template/parse, which rejects .db-password, gives no
// column, and quotes the template in its errors. After an error, at is the offset of the mistake.
type templateParser struct {
	text    string
	at      int
	offered []string
}

func parseTemplate(text string, offered []string) (Template, error) {
	if len(text) > maxTemplateBytes {
		return Template{}, fmt.Errorf("the template has %d bytes, and the limit is %d", len(text), maxTemplateBytes)
	}
	p := templateParser{text: text, offered: offered}
	t := Template{text: text}
	for {
		literal, after, more := strings.Cut(p.rest(), "{{")
		// In {{{ .key }}}, the first brace is text.
		literal = p.rest()[:len(literal)+len(after)-len(strings.TrimLeft(after, "{"))]
		before := part{offset: p.at, literal: literal}
		if !more {
			t.parts = append(t.parts, before)
			return t, nil
		}
		p.at += len(literal)
		opening := p.at
		p.at += len("{{")
		if strings.HasPrefix(p.rest(), "-") {
			p.at += len("-")
			before.literal = strings.TrimRight(literal, templateSpaces)
		}
		action, err := p.action()
		if err != nil && !strings.Contains(p.rest(), "}}") {
			p.at, err = opening, errUnclosed
		}
		if err != nil {
			return Template{}, atPosition(text, p.at, err)
		}
		action.offset = opening
		t.parts = append(t.parts, before, action)
	}
}

// action parses what follows {{, up to and including }}.
func (p *templateParser) action() (value part, err error) {
	if p.take("/*") {
		comment, _, closed := strings.Cut(p.rest(), "*/")
		if !closed {
			return part{}, errors.New("the comment is not closed by */")
		}
		p.at += len(comment) + len("*/")
	} else if value, err = p.pipeline(0); err != nil {
		return part{}, err
	}
	if p.take("-}}") {
		p.skipSpaces()
	} else if !p.take("}}") {
		return part{}, errors.New("expected }}, or | and an escaper; an escaper takes one value and no options")
	}
	return value, nil
}

func (p *templateParser) pipeline(depth int) (part, error) {
	value, err := p.command(depth)
	for err == nil && p.take("|") {
		name := p.peekWord()
		switch {
		case escapers[name] == nil:
			err = errNotEscaper
		case len(value.escapers) == maxEscapers:
			err = errChain
		default:
			p.at += len(name)
			value.escapers = append(value.escapers, name)
		}
	}
	return value, err
}

// command parses an operand, an escaper with its operand, or index . "key".
func (p *templateParser) command(depth int) (part, error) {
	name := p.peekWord()
	switch {
	case logicWords[name], strings.HasPrefix(p.rest(), "$"):
		return part{}, errNoLogic
	case name == "index":
		p.at += len(name)
		return p.index()
	case escapers[name] == nil:
		return p.operand(depth)
	}
	start := p.at
	p.at += len(name)
	value, err := p.operand(depth)
	if err == nil && len(value.escapers) == maxEscapers {
		p.at, err = start, errChain
	}
	value.escapers = append(value.escapers, name)
	return value, err
}

func (p *templateParser) operand(depth int) (part, error) {
	word := p.peekWord()
	switch {
	case strings.HasPrefix(word, "."):
		return p.key(word[1:], len(word))
	case p.atString():
		text, size, err := p.peekString()
		p.at += size
		return part{literal: text}, err
	case !strings.HasPrefix(p.rest(), "("):
		return part{}, fmt.Errorf("expected a key with a dot before it, or an escaper; %s, and the escapers are %s", p.offer(), escaperNames)
	case depth == maxEscapers:
		return part{}, errChain
	}
	p.at += len("(")
	value, err := p.pipeline(depth + 1)
	if err == nil && !p.take(")") {
		err = errors.New("expected ), or | and an escaper")
	}
	return value, err
}

func (p *templateParser) index() (part, error) {
	if p.peekWord() != "." {
		return part{}, errIndexSyntax
	}
	p.at += len(".")
	if p.skipSpaces(); !p.atString() {
		return part{}, errIndexSyntax
	}
	key, size, err := p.peekString()
	if err != nil {
		return part{}, err
	}
	return p.key(key, size)
}

// key takes the size bytes that name a key, if that key is offered.
func (p *templateParser) key(key string, size int) (part, error) {
	if key == "" || !slices.Contains(p.offered, key) {
		return part{}, errors.New("this key is not offered; " + p.offer())
	}
	p.at += size
	return part{key: key}, nil
}

func (p *templateParser) offer() string {
	const shown = 20
	if len(p.offered) == 0 {
		return "there are no keys"
	}
	list := "the keys are ." + strings.Join(p.offered[:min(shown, len(p.offered))], ", .")
	if len(p.offered) > shown {
		list += fmt.Sprintf(" and %d more", len(p.offered)-shown)
	}
	return list
}

func (p *templateParser) rest() string { return p.text[p.at:] }

func (p *templateParser) skipSpaces() {
	p.at = len(p.text) - len(strings.TrimLeft(p.rest(), templateSpaces))
}

// take skips white space, and then token if it comes next.
func (p *templateParser) take(token string) bool {
	p.skipSpaces()
	found := strings.HasPrefix(p.rest(), token)
	if found {
		p.at += len(token)
	}
	return found
}

// peekWord skips white space, and returns the characters of a key that come next.
func (p *templateParser) peekWord() string {
	p.skipSpaces()
	end := p.at
	for end < len(p.text) && madeOf(p.text[end:end+1], keyPunctuation) && !strings.HasPrefix(p.text[end:], "-}}") {
		end++
	}
	return p.text[p.at:end]
}

func (p *templateParser) atString() bool {
	return strings.HasPrefix(p.rest(), `"`) || strings.HasPrefix(p.rest(), "`")
}

// peekString returns the value and the size of the Go string literal that comes next.
func (p *templateParser) peekString() (text string, size int, err error) {
	quoted, err := strconv.QuotedPrefix(p.rest())
	if err == nil {
		text, err = strconv.Unquote(quoted)
	}
	if err != nil {
		return "", 0, errors.New("the string is not closed, or has a line break or an unknown escape")
	}
	return text, len(quoted), nil
}
