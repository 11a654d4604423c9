package pki_test

import (
	"bytes"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// opensslVerify checks a leaf and the chain that follows it, at the security level that
// OpenSSL's TLS clients default to.
func opensslVerify(t *testing.T, now time.Time, bundle, leaf []byte, flags ...string) error {
	t.Helper()
	if _, err := exec.LookPath("openssl"); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	args := []string{"verify", "-no-CApath", "-auth_level", "2", "-attime", fmt.Sprint(now.Unix()), "-CAfile", "bundle", "-untrusted", "leaf"}
	cmd := exec.CommandContext(t.Context(), "openssl", slices.Concat(args, flags, []string{"leaf"})...)
	cmd.Dir = t.TempDir()
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "bundle"), bundle, 0o600))
	must(t, os.WriteFile(filepath.Join(cmd.Dir, "leaf"), leaf, 0o600))
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("openssl verify: %w: %s", err, out)
	}
	return nil
}

func (c *cluster) verifyWithOpenSSL(t *testing.T) {
	t.Helper()
	must(t, opensslVerify(t, c.spec.Now, c.client.Data[pki.CACert], c.server.Data[pki.TLSCert], "-purpose", "sslserver", "-verify_hostname", "db.example.com"))
	must(t, opensslVerify(t, c.spec.Now, c.server.Data[pki.CACert], c.client.Data[pki.TLSCert], "-purpose", "sslclient"))
}

func der(t *testing.T, value any) []byte {
	t.Helper()
	out, err := asn1.Marshal(value)
	must(t, err)
	return out
}

// tagged wraps DER values in a context-specific tag.
func tagged(t *testing.T, tag int, content ...[]byte) []byte {
	return der(t, asn1.RawValue{Class: asn1.ClassContextSpecific, Tag: tag, IsCompound: true, Bytes: slices.Concat(content...)})
}

func sequence(t *testing.T, content ...[]byte) []byte {
	return der(t, asn1.RawValue{Tag: asn1.TagSequence, IsCompound: true, Bytes: slices.Concat(content...)})
}

const permitted, excluded = 0, 1

func constrainSubjects(t *testing.T, list int, name pkix.Name) func(*x509.Certificate) {
	value := sequence(t, tagged(t, list, sequence(t, tagged(t, 4, der(t, name.ToRDNSequence())))))
	return func(c *x509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 30}, Value: value}}
	}
}

// nameSerialOf does what authorityKeyIdentifier=issuer:always does.
func nameSerialOf(t *testing.T, issuer *usersCA) func(*x509.Certificate) {
	serial, err := asn1.MarshalWithParams(issuer.cert.SerialNumber, "tag:2")
	must(t, err)
	value := sequence(t, tagged(t, 1, tagged(t, 4, issuer.cert.RawIssuer)), serial)
	return func(c *x509.Certificate) {
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 35}, Value: value}}
	}
}

// withoutKeyID makes a CA that has no subject key identifier, and the given name as a
// UTF8String. crypto/x509 would choose a PrintableString.
func withoutKeyID(t *testing.T, name string) func(*x509.Certificate) {
	return func(c *x509.Certificate) {
		c.RawSubject = der(t, pkix.RDNSequence{{{Type: asn1.ObjectIdentifier{2, 5, 4, 3}, Value: asn1.RawValue{Tag: asn1.TagUTF8String, Bytes: []byte(name)}}}})
		c.IsCA = false
		c.ExtraExtensions = []pkix.Extension{{Id: asn1.ObjectIdentifier{2, 5, 29, 19}, Critical: true, Value: sequence(t, der(t, true))}}
	}
}

func expiresIn(d time.Duration) func(*x509.Certificate) {
	return func(c *x509.Certificate) { c.NotAfter = epoch.Add(d) }
}

func TestAdoptedIntermediateNeverBecomesARoot(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	issuing := newUsersCA(t, root, nil, expiresIn(300*day))
	for name, chain := range map[string][]byte{
		"before its root": slices.Concat(issuing.certPEM(), root.certPEM()),
		"after its root":  slices.Concat(root.certPEM(), issuing.certPEM()),
		"alone":           issuing.certPEM(),
	} {
		t.Run(name, func(t *testing.T) {
			c := adopt(t, policy.Data{pki.CACert: chain, pki.CAKey: issuing.keyPEM(t)})
			c.spec.Now = epoch.Add(290 * day)
			must(t, c.reconcile())
			must(t, opensslVerify(t, c.spec.Now, root.certPEM(), c.server.Data[pki.TLSCert]))

			c.spec.Now = epoch.Add(301 * day)
			refused(t, c.reconcile(), "its certificate expired at")
			if !bytes.Equal(chain, c.ca.Data[pki.CACert]) {
				t.Fatal("its certificate changed")
			}
			c.spec.Token = policy.Text("1")
			must(t, c.reconcile())
			c.verifyWithOpenSSL(t)
		})
	}
}

