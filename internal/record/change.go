package record

import (
	"encoding/json"
	"slices"
	"time"
)

// ChangesAnnotation says when and why each data key of a Secret last changed.
const ChangesAnnotation = Prefix + "changes"

// MaxChangedKeys limits the size of that annotation.
const MaxChangedKeys = 100

// Changes is the content of that annotation. The newest comes first, and each key is in one item.
type Changes []Change

// A Change lists the keys that one write changed for one reason.
type Change struct {
	Time   time.Time `json:"time"`
	Keys   []string  `json:"keys,omitempty"`
	Reason string    `json:"reason"`
	// Step is set if the write was a step of a rotation. Reason is then why that began.
	Step string `json:"step,omitempty"`
	// Forced is true if a person had forced the rotation.
	Forced bool `json:"forced,omitempty"`
}

// ParseChanges returns no changes for a damaged annotation.
func ParseChanges(text string) Changes { return parseOrZero[Changes](text) }

// TimeOf returns when a key last changed, or zero if that is not known.
func (c Changes) TimeOf(key string) time.Time {
	if i := slices.IndexFunc(c, func(change Change) bool { return slices.Contains(change.Keys, key) }); i >= 0 {
		return c[i].Time
	}
	return time.Time{}
}

// KeysSince returns the keys that have changed at t or later, and whether those are known.
func (c Changes) KeysSince(t time.Time) (keys []string, known bool) {
	for _, change := range c {
		if !change.Time.Before(t) {
			keys = append(keys, change.Keys...)
		}
	}
	return keys, len(c) > 0 && !t.IsZero() && len(keys) < MaxChangedKeys
}

// ChangesOf returns the changes of the Secret with these annotations.
func ChangesOf(annotations map[string]string) Changes {
	return ParseChanges(annotations[ChangesAnnotation])
}

func (c Changes) String() string { return encodeValid(c) }

func parseOrZero[T any](text string) (value T) {
	if text != "" && json.Unmarshal([]byte(text), &value) != nil {
		var zero T
		return zero
	}
	return value
}

// encodeValid is for types that always encode.
func encodeValid(value any) string {
	text, _ := json.Marshal(value)
	return string(text)
}
