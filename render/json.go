package render

// JSON renders an object in pure ASCII, with one member per line. A float keeps its decimal
// point, so 1.0 is not parsed as an integer. NaN and infinities are errors. Comments are left
// out.
func JSON(s []Setting) ([]byte, error) {
	return renderFile("JSON", s, 0, func(o *output, top []node) error {
		err := jsonValue(o, node{kind: kindGroup, children: top}, 0)
		o.write("\n")
		return err
	})
}

func jsonValue(o *output, n node, indent int) error {
	switch n.kind {
	case kindNull:
		o.write("null")
	case kindBool, kindInt:
		o.write(n.text)
	case kindFloat:
		if !finite(n.text) {
			return errNotFinite
		}
		o.write(floatLiteral(n.text))
	case kindText:
		return o.quoted(n.text, surrogatePairs)
	case kindList:
		return jsonCollection(o, "[", "]", n, indent)
	case kindGroup:
		return jsonCollection(o, "{", "}", n, indent)
	default:
		return errCode
	}
	return nil
}

func jsonCollection(o *output, opening, closing string, n node, indent int) error {
	if len(n.children) == 0 {
		o.write(opening, closing)
		return nil
	}
	o.write(opening)
	separator := "\n"
	err := o.each(n, func(child node) error {
		o.write(separator)
		separator = ",\n"
		o.indent(indent + 2)
		if n.kind == kindGroup {
			if err := o.quotedKey(child.key, surrogatePairs); err != nil {
				return err
			}
			o.write(": ")
		}
		return jsonValue(o, child, indent+2)
	})
	o.write("\n")
	o.indent(indent)
	o.write(closing)
	return err
}
