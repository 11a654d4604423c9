package render

import (
	"fmt"
	"log/slog"
	"strconv"
)

// String returns the key, and whether the setting is omitted. It hides the value.
func (s Setting) String() string {
	if s.Omit {
		return "Setting(" + strconv.Quote(s.Key) + ", omitted)"
	}
	return "Setting(" + strconv.Quote(s.Key) + ")"
}

// Format writes the text of String for every verb.
func (s Setting) Format(f fmt.State, _ rune) { fmt.Fprint(f, s.String()) }

// LogValue returns the text of String, for slog.
func (s Setting) LogValue() slog.Value { return slog.StringValue(s.String()) }

// MarshalText returns the text of String, for encoders such as JSON and YAML.
func (s Setting) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String hides every field, since any of them may have come from a Secret.
func (Connection) String() string { return "Connection(hidden)" }

// Format writes the text of String for every verb.
func (c Connection) Format(f fmt.State, _ rune) { fmt.Fprint(f, c.String()) }

// LogValue returns the text of String, for slog.
func (c Connection) LogValue() slog.Value { return slog.StringValue(c.String()) }

// MarshalText returns the text of String, for encoders such as JSON and YAML.
func (c Connection) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// String hides every field, since any of them may have come from a Secret.
func (Registry) String() string { return "Registry(hidden)" }

// Format writes the text of String for every verb.
func (r Registry) Format(f fmt.State, _ rune) { fmt.Fprint(f, r.String()) }

// LogValue returns the text of String, for slog.
func (r Registry) LogValue() slog.Value { return slog.StringValue(r.String()) }

// MarshalText returns the text of String, for encoders such as JSON and YAML.
func (r Registry) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// String hides the template's text, in which a user may have typed a password.
func (Template) String() string { return "Template(hidden)" }

// Format writes the text of String for every verb.
func (t Template) Format(f fmt.State, _ rune) { fmt.Fprint(f, t.String()) }

// String hides every field, since any of them may have come from a Secret.
func (KubeLogin) String() string { return "KubeLogin(hidden)" }

// Format writes the text of String for every verb.
func (l KubeLogin) Format(f fmt.State, _ rune) { fmt.Fprint(f, l.String()) }

// LogValue returns the text of String, for slog.
func (l KubeLogin) LogValue() slog.Value { return slog.StringValue(l.String()) }

// MarshalText returns the text of String, for encoders such as JSON and YAML.
func (l KubeLogin) MarshalText() ([]byte, error) { return []byte(l.String()), nil }
