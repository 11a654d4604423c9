package secretkit

import (
	"context"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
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
		if c, ok := ctx.Value(sourceSecretsKey{}).(*sourceSecrets); ok && !slices.Contains(*c, r.stored) {
			*c = append(*c, r.stored)
		}
		return values[0], nil
	}
}

// sourceSecrets lists the Secrets that a draft's sources copied values from. The sources
// find the list in their context.
type sourceSecrets []*storedSecret

type sourceSecretsKey struct{}

// confirmWith returns a function that calls confirm, if that is set, and then confirms those Secrets.
func (c sourceSecrets) confirmWith(confirm func(context.Context) error) func(context.Context) error {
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
