package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/policy"
)

// Supplied returns a source for policy.Entry.Supplied that reads one key of a Secret provided
// by the user. The Secret is in the referrer's namespace, or in that of [Reader.From]. The source
// returns an error if the Secret is missing or refused, or if the key is missing or empty. The
// entry then keeps its stored value. If name is empty, Supplied returns nil, so that the entry
// generates its value.
//
// One line of text, such as a password, loses its final line break. Text of several lines, such
// as a PEM file, keeps it. Text with a byte-order mark becomes UTF-8 without one. Binary data
// is copied exactly. So is a value that is already stored with exactly these bytes, as after adoption.
//
// The Secret is read when the source is first called, and a Writer reads it again before it
// writes data. Watch it with a [Watcher].
func (r *Reader) Supplied(referrer client.Object, name, key string) policy.Source {
	keys := r.SuppliedKeys(referrer, name, key)
	if keys == nil {
		return nil
	}
	return func(ctx context.Context, _ policy.Data) ([]byte, error) {
		data, err := keys(ctx, policy.Data{key: decide.Current(ctx)}, nil)
		return data[key], err
	}
}

// SuppliedKeys is like [Reader.Supplied] for policy.Group.Supplied and pki.CA.Supplied. The
// source returns the given keys, or all of the Secret's keys if none are given. All values
// come from the same version of the Secret.
func (r *Reader) SuppliedKeys(referrer client.Object, name string, keys ...string) func(ctx context.Context, current, settled policy.Data) (policy.Data, error) {
	if name == "" {
		return nil
	}
	return func(ctx context.Context, current, _ policy.Data) (policy.Data, error) {
		return r.data(ctx, referrer, name, keys, func(key string, v Value) []byte {
			if exact := v.Bytes(); bytes.Equal(exact, current[key]) {
				return exact
			}
			return v.forCopy()
		})
	}
}

// Data returns the exact bytes under the given keys of a Secret, or under all of its keys if none
// are given. It finds the Secret and fails as [Reader.Supplied] does.
func (r *Reader) Data(ctx context.Context, referrer client.Object, name string, keys ...string) (policy.Data, error) {
	return r.data(ctx, referrer, name, keys, func(_ string, v Value) []byte { return v.Bytes() })
}

func (r *Reader) data(ctx context.Context, referrer client.Object, name string, keys []string, content func(key string, v Value) []byte) (policy.Data, error) {
	var opts ReadOptions
	namespace, err := r.applyDefaults(referrer, &opts)
	if err != nil {
		return nil, err
	}
	secret := client.ObjectKey{Namespace: namespace, Name: name}
	if err := opts.permit(referrer, secret); err != nil {
		return nil, fault.Invalid.Errorf("the reference to a Secret: %w", err)
	}
	refs := make([]Ref, len(keys))
	for i, key := range keys {
		refs[i] = Ref{Name: name, Key: key}
	}
	if _, err := resolve(referrer, namespace, refs, &opts); err != nil {
		return nil, err
	}
	got := r.fetch(ctx, opts.Consent.reference(referrer, secret))
	if err := cmp.Or(got.err, got.Absent); err != nil {
		return nil, err
	}
	r.confirmBeforeWrite(ctx, &got)
	wanted := keys
	if len(keys) == 0 {
		wanted = slices.Collect(maps.Keys(got.Secret.Data))
	}
	if len(wanted) == 0 {
		return nil, fault.Preconditions.Errorf("secret %s has no keys", secret)
	}
	data := make(policy.Data, len(wanted))
	for _, key := range wanted {
		ref := Ref{Namespace: namespace, Name: name, Key: key}
		value, _, err := got.value(ref, false)
		if err != nil {
			return nil, err
		}
		data[key] = content(key, Value{ref: ref, data: func() []byte { return value }})
		if len(keys) > 0 && len(data[key]) == 0 {
			return nil, ref.preconditionErr("is empty")
		}
	}
	return data, nil
}

// confirmBeforeWrite has a Writer check that the Secret's data is still as r has read it. A slow
// replica would otherwise write the user's earlier value over the newest.
func (r *Reader) confirmBeforeWrite(ctx context.Context, got *fetched) {
	type read struct {
		*readerState
		client.ObjectKey
	}
	isSame := func(data map[string][]byte) bool { return maps.EqualFunc(got.Secret.Data, data, bytes.Equal) }
	confirm := func(ctx context.Context) error { return got.confirm(ctx, isSame) }
	decide.Report(ctx, decide.Read{ID: read{r.state(), got.ref.Secret}, Confirm: confirm})
}
