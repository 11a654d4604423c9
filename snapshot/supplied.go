package snapshot

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/policy"
)

// Supplied returns a source for policy.Entry.Supplied that reads one key of a Secret provided
// by the user. The Secret must be in the referrer's namespace. The source returns an error if
// the Secret is missing, or if the key is missing or empty. If name is empty, Supplied returns
// nil, so that the entry generates its value.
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

// Data returns the exact bytes under the given keys of a Secret in the referrer's namespace, or
// under all of its keys if none are given. It returns an error if the Secret is missing, or if a
// given key is missing or empty.
func (r *Reader) Data(ctx context.Context, referrer client.Object, name string, keys ...string) (policy.Data, error) {
	return r.data(ctx, referrer, name, keys, func(_ string, v Value) []byte { return v.Bytes() })
}

func (r *Reader) data(ctx context.Context, referrer client.Object, name string, keys []string, content func(key string, v Value) []byte) (_ policy.Data, err error) {
	wanted := keys
	if len(keys) == 0 {
		if wanted, err = r.keysOf(ctx, referrer, name); err != nil {
			return nil, err
		}
	}
	refs := make([]Ref, len(wanted))
	for i, key := range wanted {
		refs[i] = Ref{Name: name, Key: key}
	}
	values, err := r.Read(ctx, referrer, refs, ReadOptions{})
	if err != nil {
		return nil, err
	}
	r.confirmBeforeWrite(ctx, client.ObjectKey{Namespace: referrer.GetNamespace(), Name: name})
	data := make(policy.Data, len(values))
	for i, v := range values {
		data[wanted[i]] = content(wanted[i], v)
		if len(keys) > 0 && len(data[wanted[i]]) == 0 {
			return nil, v.ref.preconditionErr("is empty")
		}
	}
	return data, nil
}

// confirmBeforeWrite has a Writer check that the Secret's data is still as r has read it. A slow
// replica would otherwise write the user's earlier value over the newest.
func (r *Reader) confirmBeforeWrite(ctx context.Context, key client.ObjectKey) {
	type read struct {
		*Reader
		client.ObjectKey
	}
	confirm := func(ctx context.Context) error {
		var was corev1.Secret
		if err := r.Get(ctx, key, &was); err != nil {
			return err
		}
		now, err := live.Secrets{Live: r.state().live}.Get(ctx, key)
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("secret %s: %w", key, err)
		}
		if err != nil || !maps.EqualFunc(was.Data, now.Data, bytes.Equal) {
			return fmt.Errorf("secret %s %w", key, fault.ErrStale)
		}
		return nil
	}
	decide.Report(ctx, decide.Read{ID: read{r, key}, Confirm: confirm})
}

func (r *Reader) keysOf(ctx context.Context, referrer client.Object, name string) ([]string, error) {
	// This Read validates the name and the referrer, and fetches the Secret for the Get below.
	if _, err := r.Read(ctx, referrer, []Ref{{Name: name, Key: "any", Optional: true}}, ReadOptions{}); err != nil {
		return nil, err
	}
	key, secret := client.ObjectKey{Namespace: referrer.GetNamespace(), Name: name}, &corev1.Secret{}
	switch err := r.Get(ctx, key, secret); {
	case apierrors.IsNotFound(err):
		return nil, missingErr(key, err)
	case err != nil:
		return nil, err
	case len(secret.Data) == 0:
		return nil, fault.Preconditions.Errorf("secret %s has no keys", key)
	}
	return slices.Sorted(maps.Keys(secret.Data)), nil
}
