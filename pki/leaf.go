package pki

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/policy"
)

// Leaf describes the certificate of a server or a client.
type Leaf struct {
	// CommonName is the subject's common name, by which many servers identify a client. An
	// adopted certificate keeps its common name until it is reissued.
	CommonName string
	// Hosts lists IP addresses and DNS names. A wildcard needs two labels after the star, as
	// in "*.db.shop". Order, letter case, surrounding space and a trailing dot are ignored.
	Hosts []string
	// Usages defaults to server authentication if there are Hosts, and to client
	// authentication otherwise. If it is empty, an adopted certificate keeps any further
	// usages until it is reissued.
	Usages []x509.ExtKeyUsage
	// Lifetime is how long the certificate is valid, and defaults to 90 days. RenewBefore
	// is how long before expiry it is reissued, and defaults to a third of its lifetime.
	// If Lifetime is zero, an adopted certificate keeps a longer life.
	Lifetime, RenewBefore time.Duration
}

func (l Leaf) validity(now time.Time) validity {
	return validity{now: now, lifetime: l.Lifetime, renewBefore: l.RenewBefore, defaultLifetime: 90 * 24 * time.Hour}
}

func (l Leaf) usages() []x509.ExtKeyUsage {
	switch {
	case len(l.Usages) > 0:
		return l.Usages
	case len(l.Hosts) > 0:
		return []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	}
	return []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
}

// due returns when a leaf that the CA signed has to be reissued, and why. The zero time means
// immediately.
func (l Leaf) due(now time.Time, ca *authority, certs []*x509.Certificate) (time.Time, policy.Reason, error) {
	cert := certs[0]
	switch {
	case !slices.Equal(canonical(hostsOf(cert)), canonical(l.Hosts)):
		return time.Time{}, policy.ReasonHostsChanged, nil
	case !slices.EqualFunc(slices.DeleteFunc(certs[1:], isRoot), ca.intermediates(), (*x509.Certificate).Equal):
		return time.Time{}, policy.ReasonCAChanged, nil
	case cert.Subject.CommonName != l.CommonName && !isAdopted(cert), l.outlivedBy(now, cert), l.hasFewerUsagesThan(cert):
		return time.Time{}, policy.ReasonSpecChanged, nil
	// If our clock is behind its NotBefore, validity.due decides.
	case !now.Before(cert.NotBefore) && ca.verify(now, cert, l.usages()) != nil:
		return time.Time{}, l.whyRefused(now, cert), nil
	}
	at, err := l.validity(now).due(cert)
	if at.IsZero() {
		return at, policy.ReasonUnusable, err
	}
	return at, policy.ReasonDue, err
}

// whyRefused is for a certificate that its CA signed, and that does not verify.
func (l Leaf) whyRefused(now time.Time, cert *x509.Certificate) policy.Reason {
	switch {
	case now.After(cert.NotAfter):
		return policy.ReasonDue
	case slices.ContainsFunc(l.usages(), func(u x509.ExtKeyUsage) bool { return !slices.Contains(cert.ExtKeyUsage, u) }):
		return policy.ReasonSpecChanged
	}
	return policy.ReasonUnusable
}

// outlivedBy reports whether cert would outlive a certificate that is issued now. A default
// is nobody's decision about an adopted certificate, so it does not count for one.
func (l Leaf) outlivedBy(now time.Time, cert *x509.Certificate) bool {
	if l.Lifetime == 0 && isAdopted(cert) {
		return false
	}
	return cert.NotAfter.After(l.validity(now).notAfter().Add(maxSkew))
}

// hasFewerUsagesThan reports whether cert lists a usage that l does not. Here too, a
// default does not count for an adopted certificate.
func (l Leaf) hasFewerUsagesThan(cert *x509.Certificate) bool {
	if len(l.Usages) == 0 && isAdopted(cert) {
		return false
	}
	return slices.ContainsFunc(cert.ExtKeyUsage, func(u x509.ExtKeyUsage) bool { return !slices.Contains(l.usages(), u) })
}

var dnsName = regexp.MustCompile(`^(\*\.)?([a-z0-9_][-a-z0-9_]{0,62}\.)*[a-z0-9_][-a-z0-9_]{0,62}$`)

func (l Leaf) issue(now time.Time, ca *authority) (policy.Data, error) {
	if l.CommonName == "" && len(l.Hosts) == 0 {
		return nil, fault.Invalid.Errorf("set the leaf's CommonName or its Hosts")
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: l.CommonName}}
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
	// OpenSSL treats a certificate that has the same subject as its issuer as self-signed.
	if fold(l.CommonName) == fold(ca.chain[0].Subject.CommonName) {
		template.Subject.OrganizationalUnit = []string{"leaf"}
	}
	return l.sign(now, ca, template)
}

// sign returns a new key and its certificate, for the names in template.
func (l Leaf) sign(now time.Time, ca *authority, template *x509.Certificate) (policy.Data, error) {
	template.SerialNumber = newLeafSerial()
	template.BasicConstraintsValid = true
	template.KeyUsage = x509.KeyUsageDigitalSignature
	template.ExtKeyUsage = l.usages()
	key, keyPEM, err := newKey()
	if err != nil {
		return nil, err
	}
	cert, err := l.validity(now).sign(template, key.Public(), ca.chain[0], ca.key)
	if err != nil {
		return nil, err
	}
	if err := ca.verify(now, cert, l.usages()); err != nil {
		return nil, err
	}
	return policy.Data{TLSCert: encodeCertificates(slices.Insert(ca.intermediates(), 0, cert)...), TLSKey: keyPEM}, nil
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
