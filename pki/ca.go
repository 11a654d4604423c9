package pki

import (
	"bytes"
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/policy"
)

// The data keys of a CA and of a leaf certificate, as Kubernetes and cert-manager name
// them.
const (
	CACert  = "ca.crt"
	CAKey   = "ca.key"
	TLSCert = "tls.crt"
	TLSKey  = "tls.key"
)

// CA declares a self-signed CA, stored under the keys ca.crt and ca.key.
type CA struct {
	// CommonName is the name of a newly generated CA. Changing it does not replace an
	// existing CA.
	CommonName string
	// Lifetime is how long the certificate is valid, and defaults to ten years. RenewBefore
	// is how long before expiry it is renewed, and defaults to a third of its lifetime.
	Lifetime, RenewBefore time.Duration
	// Now is the current time. It is required.
	Now time.Time

	// Token and MaxAge trigger the replacement of the CA with one that has a new key. See
	// [policy.Triggers].
	Token  policy.Source
	MaxAge time.Duration

	// Supplied, if set, returns the data of a Secret with the user's own CA, which is used
	// instead of a generated one. See snapshot.Reader.SuppliedKeys. The data must have
	// either ca.crt and ca.key, or tls.crt, tls.key and optionally ca.crt, as cert-manager
	// writes them. The entry stores a copy. A CA that cannot sign causes an error, and is
	// not copied.
	Supplied func(ctx context.Context, current, settled policy.Data) (policy.Data, error)
	// Leaves lists the certificates that a supplied CA must be able to sign. A CA whose
	// constraints forbid one of them is then rejected immediately, instead of partway
	// through a replacement.
	Leaves []Leaf
}

// Entry returns a staged entry for the CA. Use the key ca.crt to refer to its rotation.
//
// A renewal keeps the key and is not staged, whether the library or the user renews the
// certificate. Replacing an expired CA is not staged either.
//
// If the stored private key is missing or damaged, the entry returns an error. A new key
// would disconnect every peer, so that decision is left to a person.
func (c CA) Entry() policy.Entry {
	if c.Now.IsZero() {
		return missingNowEntry("CA", CACert, CAKey)
	}
	entry := policy.Entry{
		Update: policy.Replace, Staged: true,
		Group: policy.Group{Keys: []string{CACert, CAKey}, Generate: c.generate, Renew: c.renew, InPlace: c.inPlace},
		When:  policy.Triggers{Token: c.Token, MaxAge: c.MaxAge, Due: c.due, Now: c.Now},
	}
	if c.Supplied != nil {
		entry.Group.Supplied = c.copySupplied
	}
	return entry
}

func (c CA) validity() validity {
	return validity{now: c.Now, lifetime: c.Lifetime, renewBefore: c.RenewBefore, defaultLifetime: 10 * 365 * 24 * time.Hour}
}

func (c CA) due(_ context.Context, current, _ policy.Data) (time.Time, error) {
	certs := matchingChain(textOf(current, CACert), textOf(current, CAKey))
	if certs == nil {
		return time.Time{}, nil
	}
	return c.validity().due(certs[0])
}

func (c CA) generate(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
	_, key, err := newKey()
	if err != nil {
		return nil, err
	}
	return c.renew(ctx, policy.Data{CAKey: key}, nil)
}

// renew issues a new CA certificate with the same key, subject and key identifier, so that
// the certificates that the CA signed remain valid.
func (c CA) renew(_ context.Context, current, _ policy.Data) (policy.Data, error) {
	refuse := func(why error) (policy.Data, error) {
		return nil, fault.Preconditions.Errorf("%w; restore it, or delete the Secret to get a new CA", why)
	}
	if c.CommonName == "" {
		return nil, fault.Invalid.Errorf("set the CA's CommonName")
	}
	key, err := textOf(current, CAKey).privateKey()
	if err != nil {
		return refuse(err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: c.CommonName}, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		IsCA: true, MaxPathLenZero: true,
	}
	if old, err := textOf(current, CACert).certificates(); err == nil {
		if !matchesKey(old[0], key) {
			return refuse(fmt.Errorf("%s does not match the first certificate in %s", CAKey, CACert))
		}
		template.RawSubject, template.SubjectKeyId = old[0].RawSubject, old[0].SubjectKeyId
	}
	cert, err := c.validity().sign(template, key.Public(), template, key)
	if err != nil {
		return nil, err
	}
	return policy.Data{CACert: encodeCertificates(cert), CAKey: current[CAKey]}, nil
}

// copySupplied returns the user's CA in a canonical form, so that reformatting the files
// does not replace it.
func (c CA) copySupplied(ctx context.Context, current, settled policy.Data) (policy.Data, error) {
	data, err := c.Supplied(ctx, current, settled)
	if err != nil {
		return nil, err
	}
	copied, err := c.validateSupplied(data, current)
	if err == nil && !bytes.Equal(copied[CACert], current[CACert]) {
		err = c.validateForOpenSSL(copied, current)
	}
	if err != nil {
		return nil, fmt.Errorf("the supplied CA: %w", err)
	}
	return copied, nil
}

func (c CA) validateSupplied(data, current policy.Data) (policy.Data, error) {
	ca, err := parseAuthority(c.Now, data)
	if err == nil {
		err = ca.check(c.Now)
	}
	if err != nil {
		return nil, err
	}
	key, err := encodeKey(ca.key)
	copied := policy.Data{CACert: ca.bundle, CAKey: key}
	if err != nil || bytes.Equal(current[CACert], ca.bundle) {
		return copied, err
	}
	trials := c.Leaves
	if len(trials) == 0 {
		trials = []Leaf{{CommonName: "trial", Usages: []x509.ExtKeyUsage{x509.ExtKeyUsageAny}}}
	}
	for _, leaf := range trials {
		if _, err := leaf.issue(c.Now, ca); err != nil {
			return nil, err
		}
	}
	return copied, nil
}

// validateForOpenSSL rejects a CA that Go accepts but OpenSSL does not. Such a CA would
// otherwise fail only in a later stage.
func (c CA) validateForOpenSSL(copied, current policy.Data) error {
	next, err := parseAuthority(c.Now, copied)
	if err != nil {
		return err
	}
	if !isRoot(next.root()) {
		return fault.Preconditions.Errorf("its chain does not end in a self-signed root, which OpenSSL asks for; add that to %s", CACert)
	}
	was, err := parseAuthority(c.Now, current)
	if err != nil || c.inPlace(current, copied) {
		return nil
	}
	for _, old := range was.chain {
		if slices.ContainsFunc(next.chain, func(cert *x509.Certificate) bool { return mayBeConfused(cert, old) }) {
			return fault.Preconditions.Errorf("OpenSSL could not tell it from the current CA; give it another name, or both a subject key identifier")
		}
	}
	return nil
}

// inPlace reports whether next can replace current without staging. That is the case if
// each CA's bundle accepts what the other signs, or if the current CA has expired.
func (c CA) inPlace(current, next policy.Data) bool {
	was, err := parseAuthority(c.Now, current)
	is, nextErr := parseAuthority(c.Now, next)
	if err != nil || nextErr != nil {
		return false
	}
	return !c.Now.Before(was.chain[0].NotAfter) || sameIssuer(was.root(), is.root()) && sameIssuer(was.chain[0], is.chain[0])
}
