package pki

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/pki/internal/pemtext"
	"github.com/secretkit/secretkit/policy"
)

// CertificatesPEM returns the certificates in data[key] as PEM. It leaves out everything
// else in the value, such as a private key. It returns an error if there is no certificate.
func CertificatesPEM(data policy.Data, key string) ([]byte, error) {
	certs, err := pemtext.Of(data, key).Certificates()
	return encodeCertificates(certs...), fault.Preconditions.Wrap(err)
}

// encodeCertificates encodes the certificates as PEM, without duplicates. Because it starts
// from parsed certificates, nothing else from their files, such as a private key, can be
// included.
func encodeCertificates(certs ...*x509.Certificate) []byte {
	var out []byte
	seen := map[string]bool{}
	for _, cert := range certs {
		if !seen[string(cert.Raw)] {
			seen[string(cert.Raw)] = true
			out = append(out, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Raw})...)
		}
	}
	return out
}

// sameBundle reports whether text has the certificates of bundle in any order, and no other block.
// It allows what every reader does: any line ending, and comments before each certificate.
func sameBundle(text, bundle []byte) bool {
	blocks := func(text []byte) (all []string) {
		for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
			all = append(all, string(pem.EncodeToMemory(block)))
		}
		return all
	}
	stored := blocks(text)
	isWhole := len(stored) == bytes.Count(text, []byte("-----BEGIN")) && bytes.HasSuffix(bytes.TrimSpace(text), []byte("-----END CERTIFICATE-----"))
	return isWhole && slices.Equal(setOf(stored), setOf(blocks(bundle)))
}
