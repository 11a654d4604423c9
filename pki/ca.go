package pki

import (
	"context"
	"crypto"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/hex"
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
	// Now is the time to decide and to sign at. Zero means the current time.
	Now time.Time

	// Token and MaxAge trigger the replacement of the CA with one that has a new key. See
	// [policy.Triggers].
	Token  policy.Source
	MaxAge time.Duration
	// Window, if set, holds the CA's renewal and replacement until it is open, but never for more
	// than half of the time that the CA has left.
	Window policy.Window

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
// The library's renewal changes only the certificate's dates, so an adopted root keeps its
// constraints and its serial number. An adopted intermediate is never renewed, because only
// its issuer can do that.
//
// If the stored key or certificate is missing or damaged, the entry returns an error. A new
// CA would disconnect every peer, so that decision is left to a person.
func (c CA) Entry() policy.Entry {
	entry := policy.Entry{
		Update: policy.Replace, Staged: true,
		Group: policy.Group{Keys: []string{CACert, CAKey}, Generate: c.generate, Renew: c.renew, InPlace: c.inPlace, Check: c.checkNext},
		When: policy.Triggers{
			Token: c.Token, MaxAge: c.MaxAge, Due: c.due, DueReason: c.dueReason, Window: c.Window, Expires: c.expires, Now: c.Now,
		},
	}
	if c.Supplied != nil {
		entry.Group.Supplied = c.copySupplied
	}
	return entry
}

func (c CA) now() time.Time { return orCurrent(c.Now) }

// orCurrent is called each time that an entry is used, since the caller may keep the entry.
func orCurrent(now time.Time) time.Time {
	if now.IsZero() {
		return time.Now()
	}
	return now
}

func (c CA) validity() validity {
	return validity{now: c.now(), lifetime: c.Lifetime, renewBefore: c.RenewBefore, defaultLifetime: 10 * 365 * 24 * time.Hour}
}

func (c CA) due(_ context.Context, current, _ policy.Data) (time.Time, error) {
	ca, err := parseAuthority(c.now(), current)
	if err != nil {
		return time.Time{}, nil // renew repairs it, or reports the cause.
	}
	at, err := c.validity().due(ca.chain[0])
	if at.After(c.now()) || isSelfSigned(ca.chain[0]) {
		return at, err
	}
	// An intermediate is never due, because only its issuer can renew it. The Issuer reports
	// its expiry.
	return c.validity().notAfter(), err
}

func (c CA) dueReason(current policy.Data) policy.Reason {
	if at, _ := c.due(context.Background(), current, nil); at.IsZero() {
		return policy.ReasonUnusable
	}
	return policy.ReasonDue
}

func (c CA) expires(current policy.Data) time.Time {
	ca, err := parseAuthority(c.now(), current)
	if err != nil {
		return time.Time{}
	}
	return ca.expiry()
}

func (c CA) generate(_ context.Context, current, _ policy.Data) (policy.Data, error) {
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	subject := pkix.Name{CommonName: c.CommonName}
	cert, err := c.newRoot(subject, key)
	if err != nil {
		return nil, err
	}
	// The current CA may have the same name, and no key identifier.
	certs := []*x509.Certificate{cert}
	if was, err := parseAuthority(c.now(), current); err == nil && was.confusedWith(c.now(), &authority{chain: certs, certs: certs}) {
		subject.SerialNumber = hex.EncodeToString(cert.SubjectKeyId)
		if cert, err = c.newRoot(subject, key); err != nil {
			return nil, err
		}
	}
	return policy.Data{CACert: encodeCertificates(cert), CAKey: keyPEM}, nil
}

func (c CA) newRoot(subject pkix.Name, key crypto.Signer) (*x509.Certificate, error) {
	if c.CommonName == "" {
		return nil, fault.Invalid.Errorf("set the CA's CommonName")
	}
	template := &x509.Certificate{
		Subject: subject, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
	}
	return c.validity().sign(template, key.Public(), template, key)
}

// renew issues a new certificate for the stored key. It keeps the other certificates in
// ca.crt.
func (c CA) renew(_ context.Context, current, _ policy.Data) (policy.Data, error) {
	ca, err := parseAuthority(c.now(), current)
	if err != nil {
		return nil, fault.Preconditions.Errorf("the stored CA has to be restored: %w", err)
	}
	old := ca.chain[0]
	template := renewalOf(old)
	cert, err := c.validity().sign(template, ca.key.Public(), template, ca.key)
	if err != nil {
		return nil, err
	}
	for i := range ca.certs {
		if ca.certs[i].Equal(old) {
			ca.certs[i] = cert
		}
	}
	return policy.Data{CACert: encodeCertificates(ca.certs...), CAKey: current[CAKey]}, nil
}

// renewalOf returns a template with all that the root says, so that it permits the same
// certificates as before. That includes the serial number, by which they may name it.
func renewalOf(root *x509.Certificate) *x509.Certificate {
	version1 := root.Version == 1 // It is a CA without saying so, which version 3 cannot be.
	return &x509.Certificate{
		RawSubject: root.RawSubject, SerialNumber: root.SerialNumber, ExtraExtensions: root.Extensions,
		BasicConstraintsValid: version1, IsCA: version1,
	}
}

// inPlace reports whether next can replace current without staging. That is the case if
// each CA's bundle accepts what the other signs, or if the current CA has expired.
func (c CA) inPlace(current, next policy.Data) bool {
	was, err := parseAuthority(c.now(), current)
	is, nextErr := parseAuthority(c.now(), next)
	if err != nil || nextErr != nil {
		return false
	}
	return !c.now().Before(was.chain[0].NotAfter) || sameIssuer(was.root(), is.root()) && sameIssuer(was.chain[0], is.chain[0])
}

// shortestLife is how long a supplied CA has to last, to take the place of one that lasts
// longer. It leaves time for the rest of the replacement, and admits a CA that lasts a day.
const shortestLife = 6 * time.Hour

// checkNext returns an error if peers would be worse off with next than with current.
func (c CA) checkNext(current, next policy.Data) error {
	is, err := parseAuthority(c.now(), next)
	if err == nil {
		err = is.check(c.now())
	}
	for i := 0; err == nil && i < len(c.Leaves); i++ {
		_, err = c.Leaves[i].issue(c.now(), is)
	}
	if err != nil || c.Supplied == nil || is.expiry().Sub(c.now()) >= shortestLife {
		return err
	}
	if was, err := parseAuthority(c.now(), current); err != nil || !was.expiry().After(is.expiry()) {
		return nil
	}
	return fault.Preconditions.Errorf("the new CA expires at %s, before the current one and in less than %s; renew it first", is.expiry().Format(time.RFC3339), shortestLife)
}
