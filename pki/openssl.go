package pki

import (
	"bytes"
	"crypto/rsa"
	"crypto/x509"
	"encoding/asn1"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"time"
)

// This file holds the rules that OpenSSL applies and crypto/x509 does not. Most servers
// and database drivers verify with OpenSSL.

var oidAuthorityKeyID = asn1.ObjectIdentifier{2, 5, 29, 35}

// wildcard matches the wildcards that OpenSSL expands. It takes any other literally.
var wildcard = regexp.MustCompile(`^\*(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?){2,}$`)

// fitsSerial reports whether cert names no issuer's serial number, or that of issuer.
func fitsSerial(cert, issuer *x509.Certificate) bool {
	var id struct {
		Key    []byte        `asn1:"optional,tag:0"`
		Issuer asn1.RawValue `asn1:"optional,tag:1"`
		Serial *big.Int      `asn1:"optional,tag:2"`
	}
	return !extension(cert, oidAuthorityKeyID, &id) || id.Serial == nil || id.Serial.Cmp(issuer.SerialNumber) == 0
}

// checkStrength applies security level 2, which is the default for TLS.
func (a *authority) checkStrength() error {
	weak := []x509.SignatureAlgorithm{x509.MD5WithRSA, x509.SHA1WithRSA, x509.DSAWithSHA1, x509.ECDSAWithSHA1}
	for _, cert := range a.chain {
		if key, ok := cert.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() < minRSABits {
			return fmt.Errorf("an issuer in its chain has an RSA key of %d bits, and OpenSSL asks for %d", key.N.BitLen(), minRSABits)
		}
		if !isRoot(cert) && slices.Contains(weak, cert.SignatureAlgorithm) {
			return fmt.Errorf("a certificate in its chain is signed with %s, which OpenSSL refuses; have it signed with SHA-256", cert.SignatureAlgorithm)
		}
	}
	return nil
}

// confusedBy reports whether OpenSSL may try the wrong key for a leaf's chain if its bundle
// also has others. It takes the first valid certificate whose name and key identifier do
// not rule it out, and tries no second one.
func (a *authority) confusedBy(now time.Time, others []*x509.Certificate) bool {
	wanted := a.chain[0].SubjectKeyId
	for _, issuer := range a.chain {
		for _, other := range others {
			if now.After(other.NotAfter) || bytes.Equal(other.RawSubjectPublicKeyInfo, issuer.RawSubjectPublicKeyInfo) {
				continue
			}
			if fitsKeyID(wanted, other) && sameName(other.RawSubject, issuer.RawSubject) {
				return true
			}
		}
		wanted = issuer.AuthorityKeyId
	}
	return false
}

// confusedWith reports whether a bundle with both CAs may fail to verify a leaf of either.
func (a *authority) confusedWith(now time.Time, b *authority) bool {
	return a.confusedBy(now, b.certs) || b.confusedBy(now, a.certs)
}

// checkConstraints returns the constraint of the chain that forbids the leaf.
func (a *authority) checkConstraints(leaf *x509.Certificate, usages []x509.ExtKeyUsage) error {
	for i, issuer := range a.chain {
		if !permitsSubject(issuer, leaf) || !permitsCommonName(issuer, leaf) {
			return fmt.Errorf("its name constraints do not permit the subject %.260q", leaf.Subject)
		}
		if slices.ContainsFunc(a.chain[:i], func(below *x509.Certificate) bool { return !permitsSubject(issuer, below) }) {
			return errors.New("an issuer's name constraints do not permit the subject of a CA below it")
		}
		// OpenSSL does not let anyExtendedKeyUsage stand for these.
		for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
			if slices.Contains(usages, usage) && len(issuer.ExtKeyUsage) > 0 && !slices.Contains(issuer.ExtKeyUsage, usage) {
				return errUsage
			}
		}
	}
	return nil
}
