package secretkit

import (
	"context"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Source returns a [policy.Source] for the stored value of a declared key. Use it to copy
// the value into another Secret.
//
// Before a Writer writes the other Secret's data, it checks that r is still accurate, so no
// value is copied from a stale cache. A reconcile with nothing to change still makes no
// request.
func (r Result) Source(key string) policy.Source {
	return func(ctx context.Context, _ policy.Data) ([]byte, error) {
		if r.stored == nil {
			return nil, errEmptyResult
		}
		values := r.Values(key)
		if len(values) == 0 {
			return nil, wrapSecretError(r.stored.key(), fault.Invalid.Errorf("key %.260q is not among the keys that it declares and stores, %v", key, r.Data))
		}
		staging.ConfirmBeforeWrite(ctx, r.stored, func(ctx context.Context) error {
			_, err := r.stored.confirm(ctx)
			return err
		})
		return values[0], nil
	}
}
