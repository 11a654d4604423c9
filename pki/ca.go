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

// The keys of a CA and of a leaf, as Kubernetes and cert-manager name them.
const (
	CACert  = "ca.crt"
	CAKey   = "ca.key"
	TLSCert = "tls.crt"
	TLSKey  = "tls.key"
)

// CA declares a self-signed CA, under the keys ca.crt and ca.key.
type CA struct {
	// CommonName names a new CA. A change of it replaces nothing.
	CommonName string
	// Lifetime is that of the certificate; zero means ten years. It is renewed
	// RenewBefore its end; zero means when a third of it is left.
	Lifetime, RenewBefore time.Duration
	// Now is the time to issue and renew by.
	Now time.Time

	// Token and MaxAge replace the CA by one with a new key. See policy.Triggers.
	Token  policy.Source
	MaxAge time.Duration

	// Supplied, if set, gives the data of a Secret with the user's own CA, which then
	// takes the generated one's place: see snapshot.Reader.SuppliedKeys. It may have
	// ca.crt and ca.key; or tls.crt, tls.key and perhaps ca.crt, as from cert-manager.
	// The entry stores a copy. A CA that cannot sign is an error, and is not copied.
	Supplied func(ctx context.Context, current, settled policy.Data) (policy.Data, error)
	// Leaves are those that a supplied CA has to be able to sign. One whose constraints
	// forbid any is then refused at once, and not in the middle of a replacement.
	Leaves []Leaf
}

// Entry returns the CA's entry, which is staged. Use the key ca.crt to name its rotation.
//
// A renewal keeps the key and is not staged, be it ours or the user's. Nor is the replacement
// of a CA that has expired. A stored key that is missing or damaged is
// an error: a new one would cut off every peer, so that is for a person to choose.
func (c CA) Entry() policy.Entry {
	if c.Now.IsZero() {
		return withoutTime("CA", CACert, CAKey)
	}
	entry := policy.Entry{
		Update: policy.Replace, Staged: true,
		Group: policy.Group{Keys: []string{CACert, CAKey}, Generate: c.generate, Renew: c.renew, InPlace: c.inPlace},
		When:  policy.Triggers{Token: c.Token, MaxAge: c.MaxAge, Due: c.due, Now: c.Now},
	}
	if c.Supplied != nil {
		entry.Group.Supplied = c.copyUsers
	}
	return entry
}

func (c CA) validity() validity {
	return validity{now: c.Now, lifetime: c.Lifetime, renewBefore: c.RenewBefore, usual: 10 * 365 * 24 * time.Hour}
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

// renew keeps the key, the subject and the key's identifier, so that what the CA signed stays valid.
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
		if !certifies(old[0], key) {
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

// copyUsers gives the user's CA in one form, so that saving the files another way replaces nothing.
func (c CA) copyUsers(ctx context.Context, current, settled policy.Data) (policy.Data, error) {
	data, err := c.Supplied(ctx, current, settled)
	if err != nil {
		return nil, err
	}
	copied, err := c.vet(data, current)
	if err == nil && !bytes.Equal(copied[CACert], current[CACert]) {
		err = c.vetForOpenSSL(copied, current)
	}
	if err != nil {
		return nil, fmt.Errorf("the supplied CA: %w", err)
	}
	return copied, nil
}

func (c CA) vet(data, current policy.Data) (policy.Data, error) {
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

// vetForOpenSSL refuses what Go would accept, and what would fail only in a later stage.
func (c CA) vetForOpenSSL(copied, current policy.Data) error {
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
		if slices.ContainsFunc(next.chain, func(cert *x509.Certificate) bool { return isTakenFor(cert, old) }) {
			return fault.Preconditions.Errorf("OpenSSL could not tell it from the current CA; give it another name, or both a subject key identifier")
		}
	}
	return nil
}

// inPlace holds where peers with the current bundle accept what the next CA signs, and
// the other way round. It also holds where they accept nothing any more.
func (c CA) inPlace(current, next policy.Data) bool {
	was, err := parseAuthority(c.Now, current)
	is, nextErr := parseAuthority(c.Now, next)
	if err != nil || nextErr != nil {
		return false
	}
	return !c.Now.Before(was.chain[0].NotAfter) || sameIssuer(was.root(), is.root()) && sameIssuer(was.chain[0], is.chain[0])
}