func TestAdoptedIntermediateWithItsRootsNameIsNotRenewed(t *testing.T) {
	issuing := newUsersCA(t, newUsersCA(t, nil, nil, nil), nil, func(c *x509.Certificate) {
		c.Subject.CommonName = "Company"
		c.NotAfter = epoch.Add(300 * day)
	})
	c := adopt(t, issuing.data(t))
	c.spec.Now = epoch.Add(290 * day)
	if must(t, c.reconcile()); !bytes.Equal(issuing.certPEM(), c.ca.Data[pki.CACert]) {
		t.Fatal("its certificate changed")
	}
}

func TestRenewalOfAnAdoptedRootChangesOnlyItsDates(t *testing.T) {
	root := newUsersCA(t, nil, nil, func(c *x509.Certificate) {
		c.NotAfter = epoch.Add(300 * day)
		c.PermittedDNSDomains = []string{"example.com"}
	})
	partner := newUsersCA(t, nil, nil, func(c *x509.Certificate) { c.Subject.CommonName = "Partner" })
	below := newUsersCA(t, root, nil, nil)
	c := adopt(t, policy.Data{pki.CACert: slices.Concat(root.certPEM(), partner.certPEM()), pki.CAKey: root.keyPEM(t)})
	c.spec.Now = epoch.Add(290 * day)
	must(t, c.reconcile())
	c.spec.Now = epoch.Add(310 * day)
	c.verifyWithOpenSSL(t)

	for name, tc := range map[string]struct {
		leaf    []byte
		refusal string
	}{
		"a leaf that names the CA's serial number": {leaf: newUsersLeaf(t, root, nameSerialOf(t, root))[pki.TLSCert]},
		"a leaf of an intermediate":                {leaf: slices.Concat(newUsersLeaf(t, below, nil)[pki.TLSCert], below.certPEM())},
		"a leaf of another CA in the file":         {leaf: newUsersLeaf(t, partner, nil)[pki.TLSCert]},
		"a leaf outside the constraints": {
			newUsersLeaf(t, root, func(c *x509.Certificate) { c.DNSNames = []string{"bank.example.org"} })[pki.TLSCert], "permitted subtree violation",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if err := opensslVerify(t, c.spec.Now, c.client.Data[pki.CACert], tc.leaf); tc.refusal == "" {
				must(t, err)
			} else {
				refused(t, err, tc.refusal)
			}
		})
	}
}

func TestLeafThatNamesASerialNumberFollowsTheUsersRenewal(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	leaf := newUsersLeaf(t, root, nameSerialOf(t, root))
	c := adopt(t, root.data(t))
	c.supply(root.data(t))
	c.server = secret{Stored: policy.Stored{Data: leaf}}
	if must(t, c.reconcile()); !bytes.Equal(leaf[pki.TLSCert], c.server.Data[pki.TLSCert]) {
		t.Fatal("adoption reissued it")
	}
	c.supply(newUsersCA(t, nil, root.key, nil).data(t))
	must(t, c.reconcile())
	c.verifyWithOpenSSL(t)
}

