package pki

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/pki/internal/pemtext"
	"github.com/secretkit/secretkit/policy"
)

// maxCertificates limits the number of signatures that one reconcile checks.
const maxCertificates = 200

const minRSABits = 2048

var errUsage = errors.New("its extended key usage does not permit that of a leaf, such as serverAuth or clientAuth")

// An authority is a CA's key and certificates.
type authority struct {
	key crypto.Signer
	// chain holds the key's certificate, followed by those of its issuers that were
	// provided.
	chain []*x509.Certificate
	// certs holds every provided certificate, in the order provided, for peers to trust.
	certs []*x509.Certificate
}

// parseAuthority returns the CA under the keys. The certificates may come in any order.
func (k dataKeys) parseAuthority(now time.Time, data policy.Data) (*authority, error) {
	if _, ok := data[k.key]; !ok {
		return nil, fault.Preconditions.Errorf("the CA has the keys %.500s, and needs %s and %s", data, k.cert, k.key)
	}
	return newAuthority(now, pemtext.Of(data, k.key), pemtext.Of(data, k.cert))
}

// parseUsersAuthority returns the CA in the data of a user's Secret.
func parseUsersAuthority(now time.Time, data policy.Data) (*authority, error) {
	has := func(key string) bool { _, ok := data[key]; return ok }
	switch {
	case has(CAKey):
		return newAuthority(now, pemtext.Of(data, CAKey), pemtext.Of(data, CACert))
	case !has(TLSKey):
		return nil, fault.Preconditions.Errorf("the CA has the keys %.500s, and needs %s and %s, or %s and %s", data, CACert, CAKey, TLSCert, TLSKey)
	case len(data[CACert]) > 0:
		return newAuthority(now, pemtext.Of(data, TLSKey), pemtext.Of(data, TLSCert), pemtext.Of(data, CACert))
	}
	return newAuthority(now, pemtext.Of(data, TLSKey), pemtext.Of(data, TLSCert))
}

func newAuthority(now time.Time, key pemtext.Text, certs ...pemtext.Text) (*authority, error) {
	ca := &authority{}
	if err := ca.parse(now, key, certs); err != nil {
		return nil, fault.Preconditions.Wrap(err)
	}
	return ca, nil
}

func (a *authority) parse(now time.Time, key pemtext.Text, texts []pemtext.Text) (err error) {
	if a.key, err = key.PrivateKey(); err != nil {
		return err
	}
	var all []*x509.Certificate
	for _, text := range texts {
		certs, err := text.Certificates()
		if err != nil {
			return err
		}
		all = append(all, certs...)
	}
	if len(all) > maxCertificates {
		return fmt.Errorf("it has %d certificates, and the limit is %d", len(all), maxCertificates)
	}
	a.certs = slices.Clone(all)

	// A bundle may hold a CA's old certificate beside its new one.
	slices.SortStableFunc(all, func(x, y *x509.Certificate) int {
		if valid := validAt(x, now); valid != validAt(y, now) {
			if valid {
				return -1
			}
			return 1
		}
		return y.NotAfter.Compare(x.NotAfter)
	})
	next := slices.IndexFunc(all, func(c *x509.Certificate) bool { return pemtext.SameKey(a.key.Public(), c.PublicKey) })
	if next < 0 {
		return fmt.Errorf("%s does not match any certificate in %s", key.Key, texts[0].Key)
	}
	for next >= 0 {
		cert := all[next]
		a.chain = append(a.chain, cert)
		all = slices.Delete(all, next, next+1)
		next = slices.IndexFunc(all, func(c *x509.Certificate) bool { return !isRoot(cert) && signedBy(cert, c) })
	}
	return nil
}

// check returns an error if the CA cannot sign at the given time.
func (a *authority) check(now time.Time) error {
	if err := a.whyCannotSign(now); err != nil {
		return fault.Preconditions.Errorf("the CA cannot sign: %w", err)
	}
	return nil
}

func (a *authority) whyCannotSign(now time.Time) error {
	if !a.chain[0].IsCA {
		return errors.New("its certificate is not a CA's: it lacks the basic constraint CA:TRUE")
	}
	if usage := a.chain[0].KeyUsage; usage != 0 && usage&x509.KeyUsageCertSign == 0 {
		return errors.New("its certificate may not sign others: its key usage lacks keyCertSign")
	}
	if key, ok := a.key.(*rsa.PrivateKey); ok && key.N.BitLen() < minRSABits {
		return fmt.Errorf("its RSA key has %d bits, and TLS clients ask for %d", key.N.BitLen(), minRSABits)
	}
	which := "its certificate"
	for _, cert := range a.chain {
		if now.Before(cert.NotBefore) {
			return fmt.Errorf("%s is not valid until %s", which, cert.NotBefore.Format(time.RFC3339))
		}
		if !validAt(cert, now) {
			return fmt.Errorf("%s expired at %s; renew or replace it", which, cert.NotAfter.Format(time.RFC3339))
		}
		which = "an issuer in its chain"
	}
	return nil
}

