package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"strconv"
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
)

// Algorithm is a kind and size of key. The zero value makes new keys [P256], and accepts any
// stored key. Any other value has a stored key of another kind or size replaced.
type Algorithm string

// The algorithms. Browsers, and Java before version 15, do not accept Ed25519.
const (
	P256    Algorithm = "P256"
	P384    Algorithm = "P384"
	RSA2048 Algorithm = "RSA2048"
	RSA3072 Algorithm = "RSA3072"
	RSA4096 Algorithm = "RSA4096"
	Ed25519 Algorithm = "Ed25519"
)

func (a Algorithm) newKey() (crypto.Signer, error) {
	switch cmp.Or(a, P256) {
	case P256:
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	case P384:
		return ecdsa.GenerateKey(elliptic.P384(), rand.Reader)
	case RSA2048:
		return rsa.GenerateKey(rand.Reader, 2048)
	case RSA3072:
		return rsa.GenerateKey(rand.Reader, 3072)
	case RSA4096:
		return rsa.GenerateKey(rand.Reader, 4096)
	case Ed25519:
		_, key, err := ed25519.GenerateKey(rand.Reader)
		return key, err
	}
	return nil, fault.Invalid.Errorf("unknown Algorithm %.40q; use P256, P384, RSA2048, RSA3072, RSA4096 or Ed25519", a)
}

func (a Algorithm) accepts(key crypto.PublicKey) bool {
	var is string
	switch key := key.(type) {
	case *ecdsa.PublicKey:
		is = strings.ReplaceAll(key.Params().Name, "-", "")
	case *rsa.PublicKey:
		is = "RSA" + strconv.Itoa(key.N.BitLen())
	case ed25519.PublicKey:
		is = string(Ed25519)
	}
	return a == "" || string(a) == is
}

// Encoding is the form of a private key inside its PEM block. The zero value writes new keys as
// [PKCS8], and accepts any stored key. With any other value, a leaf whose key has another form
// is reissued.
type Encoding string

// The encodings.
const (
	PKCS8 Encoding = "PKCS8" // BEGIN PRIVATE KEY
	PKCS1 Encoding = "PKCS1" // BEGIN RSA PRIVATE KEY; for P256 and P384, its counterpart BEGIN EC PRIVATE KEY
)

func (e Encoding) encode(key crypto.Signer) (_ []byte, err error) {
	var block pem.Block
	rsaKey, isRSA := key.(*rsa.PrivateKey)
	ecKey, isEC := key.(*ecdsa.PrivateKey)
	switch {
	case e == "" || e == PKCS8:
		block.Type = "PRIVATE KEY"
		block.Bytes, err = x509.MarshalPKCS8PrivateKey(key)
	case e != PKCS1:
		return nil, fault.Invalid.Errorf("unknown Encoding %.40q; use PKCS8 or PKCS1", e)
	case isRSA:
		block.Type = "RSA PRIVATE KEY"
		block.Bytes = x509.MarshalPKCS1PrivateKey(rsaKey)
	case isEC:
		block.Type = "EC PRIVATE KEY"
		block.Bytes, err = x509.MarshalECPrivateKey(ecKey)
	default:
		return nil, fault.Invalid.Errorf("an Ed25519 key has no Encoding but PKCS8")
	}
	return pem.EncodeToMemory(&block), err
}

func (e Encoding) accepts(keyPEM []byte) bool {
	is := PKCS1
	if bytes.Contains(keyPEM, []byte("-----BEGIN PRIVATE KEY-----")) {
		is = PKCS8
	}
	return e == "" || e == is
}
