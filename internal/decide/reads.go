package decide

import "context"

// A Read is a Secret that a source has taken a value from, perhaps through a cache.
type Read struct {
	// ID is of any comparable type. Of several reads with one ID, the first counts.
	ID any
	// Confirm returns an error if the Secret's values have changed.
	Confirm func(context.Context) error
	// Returned is true if one of its values may have gone back to an earlier one.
	Returned bool
}

type readsKey struct{}

// Reading calls f, and returns what the sources that f calls have read.
//
// A source returns only bytes, and users wrap the library's sources in their own. The context is
// the one thing that passes through such a wrapper, so it carries the list for the length of f.
func Reading(ctx context.Context, f func(context.Context)) (reads []Read) {
	seen := map[any]bool{}
	f(context.WithValue(ctx, readsKey{}, func(read Read) {
		if !seen[read.ID] {
			seen[read.ID] = true
			reads = append(reads, read)
		}
	}))
	return reads
}

// Report adds to the result of [Reading]. Outside such a call it does nothing.
func Report(ctx context.Context, read Read) {
	if add, ok := ctx.Value(readsKey{}).(func(Read)); ok {
		add(read)
	}
}

type currentKey struct{}

// WithCurrent tells a Supplied source what its key holds, which its arguments leave out.
func WithCurrent(ctx context.Context, value []byte) context.Context {
	return context.WithValue(ctx, currentKey{}, value)
}

// Current returns the value from [WithCurrent], or nil. It must not be modified.
func Current(ctx context.Context) []byte {
	value, _ := ctx.Value(currentKey{}).([]byte)
	return value
}