// root returns the last certificate of the chain.
func (a *authority) root() *x509.Certificate { return a.chain[len(a.chain)-1] }

// expiry returns the earliest expiry time in the chain.
func (a *authority) expiry() time.Time {
	return slices.MinFunc(a.chain, func(x, y *x509.Certificate) int { return x.NotAfter.Compare(y.NotAfter) }).NotAfter
}

// intermediates returns the certificates that are sent with a leaf, for peers that trust
// only the root.
func (a *authority) intermediates() []*x509.Certificate {
	return slices.DeleteFunc(slices.Clone(a.chain), isRoot)
}

// verify checks a leaf as a peer would. Its error names the CA constraint that the leaf
// violates.
func (a *authority) verify(now time.Time, cert *x509.Certificate, usages []x509.ExtKeyUsage) error {
	err := a.verifyWithGo(now, cert, usages)
	if err == nil {
		err = a.checkConstraints(cert, usages)
	}
	if err != nil {
		return fault.Preconditions.Errorf("the CA cannot sign: %w", err)
	}
	return nil
}

func (a *authority) verifyWithGo(now time.Time, cert *x509.Certificate, usages []x509.ExtKeyUsage) (err error) {
	opts := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	opts.Roots.AddCert(a.root())
	for _, c := range a.intermediates() {
		opts.Intermediates.AddCert(c)
	}
	for i := 0; err == nil && i < len(usages); i++ { // Verify accepts any one of several usages, so check each.
		opts.KeyUsages = usages[i : i+1]
		_, err = cert.Verify(opts)
	}
	if err == nil {
		return nil
	}
	if invalid := (x509.CertificateInvalidError{}); errors.As(err, &invalid) {
		switch invalid.Reason {
		case x509.CANotAuthorizedForThisName:
			return fmt.Errorf("its name constraints do not permit all of %q", slices.Concat(hostsOf(cert), urisOf(cert)))
		case x509.IncompatibleUsage:
			return errUsage
		case x509.TooManyIntermediates:
			return errors.New("its chain is longer than an issuer's path length permits")
		}
	}
	if slices.ContainsFunc(a.chain, func(c *x509.Certificate) bool { return len(c.UnhandledCriticalExtensions) > 0 }) {
		return errors.New("its chain has a critical extension that Go does not support, such as name constraints on subjects")
	}
	return errors.New("what it signs does not verify against its chain")
}

func validAt(cert *x509.Certificate, now time.Time) bool {
	return !now.Before(cert.NotBefore) && now.Before(cert.NotAfter)
}

func isRoot(cert *x509.Certificate) bool { return namesIssuer(cert, cert) }

// isSelfSigned is like isRoot, but is not misled by an intermediate that has its issuer's
// name.
func isSelfSigned(cert *x509.Certificate) bool {
	if !isRoot(cert) {
		return false
	}
	err := cert.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature)
	return err == nil || errors.As(err, new(x509.InsecureAlgorithmError)) // Peers do not check a root's signature.
}

func signedBy(cert, issuer *x509.Certificate) bool {
	return namesIssuer(cert, issuer) && fitsSerial(cert, issuer) && cert.CheckSignatureFrom(issuer) == nil
}

// namesIssuer reports whether cert names issuer as its issuer. It also compares key
// identifiers, because OpenSSL skips an issuer that has the right key but a different
// identifier.
func namesIssuer(cert, issuer *x509.Certificate) bool {
	return bytes.Equal(cert.RawIssuer, issuer.RawSubject) && fitsKeyID(cert.AuthorityKeyId, issuer)
}

func fitsKeyID(wanted []byte, issuer *x509.Certificate) bool {
	return len(wanted) == 0 || len(issuer.SubjectKeyId) == 0 || bytes.Equal(wanted, issuer.SubjectKeyId)
}

// sameIssuer reports whether a certificate issued under x also verifies against y.
func sameIssuer(x, y *x509.Certificate) bool {
	return bytes.Equal(x.RawSubjectPublicKeyInfo, y.RawSubjectPublicKeyInfo) && bytes.Equal(x.RawSubject, y.RawSubject) && bytes.Equal(x.SubjectKeyId, y.SubjectKeyId)
}
