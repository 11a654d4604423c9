package staging

import (
	"context"
	"iter"
	"maps"
)

// Reads lists what the sources of one decision have read earlier, perhaps from a cache. The
// sources find the list in their context.
type Reads struct {
	seen    map[any]bool
	confirm []func(context.Context) error
}

type readsKey struct{}

// Context returns a context in which [ConfirmBeforeWrite] adds to r.
func (r *Reads) Context(ctx context.Context) context.Context {
	return context.WithValue(ctx, readsKey{}, r)
}

// ConfirmBeforeWrite has confirm called before the decision's data is written. Of several
// calls with one id, which may be of any comparable type, the first counts.
func ConfirmBeforeWrite(ctx context.Context, id any, confirm func(context.Context) error) {
	r, ok := ctx.Value(readsKey{}).(*Reads)
	if !ok || r.seen[id] {
		return
	}
	if r.seen == nil {
		r.seen = map[any]bool{}
	}
	r.seen[id] = true
	r.confirm = append(r.confirm, confirm)
}

// IDs iterates over the ids of the reads, in no order.
func (r *Reads) IDs() iter.Seq[any] { return maps.Keys(r.seen) }

// ConfirmAfter returns a function that calls first, if that is set, and then confirms the
// reads. It returns nil if there is nothing to call.
func (r *Reads) ConfirmAfter(first func(context.Context) error) func(context.Context) error {
	if len(r.confirm) == 0 {
		return first
	}
	return func(ctx context.Context) (err error) {
		if first != nil {
			err = first(ctx)
		}
		for i := 0; err == nil && i < len(r.confirm); i++ {
			err = r.confirm[i](ctx)
		}
		return err
	}
}
