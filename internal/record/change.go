package record

import (
	"encoding/json"
	"time"
)

// ChangesAnnotation says when and why each data key of a Secret last changed.
const ChangesAnnotation = Prefix + "changes"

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
