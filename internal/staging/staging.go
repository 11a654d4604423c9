// Package staging has what policy and the Writer both know of staged and supplied values.
package staging

import (
	"strings"
	"time"
)

// A stage key is an entry's key with one of these endings. They are a stored format.
const (
	Next     = ".next"
	Previous = ".previous"
)

// Poll is how soon a rotation is looked at again. It waits for things that may
// bring no event, such as the end of a pod or a server that loads a file.
const Poll = 5 * time.Second

// Base returns the entry's key for a stage key.
func Base(key string) string {
	if base, ok := strings.CutSuffix(key, Next); ok {
		return base
	}
	return strings.TrimSuffix(key, Previous)
}

// A SupplyError says that the user's own value could not be had. What is stored still stands.
type SupplyError struct{ Err error }

func (e SupplyError) Error() string { return e.Err.Error() }
func (e SupplyError) Unwrap() error { return e.Err }
