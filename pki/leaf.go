package pki

import (
	"cmp"
	"crypto/rsa"
	"crypto/x509"
	"slices"
	"time"

	"github.com/secretkit/secretkit/policy"
)

// Leaf describes the certificate of a server or a client.
type Leaf struct {
	// Name makes the data keys Name+".crt" and Name+".key", so that one Secret can hold a leaf for
	// each pod. Empty means "tls".
	Name string
	// CommonName is the subject's common name, by which many servers identify a client. An
	// adopted certificate keeps its common name until it is reissued.
	CommonName string
	// Organizations and OrganizationalUnits complete the subject. Kubernetes takes a client's
	// organizations for its groups. Order and empty items are ignored. If a list is empty, an
	// adopted certificate keeps its own until it is reissued.
	Organizations, OrganizationalUnits []string
	// Hosts lists IP addresses and DNS names. A wildcard needs two labels after the star, as
	// in "*.db.shop". Order, letter case, surrounding space and a trailing dot are ignored.
	Hosts []string
	// URIs lists further names, such as "spiffe://example.com/db". Order, empty items and
	// surrounding space are ignored. If it is empty, an adopted certificate keeps its own until it is reissued.
	URIs []string
	// Algorithm and Encoding describe the private key.
	Algorithm Algorithm
	Encoding  Encoding
	// Usages defaults to server authentication if there are Hosts, and to client
	// authentication otherwise. If it is empty, an adopted certificate keeps any further
	// usages until it is reissued.
	Usages []x509.ExtKeyUsage
	// Lifetime is how long the certificate is valid, and defaults to 90 days. RenewBefore
	// is how long before expiry it is reissued, and defaults to a third of its lifetime.
	// If Lifetime is zero, an adopted certificate keeps a longer life.
	Lifetime, RenewBefore time.Duration
}

func (l Leaf) keys() dataKeys { return keysNamed(cmp.Or(l.Name, "tls")) }

func (l Leaf) validity(now time.Time) validity {
	return validity{now: now, lifetime: l.Lifetime, renewBefore: l.RenewBefore, defaultLifetime: 90 * 24 * time.Hour}
}

func (l Leaf) usages() []x509.ExtKeyUsage {
	switch {
	case len(l.Usages) > 0:
		return l.Usages
	case len(l.Hosts) > 0:
		return []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}
	return []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
}

// due returns when a leaf that the CA signed has to be reissued, and why.
func (l Leaf) due(now time.Time, ca *authority, certs []*x509.Certificate, keyPEM []byte) (verdict, error) {
	cert := certs[0]
	switch {
	case !slices.Equal(canonical(hostsOf(cert)), canonical(l.Hosts)):
		return verdict{reason: policy.ReasonHostsChanged}, nil
	case !hasChainOf(ca, certs):
		return verdict{reason: policy.ReasonCAChanged}, nil
	case !l.isNamedLike(cert, ca), !l.Algorithm.accepts(cert.PublicKey), !l.Encoding.accepts(keyPEM), l.outlivedBy(now, cert), l.hasFewerUsagesThan(cert):
		return verdict{reason: policy.ReasonSpecChanged}, nil
	// If our clock is behind its NotBefore, validity.due decides.
	case !now.Before(cert.NotBefore) && ca.verify(now, cert, l.usages()) != nil:
		return verdict{reason: l.whyRefused(now, cert)}, nil
	}
	at, err := l.validity(now).due(cert)
	if at.IsZero() {
		return verdict{reason: policy.ReasonUnusable}, err
	}
	return verdict{at: at, reason: policy.ReasonDue}, err
}

// hasChainOf reports whether a leaf is followed by the CA's intermediates. An adopted one may have
// none, since its peers have managed without, and the bundles have them.
func hasChainOf(ca *authority, certs []*x509.Certificate) bool {
	sent := slices.DeleteFunc(certs[1:], isRoot)
	return len(sent) == 0 && isAdopted(certs[0]) || slices.EqualFunc(sent, ca.intermediates(), (*x509.Certificate).Equal)
}

// whyRefused is for a certificate that its CA signed, and that does not verify.
func (l Leaf) whyRefused(now time.Time, cert *x509.Certificate) policy.Reason {
	switch {
	case now.After(cert.NotAfter):
		return policy.ReasonDue
	case slices.ContainsFunc(l.usages(), func(u x509.ExtKeyUsage) bool { return !slices.Contains(cert.ExtKeyUsage, u) }):
		return policy.ReasonSpecChanged
	}
	return policy.ReasonUnusable
}

// outlivedBy reports whether cert would outlive a certificate that is issued now. A default
// is nobody's decision about an adopted certificate, so it does not count for one.
func (l Leaf) outlivedBy(now time.Time, cert *x509.Certificate) bool {
	if l.Lifetime == 0 && isAdopted(cert) {
		return false
	}
	return cert.NotAfter.After(l.validity(now).notAfter().Add(maxSkew))
}

// hasFewerUsagesThan reports whether cert lists a usage that l does not. Here too, a
// default does not count for an adopted certificate.
func (l Leaf) hasFewerUsagesThan(cert *x509.Certificate) bool {
	if len(l.Usages) == 0 && isAdopted(cert) {
		return false
	}
	return slices.ContainsFunc(cert.ExtKeyUsage, func(u x509.ExtKeyUsage) bool { return !slices.Contains(l.usages(), u) })
}

// try returns the error that issue would for the leaf's names and usages. It uses a kind of key
// that is quick to make.
func (l Leaf) try(now time.Time, ca *authority) error {
	l.Algorithm, l.Encoding = P256, PKCS8
	_, err := l.issue(now, ca)
	return err
}

func (l Leaf) issue(now time.Time, ca *authority) (policy.Data, error) {
	template, err := l.names(ca)
	if err != nil {
		return nil, err
	}
	return l.sign(now, ca, template)
}

// sign returns a new key and its certificate, for the names in template.
func (l Leaf) sign(now time.Time, ca *authority, template *x509.Certificate) (policy.Data, error) {
	key, err := l.Algorithm.newKey()
	if err != nil {
		return nil, err
	}
	template.SerialNumber = newLeafSerial()
	template.BasicConstraintsValid = true
	template.KeyUsage = x509.KeyUsageDigitalSignature
	if _, isRSA := key.(*rsa.PrivateKey); isRSA { // for the RSA key exchange of TLS 1.2
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	template.ExtKeyUsage = l.usages()
	cert, err := l.validity(now).sign(template, key.Public(), ca.chain[0], ca.key)
	if err != nil {
		return nil, err
	}
	if err := ca.verify(now, cert, l.usages()); err != nil {
		return nil, err
	}
	keyPEM, err := l.Encoding.encode(key)
	return policy.Data{l.keys().cert: encodeCertificates(slices.Insert(ca.intermediates(), 0, cert)...), l.keys().key: keyPEM}, err
}
