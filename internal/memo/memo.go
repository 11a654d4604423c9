// Package memo remembers the results of a pure function of a string.
package memo

import (
	"strings"
	"sync"
)

// Func returns f with a memory for arguments of budget bytes in all. A new argument
// displaces as few others as it must, at random, so a caller that goes round more of them
// than fit still finds some. Callers share the results, and must not change them.
func Func[T any](budget int, f func(string) T) func(string) T {
	const overhead = 256 // so that short arguments cannot make for many results
	var (
		mu      sync.RWMutex
		results = map[string]T{}
		used    int
	)
	return func(s string) T {
		mu.RLock()
		result, ok := results[s]
		mu.RUnlock()
		if ok {
			return result
		}
		result = f(s)
		mu.Lock()
		defer mu.Unlock()
		size := len(s) + overhead
		if _, ok := results[s]; ok || size > budget {
			return result
		}
		for other := range results { // A range starts at a random entry.
			if used+size <= budget {
				break
			}
			delete(results, other)
			used -= len(other) + overhead
		}
		results[strings.Clone(s)] = result
		used += size
		return result
	}
}
