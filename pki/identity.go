package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/secretkit/secretkit/internal/fault"
)

// distinctUnit is added to a leaf's subject if that equals its CA's. OpenSSL would otherwise treat
// the leaf as self-signed.
const distinctUnit = "leaf"

var dnsName = regexp.MustCompile(`^(\*\.)?([a-z0-9_][-a-z0-9_]{0,62}\.)*[a-z0-9_][-a-z0-9_]{0,62}$`)

// names returns a template with the leaf's subject and alternative names.
func (l Leaf) names(ca *authority) (_ *x509.Certificate, err error) {
	if l.CommonName == "" && len(l.Hosts) == 0 && strings.TrimSpace(strings.Join(l.URIs, "")) == "" {
		return nil, fault.Invalid.Errorf("set the leaf's CommonName or its Hosts, or its URIs")
	}
	template := &x509.Certificate{}
	if template.Subject, err = newSubject(l.CommonName, l.Organizations, l.OrganizationalUnits); err != nil {
		return nil, err
	}
	if slices.Equal(nameOf(template.Subject.ToRDNSequence()), parseName(ca.chain[0].RawSubject)) {
		template.Subject.OrganizationalUnit = append(template.Subject.OrganizationalUnit, distinctUnit)
	}
	if template.URIs, err = parseURIs(l.URIs); err != nil {
		return nil, err
	}
	for _, host := range canonical(l.Hosts) {
		switch ip := net.ParseIP(host); {
		case ip != nil:
			template.IPAddresses = append(template.IPAddresses, ip)
		case len(host) > 253 || !dnsName.MatchString(host):
			return nil, fault.Invalid.Errorf("host %.260q is neither an IP address nor a DNS name in ASCII, such as db.example.com or *.example.com", host)
		case host[0] == '*' && !wildcard.MatchString(host):
			return nil, fault.Invalid.Errorf("host %q: OpenSSL matches a wildcard only before two or more labels, with no underscore and no hyphen at a label's end; "+
				"use a name such as *.db.shop, or list each host", host)
		default:
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template, nil
}

func newSubject(commonName string, organizations, units []string) (pkix.Name, error) {
	for _, text := range slices.Concat(organizations, units) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
			return pkix.Name{}, fault.Invalid.Errorf("the organization or unit %.260q has a control character, or is not UTF-8", text)
		}
	}
	return pkix.Name{CommonName: commonName, Organization: setOf(organizations), OrganizationalUnit: setOf(units)}, nil
}

// parseURIs returns the URIs in order, without duplicates. Its errors quote none, since one may
// have a password.
func parseURIs(texts []string) (uris []*url.URL, _ error) {
	for i, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		uri, err := url.Parse(text)
		if err != nil || uri.Scheme == "" || uri.Opaque+uri.Host+uri.Path == "" || strings.ContainsFunc(text, func(r rune) bool { return r <= ' ' || r > '~' }) {
			return nil, fault.Invalid.Errorf("URIs[%d] is not a URI with a scheme, in ASCII and without spaces, such as spiffe://example.com/db", i)
		}
		if _, hasPassword := uri.User.Password(); hasPassword {
			return nil, fault.Invalid.Errorf("URIs[%d] has a password, and a certificate is public", i)
		}
		if host := strings.ToLower(uri.Hostname()); host != "" && net.ParseIP(host) == nil && !dnsName.MatchString(host) {
			return nil, fault.Invalid.Errorf("the host of URIs[%d] is neither an IP address nor a DNS name without a final dot", i)
		}
		uris = append(uris, uri)
	}
	slices.SortFunc(uris, func(x, y *url.URL) int { return strings.Compare(x.String(), y.String()) })
	return slices.CompactFunc(uris, func(x, y *url.URL) bool { return x.String() == y.String() }), nil
}

// isNamedLike reports whether cert has the leaf's subject and URIs. What the leaf leaves empty is
// nobody's decision about an adopted certificate, so it does not count for one.
func (l Leaf) isNamedLike(cert *x509.Certificate, ca *authority) bool {
	same := func(declared, stored []string) bool {
		declared = setOf(declared)
		return slices.Equal(declared, setOf(stored)) || len(declared) == 0 && isAdopted(cert)
	}
	subject := cert.Subject
	sameUnits := same(l.OrganizationalUnits, subject.OrganizationalUnit)
	if !sameUnits && fold(subject.CommonName) == fold(ca.chain[0].Subject.CommonName) {
		sameUnits = same(slices.Concat(l.OrganizationalUnits, []string{distinctUnit}), subject.OrganizationalUnit)
	}
	uris, err := parseURIs(l.URIs)
	sameURIs := err == nil && same(urisOf(&x509.Certificate{URIs: uris}), urisOf(cert))
	sameCommonName := subject.CommonName == l.CommonName || isAdopted(cert)
	return sameCommonName && same(l.Organizations, subject.Organization) && sameUnits && sameURIs
}

// namedLike returns the leaf with the names and usages of cert.
func (l Leaf) namedLike(cert *x509.Certificate) Leaf {
	l.CommonName = cert.Subject.CommonName
	l.Organizations = cert.Subject.Organization
	l.OrganizationalUnits = cert.Subject.OrganizationalUnit
	l.Hosts = hostsOf(cert)
	l.URIs = urisOf(cert)
	l.Usages = cert.ExtKeyUsage
	return l
}

// setOf returns the texts that are not empty, in order and without duplicates.
func setOf(texts []string) []string {
	return slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(texts))), func(s string) bool { return s == "" })
}

func urisOf(cert *x509.Certificate) (uris []string) {
	for _, uri := range cert.URIs {
		uris = append(uris, uri.String())
	}
	return uris
}

func hostsOf(cert *x509.Certificate) []string {
	hosts := slices.Clone(cert.DNSNames)
	for _, ip := range cert.IPAddresses {
		hosts = append(hosts, ip.String())
	}
	return hosts
}

// canonical removes the differences that a TLS client ignores, so that they do not cause a
// reissue.
func canonical(hosts []string) []string {
	out := make([]string, len(hosts))
	for i, host := range hosts {
		out[i] = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(host)), ".")
		if ip, err := netip.ParseAddr(out[i]); err == nil {
			out[i] = ip.Unmap().String()
		}
	}
	slices.Sort(out)
	return slices.Compact(out)
}
