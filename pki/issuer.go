package pki

import (
	"bytes"
	"cmp"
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
	// during a rotation. It returns no values for a missing key. For ca.crt.next and
	// ca.key.next, it returns those of a proposed CA.
	Values(key string) [][]byte
	// Confirm returns an error if the stored values have changed.
	Confirm(context.Context) error
}

// Fixed returns a Store for a CA that someone else manages. Pass data that you have just
// read. Fixed accepts the same forms as [CA.Supplied], and also an intermediate CA without
// its root. It returns an error unless the CA can sign the leaves at the time now, where
// zero means the current time.
//
// WARNING: a change of this CA is not staged, so connections fail until every peer has
// reloaded. Use CA.Supplied to avoid that.
func Fixed(data policy.Data, now time.Time, leaves ...Leaf) (Store, error) {
	now = orCurrent(now)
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
	// Window, if set, holds the renewal of a leaf until it is open, but never for more than half of
	// the time that the leaf has left. A change of the CA or of the [Leaf] is followed at once.
	Window policy.Window
	// Now is the time to decide and to sign at. Zero means the current time.
	Now time.Time
}

// Leaf returns an entry for the keys tls.crt and tls.key. The current CA signs the
// certificate. If it forbids a new host, the stored certificate keeps its names while a CA that
// permits the host is proposed, and until a published replacement has ended. A proposed CA signs
// only if there is no certificate that could stay.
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
	generate := func(ctx context.Context, current, _ policy.Data) (policy.Data, error) {
		leaf, ca, err := i.choose(leaf, current)
		if err == nil {
			err = cmp.Or(i.CA.Confirm(ctx), ca.check(i.now()))
		}
		var data policy.Data
		if err == nil {
			data, err = leaf.issue(i.now(), ca)
		}
		if err != nil && i.wouldDropIssuerOf(current) {
			return nil, staging.BlockingError{Err: err}
		}
		return data, standalone(err)
	}
	return policy.Entry{
		Update: policy.Replace,
		Group:  policy.Group{Keys: []string{TLSCert, TLSKey}, Generate: generate},
		When: policy.Triggers{
			Inputs: policy.Text(leaf.CommonName), Window: i.Window, Expires: leafExpires, Now: i.Now,
			Due: func(_ context.Context, current, _ policy.Data) (time.Time, error) {
				at, _, err := i.due(leaf, current)
				return at, standalone(err)
			},
			DueReason: func(current policy.Data) policy.Reason {
				_, reason, _ := i.due(leaf, current)
				return reason
			},
		},
	}
}

// due returns when the stored leaf has to be reissued, and why.
func (i Issuer) due(leaf Leaf, stored policy.Data) (time.Time, policy.Reason, error) {
	leaf, ca, err := i.choose(leaf, stored)
	if err != nil {
		return time.Time{}, "", err
	}
	certs := matchingChain(textOf(stored, TLSCert), textOf(stored, TLSKey))
	switch {
	case certs == nil:
		return time.Time{}, policy.ReasonUnusable, nil
	case signedBy(certs[0], ca.chain[0]):
	case i.outlastsItsRoot(certs[0]):
		return i.now().Add(staging.Poll), policy.ReasonCAChanged, nil
	default:
		return time.Time{}, policy.ReasonCAChanged, nil
	}
	if err := ca.check(i.now()); err != nil {
		return time.Time{}, "", err
	}
	return leaf.due(i.now(), ca, certs)
}

func leafExpires(stored policy.Data) time.Time {
	if certs := matchingChain(textOf(stored, TLSCert), textOf(stored, TLSKey)); certs != nil {
		return certs[0].NotAfter
	}
	return time.Time{}
}

// choose returns the certificate to have now, and the CA that signs it. A replacement goes on
// only while every leaf is in order, so one that needs a later CA must not fail meanwhile.
func (i Issuer) choose(leaf Leaf, stored policy.Data) (Leaf, *authority, error) {
	ca, err := i.authority("")
	if err != nil {
		return leaf, nil, err
	}
	canSign := func(ca *authority, leaf Leaf) bool {
		_, err := leaf.issue(i.now(), ca)
		return err == nil && ca.check(i.now()) == nil
	}
	if len(i.CA.Values(CACert)) < 2 || canSign(ca, leaf) {
		return leaf, ca, nil
	}
	signer := ca
	// A proposed CA that is no better should be corrected before it is published.
	if len(i.CA.Values(CACert+staging.Next)) > 0 {
		if signer, err = i.authority(staging.Next); err != nil || !canSign(signer, leaf) {
			return leaf, ca, nil
		}
	}
	if certs := matchingChain(textOf(stored, TLSCert), textOf(stored, TLSKey)); certs != nil {
		old := leaf
		old.CommonName, old.Hosts, old.Usages = certs[0].Subject.CommonName, hostsOf(certs[0]), certs[0].ExtKeyUsage
		if canSign(ca, old) {
			return old, ca, nil
		}
	}
	return leaf, signer, nil
}

