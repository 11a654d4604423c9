package secretkit

import (
	"context"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/policy"
)

// Source returns a source for the stored value of a declared key, to copy it into another
// Secret. A Writer confirms r before it writes that Secret's data, so no value is passed on
// from a stale cache, and a reconcile with nothing to do still makes no request.
func (r Result) Source(key string) policy.Source {
	return func(ctx context.Context, _ policy.Data) ([]byte, error) {
		if r.stored == nil {
			return nil, errEmptyResult
		}
		values := r.Values(key)
		if len(values) == 0 {
			return nil, about(r.stored.key(), fault.Invalid.Errorf("key %.260q is not among the keys that it declares and stores, %v", key, r.Data))
		}
		if c, ok := ctx.Value(copiedKey{}).(*copied); ok && !slices.Contains(*c, r.stored) {
			*c = append(*c, r.stored)
		}
		return values[0], nil
	}
}

// copied has the Secrets that a draft's sources took values from. It reaches them in the context.
type copied []*storedSecret

type copiedKey struct{}

// confirmWith returns a function that calls confirm, if that is set, and then confirms those Secrets.
func (c copied) confirmWith(confirm func(context.Context) error) func(context.Context) error {
	if len(c) == 0 {
		return confirm
	}
	return func(ctx context.Context) (err error) {
		if confirm != nil {
			err = confirm(ctx)
		}
		for i := 0; err == nil && i < len(c); i++ {
			_, err = c[i].confirm(ctx)
		}
		return err
	}
}
