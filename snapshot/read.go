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
	// Immutable requires each Secret to be immutable. Such a Secret can still be
	// deleted and created again; digest.Baselines detects that.
	Immutable bool
	// Allow permits a reference outside the referrer's namespace, which is every
	// reference of a cluster-scoped referrer. Nil permits none. Whoever can edit
	// the referrer gets the use of each Secret that Allow accepts.
	Allow func(secret client.ObjectKey) bool
	// Gunzip unpacks each value that starts as gzip does, and leaves the others.
	Gunzip bool
	// MaxUnpacked caps the bytes that one call unpacks, over all distinct keys.
	// Zero or less means 10 MiB.
	MaxUnpacked int
	// Concurrency caps the requests in flight. Zero or less means 8.
	Concurrency int
}

// Read returns one Value for each of refs, in order, or no value at all.
// It fetches each distinct Secret once, through r.
//
// The error has the first of these classes that applies; see package outcome:
//
//   - InvalidInput: a reference is malformed or not permitted. Nothing is read.
//   - PreconditionsNotMet: a Secret is missing, mutable or of another type, lacks
//     the key, or does not unpack. For a missing one, apierrors.IsNotFound holds,
//     so do not pass the error to client.IgnoreNotFound.
//   - Failed: a read failed.
//
// It lists each problem once, by class and then in the order of refs.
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
		values[i].confirm = m.confirmer(ref, data, found)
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
		// Backing off would not help what is known to be wrong.
		return nil, fault.Preconditions.Wrap(joinDistinct(append(unmet, failed...)))
	}
	if len(failed) > 0 {
		return nil, joinDistinct(failed)
	}
	return values, nil
}

func (m *memory) confirmer(ref Ref, data []byte, found bool) func(context.Context) error {
	return func(ctx context.Context) error {
		now, err := live.Secrets{Live: m.live}.Get(ctx, ref.secret())
		if apierrors.IsNotFound(err) {
			now = &corev1.Secret{}
		} else if err != nil {
			return fmt.Errorf("secret %s: %w", ref.secret(), err)
		}
		if value, has := now.Data[ref.Key]; has != found || !bytes.Equal(value, data) {
			return fmt.Errorf("secret %s %w", ref.secret(), live.ErrStale)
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

func (m *memory) fetchAll(ctx context.Context, refs []Ref, concurrency int) map[client.ObjectKey]*fetched {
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
		return nil, false, fault.Preconditions.Errorf("secret %s: %w", ref.secret(), f.err)
	}
	if immutable && (f.secret.Immutable == nil || !*f.secret.Immutable) {
		return nil, false, fault.Preconditions.Errorf("secret %s is mutable; set immutable: true on it", ref.secret())
	}
	if has := cmp.Or(f.secret.Type, corev1.SecretTypeOpaque); ref.Type != "" && has != ref.Type {
		return nil, false, fault.Preconditions.Errorf("secret %s has type %.100q, and needs %q", ref.secret(), has, ref.Type)
	}
	if data, found = f.secret.Data[ref.Key]; !found && !ref.Optional {
		return nil, false, ref.unmet("is absent; the Secret has %s", keysPresent(f.secret.Data, ref.Key))
	}
	return data, found, nil
}

// keysPresent lists the first few keys, led by one that differs from wanted only in case.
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
