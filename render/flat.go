package render

// flatText returns the text of a value, for formats that have only strings.
func (n node) flatText() (string, error) {
	switch n.kind {
	case kindBool, kindInt, kindText:
		return n.text, nil
	case kindFloat:
		if !finite(n.text) {
			return "", errNotFinite
		}
		return n.text, nil
	case kindNull:
		return "", errNull
	case kindList, kindGroup:
		return "", errNested
	}
	return "", errCode
}

// flatFile renders a format that has one line per key and only string values.
func flatFile(function string, s []Setting, line func(o *output, key, text string) error) ([]byte, error) {
	return renderFile(function, s, 1, func(o *output, top []node) error {
		return o.members(top, func(n node) error {
			text, err := n.flatText()
			if err != nil {
				return err
			}
			return line(o, n.key, text)
		})
	})
}
