package pki

import (
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"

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

// sameBundle reports whether text is a result of encodeCertificates, with the certificates
// of bundle in any order.
func sameBundle(text, bundle []byte) bool {
	sorted := func(b []byte) []string {
		return slices.Sorted(strings.SplitAfterSeq(string(b), "-----END CERTIFICATE-----\n"))
	}
	return slices.Equal(sorted(text), sorted(bundle))
}
