package content

import (
	"bytes"
	"crypto/sha1"
	"crypto/x509"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"unicode/utf16"

	"software.sslmate.com/src/go-pkcs12"
)

const jksMagic = "\xfe\xed\xfe\xed"

// IsKeystore reports whether text starts as a PKCS#12 or a JKS file does.
func IsKeystore(text string) bool {
	const pkcs12Version = "\x02\x01\x03\x30"
	return len(text) > 32 && (strings.HasPrefix(text, jksMagic) || text[0] == 0x30 && strings.Contains(text[:9], pkcs12Version))
}

// Opens reports whether a keystore accepts a password.
func Opens(keystore, password string) bool {
	if !strings.HasPrefix(keystore, jksMagic) {
		_, err := pkcs12.DecodeTrustStore([]byte(keystore), password)
		return !errors.Is(err, pkcs12.ErrIncorrectPassword)
	}
	// A JKS file ends with a digest of the password, a fixed phrase and the rest of the file.
	body := len(keystore) - sha1.Size
	signed, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(password))) // Numbers always encode.
	sum := sha1.Sum(append(signed, "Mighty Aphrodite"+keystore[:body]...))
	return string(sum[:]) == keystore[body:]
}

// Holds reports whether text has a certificate: as PEM, as PEM in base64, or in a keystore
// that one of the passwords opens.
func Holds(text string, cert *x509.Certificate, passwords ...string) bool {
	if bytes.Contains([]byte(text), cert.Raw) || slices.ContainsFunc(Embedded(text), cert.Equal) {
		return true
	}
	return IsKeystore(text) && slices.ContainsFunc(append(passwords, "", pkcs12.DefaultPassword), func(password string) bool {
		_, leaf, chain, _ := pkcs12.DecodeChain([]byte(text), password)
		trusted, _ := pkcs12.DecodeTrustStore([]byte(text), password)
		return slices.ContainsFunc(slices.Concat(chain, trusted, []*x509.Certificate{leaf}), cert.Equal)
	})
}
