package pki

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/policy"
)

// CertificatesPEM returns the certificates in data[key] as PEM. It leaves out everything
// else in the value, such as a private key. It returns an error if there is no certificate.
func CertificatesPEM(data policy.Data, key string) ([]byte, error) {
	certs, err := textOf(data, key).certificates()
	return encodeCertificates(certs...), fault.Preconditions.Wrap(err)
}

// pemText is the content of one key of a Secret. Its methods' errors name the key. They
// never wrap a parser's error, which can quote the content.
type pemText struct{ key, text string }

func textOf(data policy.Data, key string) pemText { return pemText{key, string(data[key])} }

// blocks decodes the PEM blocks. It tolerates what editors, YAML and cat do to PEM files:
// any line ending, indentation, byte-order marks, and files joined without a newline.
func (p pemText) blocks() ([]*pem.Block, error) {
	const begin = "-----BEGIN "
	var clean []byte
	for line := range strings.Lines(strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n", begin, "\n"+begin).Replace(p.text)) {
		clean = append(append(clean, strings.TrimSpace(line)...), '\n')
	}
	var blocks []*pem.Block
	for block, rest := pem.Decode(clean); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	switch {
	case len(blocks) < strings.Count(p.text, begin): // pem.Decode silently skips damaged blocks.
		return nil, fmt.Errorf("%s has a PEM block that is cut short or damaged", p.key)
	case strings.TrimSpace(p.text) == "":
		return nil, fmt.Errorf("%s is empty", p.key)
	case len(blocks) == 0:
		return nil, fmt.Errorf("%s is not PEM; it may be DER or PKCS#12, or base64-encoded twice", p.key)
	}
	return blocks, nil
}

// certificates returns the certificates, or an error if there is none. It skips other
// blocks.
func (p pemText) certificates() ([]*x509.Certificate, error) {
	blocks, err := p.blocks()
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for _, block := range blocks {
		if block.Type != "CERTIFICATE" {
			continue
		}
		cert, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("certificate %d in %s is not valid X.509", len(certs)+1, p.key)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, fmt.Errorf("%s holds no certificate", p.key)
	}
	return certs, nil
}

// privateKey returns the first private key. It skips other blocks.
func (p pemText) privateKey() (crypto.Signer, error) {
	blocks, err := p.blocks()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(blocks, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, fmt.Errorf("%s holds no private key", p.key)
	}
	block := blocks[i]
	if block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "" {
		return nil, fmt.Errorf("%s is encrypted; remove the passphrase with openssl pkey", p.key)
	}
	// Some tools mislabel these formats, so try every parser regardless of the block's
	// type.
	if key, err := x509.ParsePKCS1PrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(block.Bytes); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS8PrivateKey(block.Bytes); err == nil {
		if signer, ok := key.(crypto.Signer); ok {
			return signer, nil
		}
	}
	return nil, fmt.Errorf("%s is not an RSA, Ed25519 or NIST-curve ECDSA key in PKCS#1, SEC 1 or PKCS#8 form", p.key)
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

func encodeKey(key crypto.Signer) ([]byte, error) {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), err
}

// matchingChain returns the certificates if the first one matches the key, and nil
// otherwise.
func matchingChain(certText, keyText pemText) []*x509.Certificate {
	certs, certErr := certText.certificates()
	key, keyErr := keyText.privateKey()
	if certErr != nil || keyErr != nil || !matchesKey(certs[0], key) {
		return nil
	}
	return certs
}
