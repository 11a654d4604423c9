package webhookcert

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"time"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// A leaf is the certificate of one replica. It is never stored, so replicas cannot race for it.
type leaf struct {
	certificate      *tls.Certificate
	ca               bundle
	renewAt, expires time.Time
	// trusted is true once the CA has settled in every caBundle.
	trusted bool
}

// issue signs a certificate that expires at now + o.Lifetime. now has to be a time at which the
// Secret was yet to be read, so that no certificate outlasts its CA's stay in a caBundle.
func issue(ctx context.Context, signer policy.Data, o Options, now time.Time) (leaf, error) {
	ca, err := pki.Fixed(signer, time.Now())
	if err != nil {
		return leaf{}, err
	}
	data, err := pki.Issuer{CA: ca, Now: now}.Leaf(pki.Leaf{Hosts: o.Hosts, Lifetime: o.Lifetime}).Group.Generate(ctx, nil, nil)
	if err != nil {
		return leaf{}, err
	}
	certificate, err := tls.X509KeyPair(data[pki.TLSCert], data[pki.TLSKey])
	if err != nil {
		return leaf{}, err
	}
	l := leaf{certificate: &certificate, ca: parseBundle(signer[pki.CACert]), renewAt: now.Add(o.Lifetime / 24)}
	parsed, err := x509.ParseCertificate(certificate.Certificate[0])
	if err != nil {
		return leaf{}, err
	}
	l.expires = parsed.NotAfter
	return l, nil
}

func (l leaf) validAt(now time.Time) bool { return now.Before(l.expires) }