// wouldDropIssuerOf reports whether a bundle beside the stored leaf would no longer verify it.
func (i Issuer) wouldDropIssuerOf(stored policy.Data) bool {
	certs := matchingChain(textOf(stored, TLSCert), textOf(stored, TLSKey))
	bundle, _, err := i.bundle()
	if certs == nil || err != nil {
		return false
	}
	trusted, _ := pemText{CACert, string(bundle)}.certificates() // bundle has just encoded them.
	return !slices.ContainsFunc(trusted, func(ca *x509.Certificate) bool { return signedBy(certs[0], ca) })
}

// outlastsItsRoot reports whether cert is valid and from the current CA, which can no longer
// sign. Peers that trust that CA itself still accept cert, and may not have the proposed one yet.
func (i Issuer) outlastsItsRoot(cert *x509.Certificate) bool {
	ca, err := i.authority("")
	return err == nil && validAt(cert, i.now()) && signedBy(cert, ca.chain[0]) && ca.check(i.now()) != nil
}

// standalone lets the Secret's earlier entries go on after err, which may be nil.
func standalone(err error) error {
	if err == nil {
		return nil
	}
	return staging.StandaloneError{Err: err}
}

// Bundle returns an entry for the certificates that peers should trust. These are the CA's
// certificates, or those of both CAs during a replacement. The bundle is identical in both
// stages, and keeps its order for as long as it has the same certificates.
func (i Issuer) Bundle(key string) policy.Entry {
	// Use a generator, because it runs only before a write and so can afford to confirm the
	// CA.
	generate := func(ctx context.Context, _ policy.Data) ([]byte, error) {
		bundle, _, err := i.bundle()
		if err == nil {
			err = i.CA.Confirm(ctx)
		}
		return bundle, standalone(err)
	}
	entry := policy.Rotating(key, generate, policy.Triggers{Now: i.Now, Due: func(_ context.Context, current, _ policy.Data) (time.Time, error) {
		bundle, ca, err := i.bundle()
		if err != nil || !sameBundle(current[key], bundle) {
			return time.Time{}, standalone(err)
		}
		switch err := ca.check(i.now()); {
		case err == nil:
			return ca.expiry(), nil
		case len(i.CA.Values(CACert)) > 1: // Peers need this bundle for the CA to be replaced.
			return i.now().Add(staging.Poll), nil
		default:
			return time.Time{}, standalone(err)
		}
	}})
	entry.When.DueReason = func(current policy.Data) policy.Reason {
		if _, err := textOf(current, key).certificates(); err != nil {
			return policy.ReasonUnusable
		}
		return policy.ReasonCAChanged
	}
	entry.Derived = true
	return entry
}

func (i Issuer) now() time.Time { return orCurrent(i.Now) }

// authority returns the CA under the keys with the suffix.
func (i Issuer) authority(suffix string) (*authority, error) {
	if i.CA == nil {
		return nil, fault.Invalid.Errorf("the Issuer has no CA")
	}
	data := policy.Data{}
	for _, key := range []string{CACert, CAKey} {
		if values := i.CA.Values(key + suffix); len(values) > 0 {
			data[key] = values[0]
		}
	}
	return parseAuthority(i.now(), data)
}

// bundle also returns the current CA.
func (i Issuer) bundle() ([]byte, *authority, error) {
	ca, err := i.authority("")
	if err != nil {
		return nil, nil, err
	}
	texts := i.CA.Values(CACert)
	if len(texts) < 2 {
		return encodeCertificates(ca.certs...), ca, nil
	}
	var all []*x509.Certificate
	for _, text := range slices.SortedFunc(slices.Values(texts), bytes.Compare) {
		certs, err := pemText{CACert, string(text)}.certificates()
		if err != nil {
			return nil, nil, fault.Preconditions.Wrap(err)
		}
		all = append(all, certs...)
	}
	return encodeCertificates(all...), ca, nil
}
