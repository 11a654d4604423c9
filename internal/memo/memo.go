// Package memo caches the results of a pure function of a string.
package memo

import (
	"strings"
	"sync"
)

// Func returns a version of f that caches its results. budget limits the total size of the
// cached arguments, in bytes. When the cache is full, Func evicts as few entries as it can,
// at random, so a caller that cycles through more arguments than fit still gets some hits.
// Results are shared between callers, and must not be modified.
func Func[T any](budget int, f func(string) T) func(string) T {
	const overhead = 256 // added per entry, to limit the number of short arguments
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