// Each case also shows OpenSSL's own answer, for a leaf that the package did not issue.
func TestSuppliedCAIsRefusedIfOpenSSLRefusesItsLeaf(t *testing.T) {
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	must(t, err)
	root := func(change func(*x509.Certificate)) []*usersCA { return []*usersCA{newUsersCA(t, nil, nil, change)} }
	under := func(chain []*usersCA, change func(*x509.Certificate)) []*usersCA {
		return slices.Insert(chain, 0, newUsersCA(t, chain[0], nil, change))
	}
	onlyExample := root(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.com"} })
	noExample := root(func(c *x509.Certificate) { c.ExcludedDNSDomains = []string{".example.com"} })
	onlyCompany := root(constrainSubjects(t, permitted, pkix.Name{Organization: []string{"Company"}}))
	noApp := root(constrainSubjects(t, excluded, pkix.Name{CommonName: "APP"}))
	onlyApp := root(constrainSubjects(t, permitted, pkix.Name{CommonName: "APP"}))
	old := root(nil)[0]
	named := func(name string, hosts ...string) pki.Leaf { return pki.Leaf{CommonName: name, Hosts: hosts} }

	for name, tc := range map[string]struct {
		chain []*usersCA
		leaf  pki.Leaf
		cause string // empty if it is accepted
	}{
		"a weak root":              {under([]*usersCA{newUsersCA(t, nil, weak, nil)}, nil), clientLeaf, "1024 bits"},
		"a SHA-1 intermediate":     {under(root(nil), func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }), clientLeaf, "SHA1"},
		"a SHA-1 root":             {root(func(c *x509.Certificate) { c.SignatureAlgorithm = x509.ECDSAWithSHA1 }), clientLeaf, ""},
		"only the usage any":       {root(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageAny} }), clientLeaf, "extended key usage"},
		"a subject not permitted":  {onlyCompany, clientLeaf, `subject "CN=app"`},
		"a subject permitted":      {onlyApp, clientLeaf, ""},
		"no subject":               {onlyCompany, serverLeaf, ""},
		"a subject excluded":       {noApp, clientLeaf, `subject "CN=app"`},
		"a subject not excluded":   {noApp, named("other"), ""},
		"an intermediate's name":   {under(onlyApp, nil), clientLeaf, "name constraints"},
		"a domain not permitted":   {onlyExample, named("app.notexample.com"), "name constraints"},
		"a domain and an address":  {onlyExample, named("db.shop", "192.0.2.1"), "name constraints"},
		"a domain under the root":  {under(onlyExample, nil), named("app.shop"), "name constraints"},
		"a domain permitted":       {onlyExample, named("app.Example.com"), ""},
		"a domain excluded":        {noExample, named("app.example.com"), "name constraints"},
		"an excluded one's parent": {noExample, named("example.com"), ""},
		"a domain beside a host":   {onlyExample, named("db.shop", "db.example.com"), ""},
		"a name that is no domain": {onlyExample, named("jo.doe@shop"), ""},
		"a root with another serial number than its intermediate names": {
			[]*usersCA{newUsersCA(t, old, nil, nameSerialOf(t, old)), newUsersCA(t, nil, old.key, nil)}, clientLeaf, "self-signed root",
		},
		"a root that names another serial number than its own": {
			[]*usersCA{newUsersCA(t, nil, old.key, nameSerialOf(t, old))}, clientLeaf, "self-signed root",
		},
	} {
		t.Run(name, func(t *testing.T) {
			data := policy.Data{pki.CAKey: tc.chain[0].keyPEM(t)}
			for _, ca := range tc.chain {
				data[pki.CACert] = append(data[pki.CACert], ca.certPEM()...)
			}
			c := &cluster{spec: pki.CA{Now: epoch, Leaves: []pki.Leaf{tc.leaf}}}
			c.supply(data)
			_, err := c.ca.keep(policy.Decide(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()}))
			if tc.cause != "" {
				leaf := newUsersLeaf(t, tc.chain[0], func(c *x509.Certificate) {
					c.Subject.CommonName = tc.leaf.CommonName
					c.DNSNames = nil
				})
				refused(t, opensslVerify(t, epoch, data[pki.CACert], leaf[pki.TLSCert], "-purpose", "sslclient"), "depth lookup")
				refused(t, err, tc.cause)
				return
			}
			must(t, err)
			_, err = c.issue(&c.server, tc.leaf)
			must(t, err)
			must(t, opensslVerify(t, epoch, c.server.Data[pki.CACert], c.server.Data[pki.TLSCert]))
			_, err = pki.Fixed(data, epoch)
			must(t, err)
		})
	}
}

func TestCAsThatOpenSSLCannotTellApartNeverShareABundle(t *testing.T) {
	current := newUsersCA(t, nil, nil, nil)
	for _, name := range []string{"Company", " cOMPANY  "} {
		next := newUsersCA(t, nil, nil, withoutKeyID(t, name))
		both := slices.Concat(current.certPEM(), next.certPEM())
		refused(t, opensslVerify(t, epoch, both, newUsersLeaf(t, next, nil)[pki.TLSCert]), "depth lookup")

		c := adopt(t, current.data(t))
		c.supply(next.data(t))
		refused(t, c.reconcile(), "could not tell it from the current CA")
		_, err := pki.Fixed(policy.Data{pki.CACert: both, pki.CAKey: next.keyPEM(t)}, epoch)
		refused(t, err, "could not tell it from another")
	}
}

func TestGeneratedCAReplacesANamesakeWithoutAKeyIdentifier(t *testing.T) {
	c := adopt(t, newUsersCA(t, nil, nil, withoutKeyID(t, "db-ca")).data(t))
	c.spec.Token = policy.Text("1")
	for range 2 {
		must(t, c.reconcile())
		c.verifyWithOpenSSL(t)
		c.advance(t)
	}
}

func TestLeafNamedLikeItsCAIsNotTakenForARoot(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"db-ca", " DB-CA "} {
		_, err := c.issue(&c.client, pki.Leaf{CommonName: name})
		must(t, err)
		must(t, opensslVerify(t, epoch, c.client.Data[pki.CACert], c.client.Data[pki.TLSCert], "-x509_strict"))
	}
}

func TestWildcardIsRefusedIfOpenSSLNeverMatchesIt(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	for host, matches := range map[string]bool{"*.db.svc": true, "*.my--db.0.svc": true, "*.db": false, "*.my_db.svc": false, "*.db-.svc": false} {
		t.Run(host, func(t *testing.T) {
			c, flags := adopt(t, root.data(t)), []string{"-verify_hostname", strings.Replace(host, "*", "pod", 1)}
			_, err := c.issue(&c.server, pki.Leaf{Hosts: []string{host}})
			if matches {
				must(t, err)
				must(t, opensslVerify(t, epoch, root.certPEM(), c.server.Data[pki.TLSCert], flags...))
				return
			}
			leaf := newUsersLeaf(t, root, func(c *x509.Certificate) { c.DNSNames = []string{host} })
			refused(t, opensslVerify(t, epoch, root.certPEM(), leaf[pki.TLSCert], flags...), "hostname mismatch")
			refused(t, err, "OpenSSL matches a wildcard only")
		})
	}
}
