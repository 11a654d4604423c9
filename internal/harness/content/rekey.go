package content

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"strings"

	"k8s.io/client-go/util/keyutil"
)

// Rekeyed returns a copy of a self-signed certificate with a new key of the same type
// and format. It returns an error unless its arguments are one self-signed
// certificate and its key.
func Rekeyed(certPEM, keyPEM string) (newCert, newKey []byte, err error) {
	certs, public := Certificates(certPEM), KeyOf(keyPEM)
	if len(certs) != 1 || public == nil || !public.Equal(certs[0].PublicKey) || !Signs(certs, certs[0]) {
		return nil, nil, errors.New("not a self-signed certificate with its key")
	}
	var key crypto.Signer
	switch public := public.(type) {
	case *rsa.PublicKey:
		key, err = rsa.GenerateKey(rand.Reader, public.N.BitLen())
	case *ecdsa.PublicKey:
		key, err = ecdsa.GenerateKey(public.Curve, rand.Reader)
	default:
		_, key, err = ed25519.GenerateKey(rand.Reader)
	}
	if err != nil {
		return nil, nil, err
	}
	template := certs[0]
	template.PublicKey = nil
	template.SerialNumber = nil
	template.SubjectKeyId = nil
	template.AuthorityKeyId = nil
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, nil, err
	}
	newCert = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	if !strings.Contains(keyPEM, "BEGIN PRIVATE KEY") { // PKCS #1 or SEC 1
		newKey, err = keyutil.MarshalPrivateKeyToPEM(key)
		return newCert, newKey, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return newCert, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}
