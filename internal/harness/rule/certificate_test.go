package rule

import (
	"cmp"
	"crypto/ed25519"
	cryptorand "crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"time"
)

const day = 24 * time.Hour

var (
	oldCA, newCA     = issue(nil, true, 10*day, nil), issue(nil, true, 99*day, nil)
	oldLeaf, newLeaf = issue(oldCA, false, 20*day, nil), issue(newCA, false, 20*day, nil)
)

// A keyPair is a certificate and its private key.
type keyPair struct {
	cert            *x509.Certificate
	key             ed25519.PrivateKey
	certPEM, keyPEM string
}

// issue returns a certificate that signs itself if issuer is nil. It makes a key if key is nil.
func issue(issuer *keyPair, isCA bool, lifetime time.Duration, key ed25519.PrivateKey) *keyPair {
	if key == nil {
		_, key, _ = ed25519.GenerateKey(nil)
	}
	p := &keyPair{key: key, cert: &x509.Certificate{Subject: pkix.Name{CommonName: "db"}, DNSNames: []string{"db.example.com"}, IsCA: isCA, BasicConstraintsValid: true, NotAfter: start.Add(lifetime)}}
	issuer = cmp.Or(issuer, p)
	cert, certErr := x509.CreateCertificate(cryptorand.Reader, p.cert, issuer.cert, key.Public(), issuer.key)
	der, keyErr := x509.MarshalPKCS8PrivateKey(key)
	if err := errors.Join(certErr, keyErr); err != nil {
		panic(err)
	}
	p.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	p.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}))
	return p
}
