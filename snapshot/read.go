package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
)

const (
	defaultMaxUnpacked = 10 << 20
	defaultConcurrency = 8
	maxKeysShown       = 20
)

// ReadOptions says what Read requires and permits.
type ReadOptions struct {
	// Immutable requires each Secret to be immutable. An immutable Secret can still be deleted
	// and recreated. Use digest.Baselines to detect that.
	Immutable bool
	// Allow reports whether the referrer may read a Secret outside its own namespace. For a
	// cluster-scoped referrer, it is called for every reference. Nil permits none.
	//
	// WARNING: anyone who can edit the referrer can use every Secret that Allow accepts.
	Allow func(secret client.ObjectKey) bool
	// Gunzip decompresses each value that starts with the gzip header. Other values are
	// returned unchanged.
	Gunzip bool
	// MaxUnpacked limits the total bytes that one call decompresses, over all distinct keys.
	// Zero or less means 10 MiB.
	MaxUnpacked int
	// Concurrency limits the requests in flight. Zero or less means 8.
	Concurrency int
}

// Read returns one [Value] for each of refs, in order. On error it returns no values. It
// fetches each distinct Secret once, through r.
//
// Package outcome reports the error with the first of these reasons that applies:
//
//   - InvalidInput: a reference is malformed or not permitted. Nothing is read.
//   - PreconditionsNotMet: a Secret is missing, is mutable despite opts.Immutable, has the
//     wrong type, lacks the key, or cannot be decompressed.
//   - Failed: a read failed.
//
// The error lists each problem once, by reason and then in the order of refs. It never
// satisfies apierrors.IsNotFound.
func (r *Reader) Read(ctx context.Context, referrer client.Object, refs []Ref, opts ReadOptions) ([]Value, error) {
	m, err := r.open()
	if err != nil {
		return nil, err
	}
	if isNil(referrer) {
		return nil, fault.Invalid.Errorf("reading Secrets: the referrer is nil")
	}
	if refs, err = resolve(referrer.GetNamespace(), refs, opts.Allow); err != nil {
		return nil, err
	}
	secrets := m.fetchAll(ctx, refs, cmp.Or(max(opts.Concurrency, 0), defaultConcurrency))
	unpack := newUnpacker(cmp.Or(max(opts.MaxUnpacked, 0), defaultMaxUnpacked))

	var unmet, failed []error
	values := make([]Value, len(refs))
	for i, ref := range refs {
		values[i].ref = ref
		got := secrets[ref.secret()]
		if client.IgnoreNotFound(got.err) != nil {
			failed = append(failed, fmt.Errorf("reading secret %s: %w", ref.secret(), got.err))
			continue
		}
		data, found, err := got.value(ref, opts.Immutable)
		values[i].confirm = m.confirmFunc(ref, data, found)
		if found && opts.Gunzip {
			data, err = unpack.value(ref, data)
		}
		if err != nil {
			unmet = append(unmet, err)
		} else if found {
			values[i].data = func() []byte { return data }
		}
	}
	if len(unmet) > 0 {
		// Report PreconditionsNotMet even if some reads failed. A retry with backoff would not
		// fix the known problems.
		return nil, fault.Preconditions.Wrap(joinDistinct(append(unmet, failed...)))
	}
	if len(failed) > 0 {
		return nil, joinDistinct(failed)
	}
	return values, nil
}

// confirmFunc returns the function behind Value.Confirm.
func (m *readerState) confirmFunc(ref Ref, data []byte, found bool) func(context.Context) error {
	return func(ctx context.Context) error {
		now, err := live.Secrets{Live: m.live}.Get(ctx, ref.secret())
		if apierrors.IsNotFound(err) {
			now = &corev1.Secret{}
		} else if err != nil {
			return fmt.Errorf("secret %s: %w", ref.secret(), err)
		}
		if value, has := now.Data[ref.Key]; has != found || !bytes.Equal(value, data) {
			return fmt.Errorf("secret %s %w", ref.secret(), fault.ErrStale)
		}
		return nil
	}
}

// resolve returns a copy of refs with their namespaces filled in.
func resolve(home string, refs []Ref, allow func(client.ObjectKey) bool) ([]Ref, error) {
	refs = slices.Clone(refs)
	var errs []error
	for i := range refs {
		refs[i].Namespace = cmp.Or(refs[i].Namespace, home)
		if err := refs[i].validate(home, allow); err != nil {
			errs = append(errs, fault.Invalid.Errorf("reference %d of %d: %w", i+1, len(refs), err))
		}
	}
	return refs, errors.Join(errs...)
}

type fetched struct {
	secret corev1.Secret
	err    error
}

func (m *readerState) fetchAll(ctx context.Context, refs []Ref, concurrency int) map[client.ObjectKey]*fetched {
	secrets := map[client.ObjectKey]*fetched{}
	slots := make(chan struct{}, concurrency)
	var wg sync.WaitGroup
	for _, ref := range refs {
		if secrets[ref.secret()] != nil {
			continue
		}
		got := &fetched{}
		secrets[ref.secret()] = got
		slots <- struct{}{}
		wg.Go(func() {
			defer func() { <-slots }()
			got.err = m.get(ctx, ref.secret(), &got.secret)
		})
	}
	wg.Wait()
	return secrets
}

// value checks the Secret against ref, and returns the key's value.
func (f *fetched) value(ref Ref, immutable bool) (data []byte, found bool, err error) {
	if apierrors.IsNotFound(f.err) {
		if ref.Optional {
			return nil, false, nil
		}
		return nil, false, missingErr(ref.secret(), f.err)
	}
	if immutable && (f.secret.Immutable == nil || !*f.secret.Immutable) {
		return nil, false, fault.Preconditions.Errorf("secret %s is mutable; set immutable: true on it", ref.secret())
	}
	if has := cmp.Or(f.secret.Type, corev1.SecretTypeOpaque); ref.Type != "" && has != ref.Type {
		return nil, false, fault.Preconditions.Errorf("secret %s has type %.100q, and needs %q", ref.secret(), has, ref.Type)
	}
	data, found = f.secret.Data[ref.Key]
	if !found && !ref.Optional {
		return nil, false, ref.preconditionErr("is absent; the Secret has %s", keysPresent(f.secret.Data, ref.Key))
	}
	return data, found, nil
}

// missingErr reports a Secret that does not exist. It does not wrap notFound, which
// client.IgnoreNotFound would drop, ending the reconcile with no condition and no retry.
func missingErr(secret client.ObjectKey, notFound error) error {
	return fault.Preconditions.Errorf("secret %s: %s; create it, or refer to another", secret, notFound.Error())
}

// keysPresent lists the first few keys of data. A key that differs from wanted only in case
// comes first.
func keysPresent(data map[string][]byte, wanted string) string {
	keys := slices.Sorted(maps.Keys(data))
	if i := slices.IndexFunc(keys, func(k string) bool { return strings.EqualFold(k, wanted) }); i > 0 {
		keys = slices.Concat(keys[i:i+1], keys[:i], keys[i+1:])
	}
	switch {
	case len(keys) == 0:
		return "no keys"
	case len(keys) > maxKeysShown:
		return fmt.Sprintf("%q and %d more", keys[:maxKeysShown], len(keys)-maxKeysShown)
	}
	return fmt.Sprintf("%q", keys)
}

func joinDistinct(errs []error) error {
	seen := map[string]bool{}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool {
		repeated := seen[err.Error()]
		seen[err.Error()] = true
		return repeated
	})...)
}
