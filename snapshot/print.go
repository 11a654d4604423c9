package snapshot

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// String returns the Secret's name and the key, never the content.
func (v Value) String() string {
	text := fmt.Sprintf("%s[%s]", v.ref.secret(), v.ref.Key)
	if !v.Found() {
		text += " (absent)"
	}
	return text
}

// Format writes the text of String, whatever the verb.
func (v Value) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, v.String()) }

// MarshalText returns the text of String, for JSON, YAML and loggers.
func (v Value) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// String lists the objects that were requested, never their content.
func (r Reader) String() string {
	var names []string
	if m, err := r.open(); err == nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		for id := range m.entries {
			names = append(names, id.String())
		}
	}
	slices.Sort(names)
	return "snapshot[" + strings.Join(names, ", ") + "]"
}

// Format writes the text of String, whatever the verb.
func (r Reader) Format(f fmt.State, _ rune) { _, _ = io.WriteString(f, r.String()) }

// MarshalText returns the text of String, for JSON, YAML and loggers.
func (r Reader) MarshalText() ([]byte, error) { return []byte(r.String()), nil }
