package render

// Setting is a key and its value. When it is printed, logged or marshalled, it shows only its key.
type Setting struct {
	// Key must be valid in the format. It must be unique among the settings in the same list
	// that are not omitted.
	Key string

	// Value is nil, a bool, a number, a string, a slice, a map with string keys (written in
	// key order) or a []Setting (written in slice order). A named type is rendered as its
	// underlying type, and a pointer as the value that it points to. A nil slice or map is
	// rendered as an empty one.
	//
	// A []byte is text, and a json.Number keeps all its digits. A json.Marshaler, such as
	// runtime.RawExtension, is rendered as its JSON with objects sorted by key. Otherwise an
	// encoding.TextMarshaler is rendered as its text. Both methods are ignored on string types
	// and on a slog.LogValuer, where they often return a mask instead of the secret.
	Value any

	// Omit skips this setting as if it were not in the list. It affects no other setting.
	Omit bool
}

// commentText is the Value of a Setting made by Comment.
type commentText string

// Comment returns a Setting that is written as a comment. Put it first for a file header. Any
// text is safe, because each line gets its own comment marker and characters other than
// printable ASCII are escaped.
//
// Comments are written at the top level and in INI sections. They are left out of other nested
// values, and out of JSON.
func Comment(text string) Setting {
	return Setting{Value: commentText(text)}
}

// PythonCode is source code that [Python] writes without validating or escaping it. As a Value
// it is an expression, such as os.environ["HOME"]. Other formats return an error for it, and
// so does [Override] if it is among the user's settings.
//
// WARNING: never convert a user's text to PythonCode. The application would run it.
type PythonCode string

// statements is the Value of a Setting made by Preamble.
type statements string

// Preamble returns a Setting that [Python] writes as lines of code, such as imports, at its
// position in the list.
func Preamble(code PythonCode) Setting {
	return Setting{Value: statements(code)}
}
