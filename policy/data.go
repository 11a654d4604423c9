package policy

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
)

// Data holds values by key. It prints its key names alone: under fmt, slog, logr
// and JSON. To encode the values, convert it to map[string][]byte.
//
// fmt cannot call these methods through an unexported field of your own struct.
type Data map[string][]byte

// Get returns the value of a key, or an error if it is absent. Use it in a source:
// indexing gives nil for a key that is misspelt or declared later, and that would be stored.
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

// Format prints the sorted keys, whatever the verb.
func (d Data) Format(f fmt.State, _ rune) { _, _ = fmt.Fprint(f, d.String()) }

// LogValue gives slog the sorted keys.
func (d Data) LogValue() slog.Value { return slog.AnyValue(d.keys()) }

// MarshalLog gives logr the sorted keys.
func (d Data) MarshalLog() any { return d.keys() }

// MarshalJSON returns an array of the sorted keys.
func (d Data) MarshalJSON() ([]byte, error) { return json.Marshal(d.keys()) }
