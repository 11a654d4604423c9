package render

import (
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// output collects the bytes of a file. It ignores writes once it is over the size limit, so
// callers need not check after every write.
type output struct{ bytes []byte }

func (o *output) full() bool { return len(o.bytes) > maxBytes }

func (o *output) write(parts ...string) {
	for _, part := range parts {
		if !o.full() {
			o.bytes = append(o.bytes, part...)
		}
	}
}

func (o *output) indent(spaces int) {
	for i := 0; i < spaces && !o.full(); i++ {
		o.bytes = append(o.bytes, ' ')
	}
}

// renderFile converts settings to nodes and passes the top-level nodes to write. Comments are
// kept in the first commentLevels levels of nesting.
func renderFile(function string, settings []Setting, commentLevels int, write func(*output, []node) error) ([]byte, error) {
	b := builder{commentLevels: commentLevels}
	top, err := b.settings(settings, 0)
	if err != nil {
		return nil, invalidInput(function, err)
	}
	o := output{bytes: make([]byte, 0, b.spent+8*len(top.children))}
	if err := write(&o, top.children); err != nil {
		return nil, invalidInput(function, err)
	}
	if o.full() { // Only a closing bracket went over the limit.
		return nil, invalidInput(function, atKey(top.children[len(top.children)-1].key, errTooLarge))
	}
	return o.bytes, nil
}

// members writes the comments of a group, and calls write for every other member. It adds the
// member's key to an error.
func (o *output) members(members []node, write func(node) error) error {
	for _, n := range members {
		var err error
		if n.kind == kindComment {
			o.comment(n.text)
		} else {
			err = write(n)
		}
		if err == nil && o.full() {
			err = errTooLarge
		}
		if err != nil {
			return atKey(n.key, err)
		}
	}
	return nil
}

// each calls write for each member of a group or list. It adds the key or index to an error.
func (o *output) each(collection node, write func(node) error) error {
	if collection.kind == kindGroup {
		return o.members(collection.children, write)
	}
	for i, n := range collection.children {
		if err := write(n); err != nil {
			return atIndex(i, err)
		}
	}
	return nil
}

// encodingBreaker keeps Python from reading a comment with "coding:" as the file's encoding.
var encodingBreaker = strings.NewReplacer("coding:", "coding :", "coding=", "coding =")

func (o *output) comment(text string) {
	text = strings.TrimSuffix(strings.ReplaceAll(text, "\r\n", "\n"), "\n")
	for line := range strings.SplitSeq(text, "\n") {
		var escaped output
		for _, r := range line {
			escaped.ascii(r, longEscapes)
		}
		o.write("#")
		if line != "" {
			// Replace after escaping, because an escape such as \u001c can supply the c of
			// "coding".
			o.write(" ", encodingBreaker.Replace(string(escaped.bytes)))
		}
		o.write("\n")
	}
}

// escapes says how a format writes a character above U+FFFF.
type escapes bool

const (
	longEscapes    escapes = true  // \U0001f511
	surrogatePairs escapes = false // \ud83d\udd11
)

// ascii writes r unchanged if it is printable ASCII, and as an escape otherwise.
func (o *output) ascii(r rune, style escapes) {
	switch {
	case o.full():
	case ' ' <= r && r <= '~':
		o.bytes = append(o.bytes, byte(r))
	case r == '\n':
		o.write(`\n`)
	case r == '\r':
		o.write(`\r`)
	case r == '\t':
		o.write(`\t`)
	case r <= 0xffff:
		o.hex(`\u`, r, 4)
	case style == longEscapes:
		o.hex(`\U`, r, 8)
	default:
		high, low := utf16.EncodeRune(r)
		o.hex(`\u`, high, 4)
		o.hex(`\u`, low, 4)
	}
}

func (o *output) hex(prefix string, r rune, digits int) {
	o.bytes = append(o.bytes, prefix...)
	for shift := 4 * (digits - 1); shift >= 0; shift -= 4 {
		o.bytes = append(o.bytes, "0123456789abcdef"[r>>shift&0xf])
	}
}

// quoted writes the double-quoted string that Python, JSON, YAML and TOML share.
func (o *output) quoted(text string, style escapes) error {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	o.write(`"`)
	for _, r := range text {
		if r == '"' || r == '\\' {
			o.write(`\`)
		}
		o.ascii(r, style)
	}
	o.write(`"`)
	return nil
}

func (o *output) quotedKey(key string, style escapes) error {
	if o.quoted(key, style) != nil {
		return errKeyUTF8
	}
	return nil
}
