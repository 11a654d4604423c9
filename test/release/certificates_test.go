//go:build api

package release

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"testing"
	"time"
)

// An authority is a CA that a user supplies.
type authority struct {
	cert            *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM string
}

// newCA returns a root if parent is nil.
func newCA(t *testing.T, name string, parent *authority) *authority {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	ca := &authority{key: key, cert: &x509.Certificate{
		Subject:   pkix.Name{CommonName: name},
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(5, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}}
	if parent == nil {
		parent = ca
	}
	certDER, err := x509.CreateCertificate(rand.Reader, ca.cert, parent.cert, key.Public(), parent.key)
	must(t, err)
	ca.cert, err = x509.ParseCertificate(certDER)
	must(t, err)
	keyDER, err := x509.MarshalECPrivateKey(key)
	must(t, err)
	ca.certPEM = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	ca.keyPEM = string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}))
	return ca
}

// verify checks a server's certificates as a client that has the bundle would.
func verify(chain, bundle string, now time.Time) error {
	block, rest := pem.Decode([]byte(chain))
	if block == nil {
		return errors.New("there is no certificate")
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{DNSName: "db.shop.svc", CurrentTime: now, Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM([]byte(bundle))
	options.Intermediates.AppendCertsFromPEM(rest)
	_, err = leaf.Verify(options)
	return err
}
