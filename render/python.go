package render

import (
	"errors"
	"slices"
	"strings"
)

// Python renders a Python 3 module of assignments, such as Django's settings.py. Maps and
// []Setting values become dicts, slices become lists, and nil becomes None. Top-level keys
// must be ASCII identifiers that are not keywords. A dict may have any key. For imports and
// expressions, see [Preamble] and [PythonCode].
func Python(s []Setting) ([]byte, error) {
	return renderFile("Python", s, 1, func(o *output, top []node) error {
		p := python{output: o, floatShadowed: slices.ContainsFunc(top, func(n node) bool { return n.key == "float" })}
		return o.members(top, p.statement)
	})
}

var pythonReserved = wordSet(`False None True and as assert async await break class continue def del elif else
	except finally for from global if import in is lambda nonlocal not or pass raise return try while with yield
	__builtins__ __debug__`)

type python struct {
	*output
	floatShadowed bool // a setting named float hides the builtin that float("nan") needs
}

func (p python) statement(n node) error {
	switch {
	case n.kind == kindStatements:
		if n.text == "" {
			return nil
		}
		return p.code(strings.TrimSuffix(n.text, "\n") + "\n")
	case !isIdentifier(n.key):
		return errNotName
	case pythonReserved[n.key]:
		return errors.New("the key is reserved in Python")
	}
	p.write(n.key, " = ")
	err := p.value(n, 0)
	p.write("\n")
	return err
}

func (p python) value(n node, indent int) error {
	switch n.kind {
	case kindNull:
		p.write("None")
	case kindBool:
		if n.text == "true" {
			p.write("True")
		} else {
			p.write("False")
		}
	case kindInt:
		p.write(n.text)
	case kindFloat:
		return p.float(n.text)
	case kindText:
		return p.quoted(n.text, longEscapes)
	case kindList:
		return p.collection("[", "]", n, indent)
	case kindGroup:
		return p.collection("{", "}", n, indent)
	case kindExpression:
		if strings.Trim(n.text, " \t\r\n") == "" {
			return errors.New("is an empty expression")
		}
		return p.code(n.text)
	default:
		return errors.New("a preamble belongs at the top level")
	}
	return nil
}

func (p python) float(text string) error {
	switch {
	case finite(text):
		p.write(floatLiteral(text))
	case p.floatShadowed:
		return errors.New(`is NaN or infinite, and the setting "float" hides the function that makes those`)
	default:
		p.write(`float("`, text, `")`)
	}
	return nil
}

func (p python) code(text string) error {
	if err := checkRawText(text); err != nil {
		return err
	}
	p.write(text)
	return nil
}

// collection writes a list or dict with each member on its own line, followed by a comma.
func (p python) collection(opening, closing string, n node, indent int) error {
	if len(n.children) == 0 {
		p.write(opening, closing)
		return nil
	}
	p.write(opening, "\n")
	err := p.each(n, func(child node) error {
		p.indent(indent + 4)
		if n.kind == kindGroup {
			if err := p.quotedKey(child.key, longEscapes); err != nil {
				return err
			}
			p.write(": ")
		}
		err := p.value(child, indent+4)
		p.write(",\n")
		return err
	})
	p.indent(indent)
	p.write(closing)
	return err
}
