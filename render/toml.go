package render

import (
	"errors"
	"strconv"
)

// TOML renders TOML 1.0 in pure ASCII, with one line per setting. Maps and []Setting values
// become inline tables, because a [table] would have to follow all plain keys. Nil and
// integers that do not fit in an int64 are errors.
func TOML(s []Setting) ([]byte, error) {
	return renderFile("TOML", s, 1, func(o *output, top []node) error {
		return o.members(top, func(n node) error {
			err := tomlPair(o, n)
			o.write("\n")
			return err
		})
	})
}

func tomlPair(o *output, n node) error {
	if madeOf(n.key, "_-") {
		o.write(n.key)
	} else if err := o.quotedKey(n.key, longEscapes); err != nil {
		return err
	}
	o.write(" = ")
	return tomlValue(o, n)
}

func tomlValue(o *output, n node) error {
	switch n.kind {
	case kindNull:
		return errNull
	case kindBool:
		o.write(n.text)
	case kindInt:
		if _, err := strconv.ParseInt(n.text, 10, 64); err != nil {
			return errors.New("is an integer outside the 64 signed bits that TOML holds")
		}
		o.write(n.text)
	case kindFloat:
		if finite(n.text) {
			o.write(floatLiteral(n.text))
		} else {
			o.write(n.text)
		}
	case kindText:
		return o.quoted(n.text, longEscapes)
	case kindList:
		return tomlInline(o, "[", "]", n, tomlValue)
	case kindGroup:
		return tomlInline(o, "{", "}", n, tomlPair)
	default:
		return errCode
	}
	return nil
}

func tomlInline(o *output, opening, closing string, n node, write func(*output, node) error) error {
	o.write(opening)
	separator := ""
	err := o.each(n, func(child node) error {
		o.write(separator)
		separator = ", "
		return write(o, child)
	})
	o.write(closing)
	return err
}
