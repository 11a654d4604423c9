package pki_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"strings"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

const day = 24 * time.Hour

var (
	ctx   = context.Background()
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	serverLeaf = pki.Leaf{Hosts: []string{"db.example.com"}}
	clientLeaf = pki.Leaf{CommonName: "app"}
)

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func refused(t rapid.TB, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Fatalf("got the error %v, want one with %q", err, cause)
	}
}

// A secret keeps decisions, and is a pki.Store.
type secret struct {
	policy.Stored
	stage    policy.Stage
	confirms int
	stale    error
}

func (s *secret) Values(key string) (values [][]byte) {
	for _, k := range []string{key, key + ".next", key + ".previous"} {
		if value, ok := s.Data[k]; ok {
			values = append(values, value)
		}
	}
	return values
}

func (s *secret) Confirm(context.Context) error {
	s.confirms++
	return s.stale
}

func (s *secret) keep(d policy.Decision, err error) (changed bool, _ error) {
	if d.Data != nil {
		s.Data, s.State, s.stage = d.Data, d.State, d.Stages[pki.CACert]
	}
	return d.Changed(), err
}

// A cluster is a CA and the Secrets of two peers.
type cluster struct {
	spec               pki.CA
	ca, server, client secret
}

func newCluster(t rapid.TB) *cluster {
	t.Helper()
	return adopt(t, nil)
}

func (c *cluster) reconcile() error {
	if _, err := c.ca.keep(policy.Decide(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()})); err != nil {
		return err
	}
	_, serverErr := c.issue(&c.server, serverLeaf)
	_, clientErr := c.issue(&c.client, clientLeaf)
	return errors.Join(serverErr, clientErr)
}

func (c *cluster) issue(s *secret, leaf pki.Leaf) (changed bool, err error) {
	issuer := pki.Issuer{CA: &c.ca, Now: c.spec.Now}
	return s.keep(policy.Decide(ctx, s.Stored, []policy.Entry{issuer.Leaf(leaf), issuer.Bundle(pki.CACert)}))
}

func (c *cluster) advance(t rapid.TB) {
	t.Helper()
	_, err := c.ca.keep(policy.Advance(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()}, pki.CACert))
	must(t, err)
}

func (c *cluster) finish(t rapid.TB) {
	t.Helper()
	for range 10 {
		if must(t, c.reconcile()); c.ca.stage == "" {
			return
		}
		c.advance(t)
	}
	t.Fatal("it keeps rotating")
}

func (c *cluster) supply(data policy.Data) {
	c.spec.Supplied = nil
	if data != nil {
		c.spec.Supplied = func(context.Context, policy.Data, policy.Data) (policy.Data, error) { return data, nil }
	}
}

// connect has each peer check the other, with what it has loaded and nothing else.
func connect(now time.Time, server, client policy.Data) error {
	check := func(own, peer policy.Data, opts x509.VerifyOptions) error {
		pair, err := tls.X509KeyPair(peer[pki.TLSCert], peer[pki.TLSKey])
		if err != nil {
			return err
		}
		opts.CurrentTime, opts.Roots, opts.Intermediates = now, x509.NewCertPool(), x509.NewCertPool()
		opts.Roots.AppendCertsFromPEM(own[pki.CACert])
		opts.Intermediates.AppendCertsFromPEM(peer[pki.TLSCert])
		_, err = pair.Leaf.Verify(opts)
		return err
	}
	return errors.Join(
		check(client, server, x509.VerifyOptions{DNSName: "db.example.com"}),
		check(server, client, x509.VerifyOptions{KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}))
}

func (c *cluster) connect() error { return connect(c.spec.Now, c.server.Data, c.client.Data) }

// A usersCA is made without the package's code.
type usersCA struct {
	cert *x509.Certificate
	key  crypto.Signer
}

// newUsersCA is self-signed if parent is nil, and has a new key if key is nil.
func newUsersCA(t rapid.TB, parent *usersCA, key crypto.Signer, change func(*x509.Certificate)) *usersCA {
	t.Helper()
	if key == nil {
		var err error
		key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "Company"}, NotBefore: epoch.Add(-day), NotAfter: epoch.AddDate(100, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}
	if parent == nil {
		parent = &usersCA{template, key}
	} else {
		template.Subject.CommonName = "Under " + parent.cert.Subject.CommonName
	}
	if change != nil {
		change(template)
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.cert, key.Public(), parent.key)
	must(t, err)
	cert, err := x509.ParseCertificate(der)
	must(t, err)
	return &usersCA{cert, key}
}

func (u *usersCA) certPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: u.cert.Raw})
}

func (u *usersCA) keyPEM(t rapid.TB) []byte {
	der, err := x509.MarshalPKCS8PrivateKey(u.key)
	must(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

func (u *usersCA) data(t rapid.TB) policy.Data {
	return policy.Data{pki.CACert: u.certPEM(), pki.CAKey: u.keyPEM(t)}
}

// newUsersLeaf returns a leaf for db.example.com that is made without the package's code.
func newUsersLeaf(t rapid.TB, ca *usersCA, change func(*x509.Certificate)) policy.Data {
	t.Helper()
	leaf := newUsersCA(t, ca, nil, func(c *x509.Certificate) {
		c.IsCA = false
		c.KeyUsage = x509.KeyUsageDigitalSignature
		c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
		c.DNSNames = serverLeaf.Hosts
		if change != nil {
			change(c)
		}
	})
	return policy.Data{pki.TLSCert: leaf.certPEM(), pki.TLSKey: leaf.keyPEM(t)}
}

// adopt returns a cluster whose CA was in its Secret before the first reconcile.
func adopt(t rapid.TB, ca policy.Data) *cluster {
	t.Helper()
	c := &cluster{spec: pki.CA{CommonName: "db-ca", Lifetime: 365 * day, Now: epoch, Token: policy.Text("")}}
	c.ca.Data = ca
	must(t, c.reconcile())
	return c
}
