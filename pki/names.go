package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var oidNameConstraints = asn1.ObjectIdentifier{2, 5, 29, 30}

// A name is a distinguished name as OpenSSL compares it: without its string types, letter
// case and extra spaces. crypto/x509 compares the encoded bytes instead.
type name []string

func parseName(der []byte) name {
	var sequence pkix.RDNSequence
	if _, err := asn1.Unmarshal(der, &sequence); err != nil {
		return name{string(der)}
	}
	return nameOf(sequence)
}

func nameOf(sequence pkix.RDNSequence) (n name) {
	for _, set := range sequence {
		var attributes []string
		for _, a := range set {
			attributes = append(attributes, fmt.Sprintf("%s=%q", a.Type, fold(fmt.Sprint(a.Value))))
		}
		slices.Sort(attributes)
		n = append(n, strings.Join(attributes, "+"))
	}
	return n
}

func fold(s string) string { return strings.ToLower(strings.Join(strings.Fields(s), " ")) }

func sameName(x, y []byte) bool { return slices.Equal(parseName(x), parseName(y)) }

// extension decodes the extension into value, and reports whether it could.
func extension(cert *x509.Certificate, id asn1.ObjectIdentifier, value any) bool {
	i := slices.IndexFunc(cert.Extensions, func(e pkix.Extension) bool { return e.Id.Equal(id) })
	if i < 0 {
		return false
	}
	_, err := asn1.Unmarshal(cert.Extensions[i].Value, value)
	return err == nil
}

// permitsSubject applies the issuer's constraints on directory names, which crypto/x509
// ignores if they are not critical.
func permitsSubject(issuer, cert *x509.Certificate) bool {
	var constraints struct {
		Permitted []subtree `asn1:"optional,tag:0"`
		Excluded  []subtree `asn1:"optional,tag:1"`
	}
	if !extension(issuer, oidNameConstraints, &constraints) {
		return true
	}
	subject := parseName(cert.RawSubject)
	within := func(base name) bool { return len(base) <= len(subject) && slices.Equal(base, subject[:len(base)]) }
	return len(subject) == 0 || permits(directoryNames(constraints.Permitted), directoryNames(constraints.Excluded), within)
}

// A subtree is a GeneralSubtree of RFC 5280.
type subtree struct{ Base asn1.RawValue }

func directoryNames(subtrees []subtree) (names []name) {
	const directoryName = 4
	for _, s := range subtrees {
		if s.Base.Tag == directoryName {
			names = append(names, parseName(s.Base.Bytes))
		}
	}
	return names
}

var looksLikeDomain = regexp.MustCompile(`^\w([-\w]*\w)?(\.\w([-\w]*\w)?)+$`)

// permitsCommonName applies the issuer's constraints on domains to a common name, as
// OpenSSL does for a leaf that has no DNS name.
func permitsCommonName(issuer, leaf *x509.Certificate) bool {
	domain := strings.ToLower(leaf.Subject.CommonName)
	if len(leaf.DNSNames) > 0 || !looksLikeDomain.MatchString(domain) {
		return true
	}
	return permits(issuer.PermittedDNSDomains, issuer.ExcludedDNSDomains, func(base string) bool {
		base = strings.ToLower(base)
		return base == "" || domain == base || strings.HasSuffix(domain, "."+strings.TrimPrefix(base, "."))
	})
}

func permits[T any](permitted, excluded []T, within func(T) bool) bool {
	return (len(permitted) == 0 || slices.ContainsFunc(permitted, within)) && !slices.ContainsFunc(excluded, within)
}
