package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"math/big"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
)

// backdate lets a peer whose clock is behind accept a new certificate.
const backdate = 5 * time.Minute

// maxSkew is how far ahead of ours the clock that issued a certificate may have been.
// Beyond that the certificate is issued again. The replica that is ahead accepts the new
// one, so the two do not take turns.
const maxSkew = 15 * time.Minute

// A validity holds a certificate's lifetime settings. A zero lifetime or renewBefore means
// the default.
type validity struct {
	now                                    time.Time
	lifetime, renewBefore, defaultLifetime time.Duration
}

func (v validity) check() error {
	if lifetime := cmp.Or(v.lifetime, v.defaultLifetime); v.renewBefore < 0 || v.renewBefore >= lifetime {
		return fault.Invalid.Errorf("its RenewBefore, %s, has to be between zero and its Lifetime, %s", v.renewBefore, lifetime)
	}
	return nil
}

// due returns the renewal time. It uses the certificate's own lifetime, so that increasing
// Lifetime does not cause an early reissue.
func (v validity) due(cert *x509.Certificate) (time.Time, error) {
	if cert.NotBefore.Add(backdate).After(v.now.Add(maxSkew)) {
		return time.Time{}, v.check()
	}
	third := (cert.NotAfter.Sub(cert.NotBefore) - backdate) / 3
	return cert.NotAfter.Add(-cmp.Or(v.renewBefore, max(third, 0))), v.check()
}

// notAfter returns when a certificate that is issued now expires.
func (v validity) notAfter() time.Time { return v.now.Add(cmp.Or(v.lifetime, v.defaultLifetime)) }

// sign issues a certificate. If the template has no serial number, it gets a random one.
func (v validity) sign(template *x509.Certificate, public crypto.PublicKey, issuer *x509.Certificate, key crypto.Signer) (*x509.Certificate, error) {
	if err := v.check(); err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = v.now.Add(-backdate), v.notAfter()
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, public, key)
	if err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	return x509.ParseCertificate(der)
}

// serialPrefix starts the serial number of each leaf, and tells it from an adopted one.
const serialPrefix = "skit"

// newLeafSerial returns the 20 bytes that RFC 5280 allows, of which 16 are random.
func newLeafSerial() *big.Int {
	random := make([]byte, 16)
	_, _ = rand.Read(random) // It never returns an error.
	return new(big.Int).SetBytes(append([]byte(serialPrefix), random...))
}

func isAdopted(leaf *x509.Certificate) bool {
	return !bytes.HasPrefix(leaf.SerialNumber.Bytes(), []byte(serialPrefix))
}
