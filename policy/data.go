package policy

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
)

// Data maps keys to secret values. With fmt, slog, logr and JSON, it prints only its key
// names. To encode the values, convert it to map[string][]byte.
//
// WARNING: fmt prints the values if Data is in an unexported field of your own struct,
// because it cannot call methods on such a field.
type Data map[string][]byte

// Get returns the value of key, or an error if the key is missing. Prefer it to indexing in
// a [Source]. Indexing returns nil for a key that is misspelled or declared later, and the
// source would then store a wrong value.
func (d Data) Get(key string) ([]byte, error) {
	value, ok := d[key]
	if !ok {
		return nil, fault.Invalid.Errorf("key %.260q is not among %.1000s; a source sees only the entries that are declared before it", key, d.String())
	}
	return value, nil
}

func (d Data) keys() []string {
	keys := slices.AppendSeq(make([]string, 0, len(d)), maps.Keys(d))
	slices.Sort(keys)
	return keys
}

// String returns the sorted keys.
func (d Data) String() string { return fmt.Sprintf("%q", d.keys()) }

// Format implements [fmt.Formatter]. For every verb it prints the sorted keys.
func (d Data) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, d.String()) }

// LogValue implements [slog.LogValuer]. It returns the sorted keys.
func (d Data) LogValue() slog.Value { return slog.AnyValue(d.keys()) }

// MarshalLog implements logr.Marshaler. It returns the sorted keys.
func (d Data) MarshalLog() any { return d.keys() }

// MarshalJSON returns an array of the sorted keys.
func (d Data) MarshalJSON() ([]byte, error) { return json.Marshal(d.keys()) }
