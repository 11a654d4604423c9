package pki

import (
	"bytes"
	"context"
	"crypto/x509"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Store is where a CA is kept. The secretkit.Result for a CA's entry is one.
type Store interface {
	// Values returns the current value of a key, and then any other that a rotation
	// has stored. For an absent key it returns none.
	Values(key string) [][]byte
	// Confirm fails if those are no longer what is stored.
	Confirm(context.Context) error
}

// Fixed returns a Store for a CA that someone else keeps, of which data has just been read.
// It takes the forms that CA.Supplied does, and an intermediate with no root too.
// It fails unless the CA can sign the leaves now.
//
// WARNING: a change of that CA is not staged, so connections fail until every peer has
// reloaded. CA.Supplied avoids that.
func Fixed(data policy.Data, now time.Time, leaves ...Leaf) (Store, error) {
	copied, err := CA{Now: now, Leaves: leaves}.vet(data, nil)
	if err != nil {
		return nil, err
	}
	return fixed(func() policy.Data { return copied }), nil
}

// fixed is a func, since printers that use reflection cannot look into one.
type fixed func() policy.Data

func (f fixed) Values(key string) [][]byte {
	if value, ok := f()[key]; ok {
		return [][]byte{bytes.Clone(value)}
	}
	return nil
}

func (fixed) Confirm(context.Context) error { return nil }

// Issuer makes entries from a stored CA. They call its Confirm before each write and
// at no other time, so a CA from a stale cache signs nothing and enters no bundle.
type Issuer struct {
	CA Store
	// Now is the time to issue and renew by.
	Now time.Time
}

// Leaf returns an entry for the keys tls.crt and tls.key. Only the current CA signs,
// and never one that is merely proposed.
//
// The leaf is reissued, with a new key, when it is due, when its CommonName or Hosts
// change, when it lacks one of its usages, and when its signer is no longer the CA.
// It may outlast the CA's certificate, since that can be renewed under it.
// If the CA cannot sign, the error says why.
func (i Issuer) Leaf(leaf Leaf) policy.Entry {
	if i.Now.IsZero() {
		return withoutTime("Issuer", TLSCert, TLSKey)
	}
	return policy.Entry{
		Update: policy.Replace,
		Group: policy.Group{Keys: []string{TLSCert, TLSKey}, Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
			ca, err := i.confirmed(ctx)
			if err == nil {
				err = ca.check(i.Now)
			}
			if err != nil {
				return nil, err
			}
			return leaf.issue(i.Now, ca)
		}},
		When: policy.Triggers{Inputs: policy.Text(leaf.CommonName), Now: i.Now, Due: func(_ context.Context, current, _ policy.Data) (time.Time, error) {
			ca, err := i.current()
			if err != nil {
				return time.Time{}, err
			}
			certs := matchingChain(textOf(current, TLSCert), textOf(current, TLSKey))
			if certs == nil || !signedBy(certs[0], ca.chain[0]) {
				return time.Time{}, nil
			}
			if err := ca.check(i.Now); err != nil {
				return i.awaitReplacement(err)
			}
			return leaf.due(i.Now, ca, certs)
		}},
	}
}

// Bundle returns an entry for the certificates that peers trust: those of the CA, and
// during a replacement those of both. Its bytes are the same in both stages.
func (i Issuer) Bundle(key string) policy.Entry {
	if i.Now.IsZero() {
		return withoutTime("Issuer", key)
	}
	// Unlike a source, a generator runs only for a write, and so can confirm the CA.
	generate := func(ctx context.Context, _ policy.Data) ([]byte, error) {
		if _, err := i.confirmed(ctx); err != nil {
			return nil, err
		}
		return i.bundle()
	}
	return policy.Rotating(key, generate, policy.Triggers{Now: i.Now, Due: func(_ context.Context, current, _ policy.Data) (time.Time, error) {
		ca, err := i.current()
		if err != nil {
			return time.Time{}, err
		}
		if bundle, err := i.bundle(); err != nil || !bytes.Equal(current[key], bundle) {
			return time.Time{}, err
		}
		if err := ca.check(i.Now); err != nil {
			return i.awaitReplacement(err)
		}
		return ca.expiry(), nil
	}})
}

// withoutTime returns an entry that fails, in the words of this package.
func withoutTime(owner string, keys ...string) policy.Entry {
	err := fault.Invalid.Errorf("set the %s's Now", owner)
	return policy.Entry{
		Update: policy.Replace,
		Group:  policy.Group{Keys: keys, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return nil, err }},
		When:   policy.Triggers{Token: func(context.Context, policy.Data) ([]byte, error) { return nil, err }},
	}
}

// awaitReplacement is for a CA that cannot sign. An error would keep its successor out of the bundles.
func (i Issuer) awaitReplacement(why error) (time.Time, error) {
	if len(i.CA.Values(CACert)) > 1 {
		return i.Now.Add(staging.Poll), nil
	}
	return time.Time{}, why
}

func (i Issuer) current() (*authority, error) {
	if i.CA == nil {
		return nil, fault.Invalid.Errorf("the Issuer has no CA")
	}
	data := policy.Data{}
	for _, key := range []string{CACert, CAKey} {
		if values := i.CA.Values(key); len(values) > 0 {
			data[key] = values[0]
		}
	}
	return parseAuthority(i.Now, data)
}

func (i Issuer) confirmed(ctx context.Context) (*authority, error) {
	ca, err := i.current()
	if err != nil {
		return nil, err
	}
	return ca, i.CA.Confirm(ctx)
}

func (i Issuer) bundle() ([]byte, error) {
	ca, err := i.current()
	if err != nil {
		return nil, err
	}
	texts := i.CA.Values(CACert)
	if len(texts) < 2 {
		return ca.bundle, nil
	}
	var all []*x509.Certificate
	for _, text := range slices.SortedFunc(slices.Values(texts), bytes.Compare) {
		certs, err := pemText{CACert, string(text)}.certificates()
		if err != nil {
			return nil, fault.Preconditions.Wrap(err)
		}
		all = append(all, certs...)
	}
	return encodeCertificates(all...), nil
}
