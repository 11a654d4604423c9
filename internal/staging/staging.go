// Package staging holds the definitions for staged rotations and user-supplied values that
// packages policy, pki and secretkit share.
package staging

import (
	"strings"
	"time"
)

// A stage key is an entry's key with one of these suffixes. They are part of the stored
// format.
const (
	Next     = ".next"
	Previous = ".previous"
)

// Poll is the interval at which a rotation is rechecked. A rotation waits for things that
// may not cause a watch event, such as a pod terminating or a server reloading a file.
const Poll = 5 * time.Second

// StallAfter is how long a stage may last, by default, before it is reported.
const StallAfter = time.Hour

// CanWait reports whether the replacement of values that expire may be put off until a time.
// It may use half of their remaining life, which leaves time for every later stage and wait.
func CanWait(now, until, expires time.Time) bool { return until.Sub(now) < expires.Sub(until) }

// MaxRotating is how many keys of one store are rotated at a time, so that the state of
// their stage keys fits into a Secret's annotations. A larger group rotates alone.
const MaxRotating = 100

// Base returns the entry's key for a stage key.
func Base(key string) string {
	if base, ok := strings.CutSuffix(key, Next); ok {
		return base
	}
	return strings.TrimSuffix(key, Previous)
}

// Earliest returns the earlier of two times, of which a zero one means never.
func Earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
