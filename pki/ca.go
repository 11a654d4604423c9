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

// CA declares a self-signed CA.
type CA struct {
	// Name makes the data keys Name+".crt" and Name+".key". Empty means "ca". Give the same name
	// in [Issuer.CAName]. Another name declares another CA, and removes this one.
	Name string
	// CommonName, Organizations and OrganizationalUnits are the subject of a newly generated CA.
	// Changing them does not replace an existing CA.
	CommonName                         string
	Organizations, OrganizationalUnits []string
	// Algorithm is that of the CA's key. If the stored key has another, the CA is replaced in
	// stages. It does not apply to a supplied CA.
	Algorithm Algorithm
	// Encoding applies only to a newly generated key.
	Encoding Encoding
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

// Entry returns a staged entry for the CA. Use its certificate's key, such as ca.crt, to
// refer to its rotation.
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
		Group: policy.Group{Keys: []string{c.keys().cert, c.keys().key}, Generate: c.generate, Renew: c.renew, InPlace: c.inPlace, Check: c.checkNext},
		When: policy.Triggers{
			Token: c.Token, MaxAge: c.MaxAge, Due: c.due, DueReason: c.dueReason, Window: c.Window, Expires: c.expires, Now: c.Now,
		},
	}
	if c.Supplied != nil {
		entry.Group.Supplied = c.copySupplied
	}
	if c.Algorithm != "" {
		entry.When.Inputs = policy.Text(string(c.Algorithm))
		entry.When.Verify = func(_ context.Context, current, _ policy.Data) (bool, error) {
			return !c.hasOtherAlgorithm(current), nil
		}
	}
	return entry
}

func (c CA) keys() dataKeys { return keysOfCA(c.Name) }

func (c CA) parse(data policy.Data) (*authority, error) {
	return c.keys().parseAuthority(c.now(), data)
}

// hasOtherAlgorithm is false for a damaged CA, which must be reported and not replaced.
func (c CA) hasOtherAlgorithm(current policy.Data) bool {
	ca, err := c.parse(current)
	return err == nil && !c.Algorithm.accepts(ca.key.Public())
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
	c.Now = c.now()
	question := ask("CA").numbers(int64(c.Lifetime), int64(c.RenewBefore))
	v, err := remembered(c.Now, question, [][]byte{current[c.keys().cert], current[c.keys().key]}, func() (verdict, error) {
		ca, err := c.parse(current)
		if err != nil {
			return verdict{}, nil // renew repairs it, or reports the cause.
		}
		at, err := c.validity().due(ca.chain[0])
		if at.After(c.Now) || isSelfSigned(ca.chain[0]) {
			return verdict{at: at}, err
		}
		// An intermediate is never due, because only its issuer can renew it. The Issuer reports
		// its expiry.
		return verdict{after: c.validity().notAfter().Sub(c.Now)}, err
	})
	return v.due(c.Now), err
}

func (c CA) dueReason(current policy.Data) policy.Reason {
	switch at, _ := c.due(context.Background(), current, nil); {
	case at.IsZero():
		return policy.ReasonUnusable
	case c.hasOtherAlgorithm(current):
		return policy.ReasonSpecChanged
	}
	return policy.ReasonDue
}

func (c CA) expires(current policy.Data) time.Time {
	ca, err := c.parse(current)
	if err != nil {
		return time.Time{}
	}
	return ca.expiry()
}

func (c CA) generate(_ context.Context, current, _ policy.Data) (policy.Data, error) {
	subject, err := newSubject(c.CommonName, c.Organizations, c.OrganizationalUnits)
	if err != nil {
		return nil, err
	}
	key, err := c.Algorithm.newKey()
	if err != nil {
		return nil, err
	}
	cert, err := c.newRoot(subject, key)
	if err != nil {
		return nil, err
	}
	// The current CA may have the same name, and no key identifier.
	certs := []*x509.Certificate{cert}
	if was, err := c.parse(current); err == nil && was.confusedWith(c.now(), &authority{chain: certs, certs: certs}) {
		subject.SerialNumber = hex.EncodeToString(cert.SubjectKeyId)
		if cert, err = c.newRoot(subject, key); err != nil {
			return nil, err
		}
	}
	keyPEM, err := c.Encoding.encode(key)
	return policy.Data{c.keys().cert: encodeCertificates(cert), c.keys().key: keyPEM}, err
}

func (c CA) newRoot(subject pkix.Name, key crypto.Signer) (*x509.Certificate, error) {
	if len(subject.ToRDNSequence()) == 0 {
		return nil, fault.Invalid.Errorf("set the CA's CommonName")
	}
	template := &x509.Certificate{
		Subject: subject, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
	}
	return c.validity().sign(template, key.Public(), template, key)
}

// renew issues a new certificate for the stored key. It keeps the other stored certificates.
func (c CA) renew(_ context.Context, current, _ policy.Data) (policy.Data, error) {
	ca, err := c.parse(current)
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
	return policy.Data{c.keys().cert: encodeCertificates(ca.certs...), c.keys().key: current[c.keys().key]}, nil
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
	was, err := c.parse(current)
	is, nextErr := c.parse(next)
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
	is, err := c.parse(next)
	if err == nil {
		err = is.check(c.now())
	}
	for i := 0; err == nil && i < len(c.Leaves); i++ {
		err = c.Leaves[i].try(c.now(), is)
	}
	if err != nil || c.Supplied == nil || is.expiry().Sub(c.now()) >= shortestLife {
		return err
	}
	if was, err := c.parse(current); err != nil || !was.expiry().After(is.expiry()) {
		return nil
	}
	return fault.Preconditions.Errorf("the new CA expires at %s, before the current one and in less than %s; renew it first", is.expiry().Format(time.RFC3339), shortestLife)
}
