package render

import "unicode/utf8"

// Properties renders a file for Java's Properties.load. The file is pure ASCII, so it can be
// read as ISO-8859-1 or as UTF-8. Keys and values may be any UTF-8 text. Bools and numbers
// become text. Nil, lists and maps are errors.
func Properties(s []Setting) ([]byte, error) { return flatFile("Properties", s, propertiesLine) }

func propertiesLine(o *output, key, text string) error {
	if escapeProperties(o, key) != nil {
		return errKeyUTF8
	}
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	o.write("=")
	for i, r := range text {
		if r == '\\' || r == ' ' && i == 0 {
			o.write(`\`)
		}
		o.ascii(r, surrogatePairs)
	}
	o.write("\n")
	return nil
}
