package content

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"strings"
)

func blocks(text string) (all []*pem.Block) {
	if !strings.Contains(text, "-----BEGIN ") {
		return nil
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		all = append(all, block)
	}
	return all
}

// Certificates returns the certificates in PEM text, skipping any that do not parse.
func Certificates(text string) (all []*x509.Certificate) {
	for _, block := range blocks(text) {
		if block.Type != "CERTIFICATE" {
			continue
		}
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, cert)
		}
	}
	return all
}

// A PublicKey is any public key type of the standard library.
type PublicKey interface{ Equal(crypto.PublicKey) bool }

// KeyOf returns the public key of the first private key in PEM text, or nil.
func KeyOf(text string) PublicKey {
	for _, block := range blocks(text) {
		var key any
		var err error
		switch block.Type {
		case "PRIVATE KEY":
			key, err = x509.ParsePKCS8PrivateKey(block.Bytes)
		case "RSA PRIVATE KEY":
			key, err = x509.ParsePKCS1PrivateKey(block.Bytes)
		case "EC PRIVATE KEY":
			key, err = x509.ParseECPrivateKey(block.Bytes)
		}
		if signer, ok := key.(crypto.Signer); ok && err == nil {
			public, _ := signer.Public().(PublicKey)
			return public
		}
	}
	return nil
}

// Signs reports whether one of the issuers has signed cert.
func Signs(issuers []*x509.Certificate, cert *x509.Certificate) bool {
	return slices.ContainsFunc(issuers, func(issuer *x509.Certificate) bool {
		return bytes.Equal(issuer.RawSubject, cert.RawIssuer) &&
			issuer.CheckSignature(cert.SignatureAlgorithm, cert.RawTBSCertificate, cert.Signature) == nil
	})
}

// Names returns a certificate's subject and alternative names, sorted, one per line.
func Names(cert *x509.Certificate) string {
	names := slices.Concat([]string{cert.Subject.String()}, cert.DNSNames, cert.EmailAddresses)
	for _, ip := range cert.IPAddresses {
		names = append(names, ip.String())
	}
	for _, uri := range cert.URIs {
		names = append(names, uri.String())
	}
	slices.Sort(names)
	return strings.TrimSpace(strings.Join(slices.Compact(names), "\n"))
}

// Usages describes a certificate's key algorithm and usages. The usages are the
// numeric values of package x509.
func Usages(cert *x509.Certificate) string {
	var extended []int
	for _, usage := range cert.ExtKeyUsage {
		extended = append(extended, int(usage))
	}
	slices.Sort(extended)
	return fmt.Sprintf("%v key, KeyUsage %d, ExtKeyUsage %d", cert.PublicKeyAlgorithm, int(cert.KeyUsage), extended)
}
