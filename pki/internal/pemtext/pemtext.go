// Package pemtext reads certificates and keys from PEM, as people save it.
package pemtext

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
)

// Text is the content of one key of a Secret. Its methods' errors name the key. They
// never wrap a parser's error, which can quote the content.
type Text struct{ Key, Content string }

// Of returns the text under a key of data.
func Of(data map[string][]byte, key string) Text { return Text{key, string(data[key])} }

// blocks decodes the PEM blocks. It tolerates what editors, YAML and cat do to PEM files:
// any line ending, indentation, byte-order marks, and files joined without a newline.
func (p Text) blocks() ([]*pem.Block, error) {
	const begin = "-----BEGIN "
	var clean []byte
	for line := range strings.Lines(strings.NewReplacer("\uFEFF", "", "\r\n", "\n", "\r", "\n", begin, "\n"+begin).Replace(p.Content)) {
		clean = append(append(clean, strings.TrimSpace(line)...), '\n')
	}
	var blocks []*pem.Block
	for block, rest := pem.Decode(clean); block != nil; block, rest = pem.Decode(rest) {
		blocks = append(blocks, block)
	}
	switch {
	case len(blocks) < strings.Count(p.Content, begin): // pem.Decode silently skips damaged blocks.
		return nil, fmt.Errorf("%s has a PEM block that is cut short or damaged", p.Key)
	case strings.TrimSpace(p.Content) == "":
		return nil, fmt.Errorf("%s is empty", p.Key)
	case len(blocks) == 0:
		return nil, fmt.Errorf("%s is not PEM; it may be DER or PKCS#12, or base64-encoded twice", p.Key)
	}
	return blocks, nil
}

// Certificates returns the certificates, or an error if there is none. It skips other
// blocks.
func (p Text) Certificates() ([]*x509.Certificate, error) {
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
			return nil, fmt.Errorf("certificate %d in %s is not valid X.509", len(certs)+1, p.Key)
		}
		certs = append(certs, cert)
	}
	if len(certs) == 0 {
		return nil, fmt.Errorf("%s holds no certificate", p.Key)
	}
	return certs, nil
}

// PrivateKey returns the first private key. It skips other blocks.
func (p Text) PrivateKey() (crypto.Signer, error) {
	blocks, err := p.blocks()
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(blocks, func(b *pem.Block) bool { return strings.HasSuffix(b.Type, "PRIVATE KEY") })
	if i < 0 {
		return nil, fmt.Errorf("%s holds no private key", p.Key)
	}
	block := blocks[i]
	if block.Type == "ENCRYPTED PRIVATE KEY" || block.Headers["DEK-Info"] != "" {
		return nil, fmt.Errorf("%s is encrypted; remove the passphrase with openssl pkey", p.Key)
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
	return nil, fmt.Errorf("%s is not an RSA, Ed25519 or NIST-curve ECDSA key in PKCS#1, SEC 1 or PKCS#8 form", p.Key)
}

// SameKey reports whether two public keys are equal.
func SameKey(x, y crypto.PublicKey) bool {
	key, ok := x.(interface{ Equal(crypto.PublicKey) bool })
	return ok && key.Equal(y)
}

// PublicKeys returns the public keys. It skips other blocks.
func (p Text) PublicKeys() (keys []crypto.PublicKey, err error) {
	blocks, err := p.blocks()
	for _, block := range blocks {
		if !strings.HasSuffix(block.Type, "PUBLIC KEY") {
			continue
		}
		if key, err := x509.ParsePKIXPublicKey(block.Bytes); err == nil {
			keys = append(keys, key)
		} else if key, err := x509.ParsePKCS1PublicKey(block.Bytes); err == nil {
			keys = append(keys, key)
		} else {
			return nil, fmt.Errorf("public key %d in %s is neither PKIX nor PKCS#1", len(keys)+1, p.Key)
		}
	}
	return keys, err
}
