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

// Store provides a stored CA. The secretkit.Result for the CA's Secret implements it.
type Store interface {
	// Values returns the current value of key, followed by the next or previous value
	// during a rotation. It returns no values for a missing key.
	Values(key string) [][]byte
	// Confirm returns an error if the stored values have changed.
	Confirm(context.Context) error
}

// Fixed returns a Store for a CA that someone else manages. Pass data that you have just
// read. Fixed accepts the same forms as [CA.Supplied], and also an intermediate CA without
// its root. It returns an error unless the CA can sign the leaves at the time now.
//
// WARNING: a change of this CA is not staged, so connections fail until every peer has
// reloaded. Use CA.Supplied to avoid that.
func Fixed(data policy.Data, now time.Time, leaves ...Leaf) (Store, error) {
	ca, copied, err := copyAuthority(now, data)
	if err == nil {
		err = ca.admit(now, leaves)
	}
	if err != nil {
		return nil, err
	}
	return fixed(func() policy.Data { return copied }), nil
}

// fixed is a func so that printers that use reflection cannot reach the private key.
type fixed func() policy.Data

func (f fixed) Values(key string) [][]byte {
	if value, ok := f()[key]; ok {
		return [][]byte{bytes.Clone(value)}
	}
	return nil
}

func (fixed) Confirm(context.Context) error { return nil }

// Issuer builds entries for leaf certificates and trust bundles from a stored CA. The
// entries call [Store.Confirm] before each write, and at no other time. A CA from a stale
// cache therefore never signs a certificate or ends up in a bundle.
type Issuer struct {
	CA Store
	// Now is the current time. It is required.
	Now time.Time
}

// Leaf returns an entry for the keys tls.crt and tls.key. The current CA signs the
// certificate. A CA that is only proposed never does.
//
// The certificate is reissued with a new key when:
//
//   - it is due for renewal, or was issued by a clock that was over 15 minutes ahead
//   - it has more than its Lifetime left
//   - its CommonName or Hosts change
//   - it lacks one of its Usages, or has another
//   - it was not signed by the current CA
//
// The certificate may expire later than the CA's, because the CA's can be renewed without
// invalidating it. If the CA cannot sign, the error says why.
func (i Issuer) Leaf(leaf Leaf) policy.Entry {
	if i.Now.IsZero() {
		return missingNowEntry("Issuer", TLSCert, TLSKey)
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

// Bundle returns an entry for the certificates that peers should trust. These are the CA's
// certificates, or those of both CAs during a replacement. The bundle is identical in both
// stages, and keeps its order for as long as it has the same certificates.
func (i Issuer) Bundle(key string) policy.Entry {
	if i.Now.IsZero() {
		return missingNowEntry("Issuer", key)
	}
	// Use a generator, because it runs only before a write and so can afford to confirm the
	// CA.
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
		if bundle, err := i.bundle(); err != nil || !sameBundle(current[key], bundle) {
			return time.Time{}, err
		}
		if err := ca.check(i.Now); err != nil {
			return i.awaitReplacement(err)
		}
		return ca.expiry(), nil
	}})
}

// missingNowEntry returns an entry that always fails with an error that asks for this
// package's Now field.
func missingNowEntry(owner string, keys ...string) policy.Entry {
	err := fault.Invalid.Errorf("set the %s's Now", owner)
	return policy.Entry{
		Update: policy.Replace,
		Group:  policy.Group{Keys: keys, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return nil, err }},
		When:   policy.Triggers{Token: func(context.Context, policy.Data) ([]byte, error) { return nil, err }},
	}
}

// awaitReplacement handles a CA that cannot sign. During a replacement it polls instead of
// failing, because an error would keep the new CA out of the bundles.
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
		return encodeCertificates(ca.certs...), nil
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
