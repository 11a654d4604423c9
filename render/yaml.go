package render

import (
	"slices"
	"strings"
)

// YAML renders a block mapping in pure ASCII that YAML 1.1 and 1.2 parse the same way. Every
// string is quoted, so "no" and "0123" stay strings. A key is quoted if it could be parsed as
// anything but a string.
func YAML(s []Setting) ([]byte, error) {
	return renderFile("YAML", s, 1, func(o *output, top []node) error {
		err := yamlBlock(o, node{kind: kindGroup, children: top}, 0, false)
		if !slices.ContainsFunc(top, node.keyed) {
			o.write("{}\n") // An empty document is null.
		}
		return err
	})
}

// yamlBlock writes the members of a list or group. If midLine is true, the first member
// continues a line that is already indented.
func yamlBlock(o *output, n node, indent int, midLine bool) error {
	return o.each(n, func(child node) error {
		if !midLine {
			o.indent(indent)
		}
		midLine = false
		if n.kind == kindList {
			o.write("-")
		} else if err := yamlKey(o, child.key, indent); err != nil {
			return err
		}
		if len(child.children) > 0 && n.kind == kindGroup {
			o.write("\n")
			return yamlBlock(o, child, indent+2, false)
		}
		o.write(" ")
		if len(child.children) > 0 {
			return yamlBlock(o, child, indent+2, true)
		}
		err := yamlScalar(o, child)
		o.write("\n")
		return err
	})
}

// YAML requires a ? before a key of more than 1024 characters.
const maxImplicitKey = 1000

func yamlKey(o *output, key string, indent int) error {
	start := len(o.bytes)
	if isPlainYAMLKey(key) {
		o.write(key)
	} else if err := o.quotedKey(key, longEscapes); err != nil {
		return err
	}
	if len(o.bytes)-start > maxImplicitKey {
		o.bytes = slices.Insert(o.bytes, start, '?', ' ')
		o.write("\n")
		o.indent(indent)
	}
	o.write(":")
	return nil
}

var yamlWords = wordSet("y n yes no on off true false null")

func isPlainYAMLKey(key string) bool {
	if !madeOf(key, "_-./") || !isLetter(key[0]) {
		return false
	}
	// Some YAML 1.1 parsers read e3 as a float.
	exponent := (key[0] == 'e' || key[0] == 'E') && strings.Trim(key[1:], "-0123456789") == ""
	return !exponent && !yamlWords[lowerASCII(key)]
}

func yamlScalar(o *output, n node) error {
	switch n.kind {
	case kindNull:
		o.write("null")
	case kindBool, kindInt:
		o.write(n.text)
	case kindFloat:
		switch n.text {
		case textNaN, textInf:
			o.write(".", n.text)
		case textNegInf:
			o.write("-.inf")
		default:
			o.write(floatLiteral(n.text))
		}
	case kindText:
		return o.quoted(n.text, longEscapes)
	case kindList:
		o.write("[]")
	case kindGroup:
		o.write("{}")
	default:
		return errCode
	}
	return nil
}
