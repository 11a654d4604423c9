package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/consent"
	"github.com/secretkit/secretkit/internal/fault"
)

const (
	defaultMaxUnpacked = 10 << 20
	defaultConcurrency = 8
)

// ReadOptions says what Read requires and permits.
type ReadOptions struct {
	// Immutable requires each Secret to be immutable. An immutable Secret can still be deleted
	// and recreated. Use digest.Baselines to detect that.
	Immutable bool
	// Consent is asked about each Secret outside the referrer's namespace, which for a
	// cluster-scoped referrer is every one. With neither Consent nor Allow, none is permitted.
	Consent Consent
	// Allow reports whether the operator's administrator permits such a Secret. If both are set,
	// both have to agree.
	//
	// WARNING: without Consent, anyone who can edit the referrer can use every Secret that Allow
	// accepts.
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
//   - PreconditionsNotMet: a Secret is missing or refused, is mutable despite opts.Immutable,
//     has the wrong type, lacks the key, or cannot be decompressed.
//   - Failed: a read failed, or opts.Consent did.
//
// The error lists each problem once, by reason and then in the order of refs. It never
// satisfies apierrors.IsNotFound.
func (r *Reader) Read(ctx context.Context, referrer client.Object, refs []Ref, opts ReadOptions) ([]Value, error) {
	namespace, err := r.applyDefaults(referrer, &opts)
	if err != nil {
		return nil, err
	}
	if refs, err = resolve(referrer, namespace, refs, &opts); err != nil {
		return nil, err
	}
	secrets := r.fetchAll(ctx, referrer, refs, &opts)
	unpack := newUnpacker(cmp.Or(max(opts.MaxUnpacked, 0), defaultMaxUnpacked))

	var unmet, failed []error
	values := make([]Value, len(refs))
	for i, ref := range refs {
		values[i].ref = ref
		got := secrets[ref.secret()]
		if got.err != nil {
			failed = append(failed, got.err)
			continue
		}
		data, found, err := got.value(ref, opts.Immutable)
		values[i].confirm = got.confirmFunc(ref.Key, data, found)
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

// applyDefaults checks the arguments of a read, and returns the namespace that references default to.
func (r *Reader) applyDefaults(referrer client.Object, opts *ReadOptions) (namespace string, _ error) {
	if _, err := r.open(); err != nil {
		return "", err
	}
	if isNil(referrer) {
		return "", fault.Invalid.Errorf("reading Secrets: the referrer is nil")
	}
	if r.from == nil {
		return referrer.GetNamespace(), nil
	}
	if opts.Consent == nil {
		opts.Consent = r.from.consent
	}
	return cmp.Or(r.from.namespace, referrer.GetNamespace()), nil
}

// resolve returns a copy of refs with their namespaces filled in.
func resolve(referrer client.Object, namespace string, refs []Ref, opts *ReadOptions) ([]Ref, error) {
	refs = slices.Clone(refs)
	var errs []error
	for i := range refs {
		refs[i].Namespace = cmp.Or(refs[i].Namespace, namespace)
		if err := refs[i].validate(referrer, opts); err != nil {
			errs = append(errs, fault.Invalid.Errorf("reference %d of %d: %w", i+1, len(refs), err))
		}
	}
	return refs, errors.Join(errs...)
}

// fetched is what a referrer has been given of one Secret.
type fetched struct {
	consent.Answer
	err  error
	ref  consent.Reference
	live client.Reader
}

func (r *Reader) fetch(ctx context.Context, ref consent.Reference) fetched {
	answer, err := ref.Fetch(ctx, r)
	return fetched{answer, err, ref, r.state().live}
}

func (r *Reader) fetchAll(ctx context.Context, referrer client.Object, refs []Ref, opts *ReadOptions) map[client.ObjectKey]*fetched {
	secrets := map[client.ObjectKey]*fetched{}
	slots := make(chan struct{}, cmp.Or(max(opts.Concurrency, 0), defaultConcurrency))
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
			*got = r.fetch(ctx, opts.Consent.reference(referrer, ref.secret()))
		})
	}
	wg.Wait()
	return secrets
}

// confirm fetches the Secret again, and returns ErrStale unless its data passes the check. The
// data is nil if the Secret is missing or refused.
func (f *fetched) confirm(ctx context.Context, isSame func(data map[string][]byte) bool) error {
	now, err := f.ref.Fetch(ctx, New(f.live))
	if err != nil {
		return err
	}
	if !isSame(cmp.Or(now.Secret, &corev1.Secret{}).Data) {
		return fmt.Errorf("secret %s %w", f.ref.Secret, fault.ErrStale)
	}
	return nil
}

// confirmFunc returns the function behind Value.Confirm.
func (f *fetched) confirmFunc(key string, was []byte, found bool) func(context.Context) error {
	return func(ctx context.Context) error {
		return f.confirm(ctx, func(data map[string][]byte) bool {
			value, has := data[key]
			return has == found && bytes.Equal(value, was)
		})
	}
}

// value checks the Secret against ref, and returns the key's value.
func (f *fetched) value(ref Ref, immutable bool) (data []byte, found bool, err error) {
	if f.Secret == nil {
		if ref.Optional {
			return nil, false, nil
		}
		return nil, false, f.Absent
	}
	if immutable && (f.Secret.Immutable == nil || !*f.Secret.Immutable) {
		return nil, false, fault.Preconditions.Errorf("secret %s is mutable; set immutable: true on it", ref.secret())
	}
	if has := cmp.Or(f.Secret.Type, corev1.SecretTypeOpaque); ref.Type != "" && has != ref.Type {
		return nil, false, fault.Preconditions.Errorf("secret %s has type %.100q, and needs %q", ref.secret(), has, ref.Type)
	}
	data, found = f.Secret.Data[ref.Key]
	if !found && !ref.Optional {
		return nil, false, consent.ErrNoKey(f.ref.Secret, f.Secret.Data, ref.Key)
	}
	return data, found, nil
}

func joinDistinct(errs []error) error {
	seen := map[string]bool{}
	return errors.Join(slices.DeleteFunc(errs, func(err error) bool {
		repeated := seen[err.Error()]
		seen[err.Error()] = true
		return repeated
	})...)
}
