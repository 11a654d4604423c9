package pki

import (
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"fmt"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
)

// backdate lets a peer whose clock is behind accept a new certificate.
const backdate = 5 * time.Minute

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
	third := (cert.NotAfter.Sub(cert.NotBefore) - backdate) / 3
	return cert.NotAfter.Add(-cmp.Or(v.renewBefore, max(third, 0))), v.check()
}

// sign issues a certificate. crypto/x509 chooses a random serial number.
func (v validity) sign(template *x509.Certificate, public crypto.PublicKey, issuer *x509.Certificate, key crypto.Signer) (*x509.Certificate, error) {
	if err := v.check(); err != nil {
		return nil, err
	}
	template.NotBefore, template.NotAfter = v.now.Add(-backdate), v.now.Add(cmp.Or(v.lifetime, v.defaultLifetime))
	template.BasicConstraintsValid = true
	der, err := x509.CreateCertificate(rand.Reader, template, issuer, public, key)
	if err != nil {
		return nil, fmt.Errorf("signing: %w", err)
	}
	return x509.ParseCertificate(der)
}

func newKey() (crypto.Signer, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	text, err := encodeKey(key)
	return key, text, err
}
