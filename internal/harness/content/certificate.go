package content

import (
	"bytes"
	"crypto"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/client-go/util/keyutil"
)

// Certificates returns the certificates in PEM text, skipping any that do not parse.
func Certificates(text string) (all []*x509.Certificate) {
	if !strings.Contains(text, "-----BEGIN ") {
		return nil
	}
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			all = append(all, cert)
		}
	}
	return all
}

// encodedPEM matches PEM in base64, as in a caBundle or a kubeconfig.
var encodedPEM = regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/]+=*`)

// Embedded is like [Certificates], and also finds those in base64.
func Embedded(text string) []*x509.Certificate {
	all := Certificates(text)
	for _, encoded := range encodedPEM.FindAllString(text, -1) {
		decoded, _ := base64.StdEncoding.DecodeString(encoded) // The part before an error is enough.
		all = append(all, Certificates(string(decoded))...)
	}
	return all
}

// A PublicKey is any public key type of the standard library.
type PublicKey interface{ Equal(crypto.PublicKey) bool }

// KeyOf returns the public key of the first private key in PEM text, or nil.
func KeyOf(text string) PublicKey {
	key, _ := keyutil.ParsePrivateKeyPEM([]byte(text))
	if signer, ok := key.(crypto.Signer); ok {
		return signer.Public().(PublicKey)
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
	extended := slices.Sorted(slices.Values(cert.ExtKeyUsage))
	return fmt.Sprintf("%v key, KeyUsage %d, ExtKeyUsage %d", cert.PublicKeyAlgorithm, int(cert.KeyUsage), extended)
}
