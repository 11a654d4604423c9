// Package staging has what policy and the Writer both know of a staged rotation.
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
