package pki_test

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func certOf(t rapid.TB, data policy.Data, name string) *x509.Certificate {
	t.Helper()
	pair, err := tls.X509KeyPair(data[name+".crt"], data[name+".key"])
	must(t, err)
	return pair.Leaf
}

// describe returns all that a peer sees in a leaf, except its key and its dates.
func describe(t rapid.TB, data policy.Data) string {
	cert := certOf(t, data, "tls")
	block, _ := pem.Decode(data[pki.TLSKey])
	return fmt.Sprint(cert.Subject, cert.URIs, cert.DNSNames, cert.PublicKeyAlgorithm, len(cert.RawSubjectPublicKeyInfo), block.Type)
}

var genLeaf = rapid.Custom(func(t *rapid.T) pki.Leaf {
	some := func(label string, of ...string) []string {
		return rapid.SliceOfN(rapid.SampledFrom(of), 0, 2).Draw(t, label)
	}
	return pki.Leaf{
		CommonName:          rapid.SampledFrom([]string{"app", "db-ca"}).Draw(t, "common name"),
		Organizations:       some("organizations", "", "system:masters", "Müller, \"Söhne\"+O=x"),
		OrganizationalUnits: some("units", "", "db"),
		URIs:                some("URIs", "", "spiffe://example.com/db", " SPIFFE://example.com/db\n", "urn:db:1"),
		Algorithm:           rapid.SampledFrom([]pki.Algorithm{pki.P256, pki.P256, pki.P384}).Draw(t, "algorithm"),
		Encoding:            rapid.SampledFrom([]pki.Encoding{pki.PKCS8, pki.PKCS8, pki.PKCS1}).Draw(t, "encoding"),
	}
})

func TestEditedLeafEqualsAFreshOneAndIsReissuedOnlyIfItDiffers(t *testing.T) {
	c := newCluster(t)
	rapid.Check(t, func(t *rapid.T) {
		first, other := genLeaf.Draw(t, "first"), genLeaf.Draw(t, "other")
		second := first
		rapid.SampledFrom([]func(){
			func() { second.Organizations = other.Organizations },
			func() { second.OrganizationalUnits = other.OrganizationalUnits },
			func() { second.URIs = other.URIs },
			func() { second.Algorithm = other.Algorithm },
			func() { second.Encoding = other.Encoding },
		}).Draw(t, "edit")()

		var edited, fresh secret
		_, err := c.issue(&edited, first)
		must(t, err)
		before := describe(t, edited.Data)
		reissued, err := c.issue(&edited, second)
		must(t, err)
		_, err = c.issue(&fresh, second)
		must(t, err)
		if got, want := describe(t, edited.Data), describe(t, fresh.Data); got != want || reissued != (before != want) {
			t.Fatalf("from %s, reissued = %t: got %s, want %s", before, reissued, got, want)
		}
	})
}

func TestLeafHasItsNames(t *testing.T) {
	var s secret
	_, err := newCluster(t).issue(&s, pki.Leaf{
		CommonName: "db-ca", Organizations: []string{"b", "", "a,O=c"}, OrganizationalUnits: []string{"db"}, URIs: []string{"spiffe://example.com/db"},
	})
	must(t, err)
	cert := certOf(t, s.Data, "tls")
	got := fmt.Sprintf("%q %q %v", slices.Sorted(slices.Values(cert.Subject.Organization)), cert.Subject.OrganizationalUnit, cert.URIs)
	if want := `["a,O=c" "b"] ["db"] [spiffe://example.com/db]`; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestWhatIsLeftEmptyReissuesNoAdoptedLeaf(t *testing.T) {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	root := newUsersCA(t, nil, key, nil)
	leaf := newUsersCA(t, root, key, func(c *x509.Certificate) {
		c.IsCA, c.DNSNames = false, serverLeaf.Hosts
		c.Subject = pkix.Name{CommonName: "db", Organization: []string{"shop"}, OrganizationalUnit: []string{"db"}}
		c.URIs = []*url.URL{{Scheme: "spiffe", Host: "example.com"}}
	})
	adopted := policy.Data{pki.CACert: root.certPEM(), pki.TLSCert: leaf.certPEM()}
	adopted[pki.TLSKey] = pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})
	for name, tc := range map[string]struct {
		leaf     pki.Leaf
		reissued bool
	}{
		"nothing":              {pki.Leaf{}, false},
		"an unset field":       {pki.Leaf{Organizations: []string{""}}, false},
		"all as it is":         {pki.Leaf{Organizations: []string{"shop"}, OrganizationalUnits: []string{"db"}, URIs: []string{"spiffe://example.com"}, Algorithm: pki.RSA2048, Encoding: pki.PKCS1}, false},
		"another organization": {pki.Leaf{Organizations: []string{"Shop"}}, true},
		"another unit":         {pki.Leaf{OrganizationalUnits: []string{"web"}}, true},
		"another URI":          {pki.Leaf{URIs: []string{"spiffe://example.org"}}, true},
		"another algorithm":    {pki.Leaf{Algorithm: pki.P256}, true},
		"another encoding":     {pki.Leaf{Encoding: pki.PKCS8}, true},
	} {
		tc.leaf.Hosts = serverLeaf.Hosts
		got, err := adopt(t, root.data(t)).issue(&secret{Stored: policy.Stored{Data: adopted}}, tc.leaf)
		if must(t, err); got != tc.reissued {
			t.Errorf("%s: reissued = %t", name, got)
		}
	}
}

func TestBadNamesAndKeysAreRefusedAndTheLeafStays(t *testing.T) {
	c := newCluster(t)
	for cause, leaf := range map[string]pki.Leaf{
		"URIs[0] is not a URI with a scheme": {URIs: []string{"example.com/db"}},
		"URIs[1] is not a URI":               {URIs: []string{"urn:db", "spiffe://example.com/a b"}},
		"URIs[0] is not a URI with a sch":    {URIs: []string{"spiffe://bücher.example"}},
		"URIs[0] has a password":             {URIs: []string{"postgres://app:hunter2@db"}},
		"the host of URIs[0]":                {URIs: []string{"spiffe://example..com"}},
		"has a control character":            {Organizations: []string{"dev\x00admins"}},
		`unknown Algorithm "RSA"`:            {Algorithm: "RSA"},
		`unknown Encoding "DER"`:             {Encoding: "DER"},
		"no Encoding but PKCS8":              {Algorithm: pki.Ed25519, Encoding: pki.PKCS1},
	} {
		leaf.Hosts = serverLeaf.Hosts
		changed, err := c.issue(&c.server, leaf)
		if refused(t, err, cause); changed || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("changed = %t, with the error %v", changed, err)
		}
	}
}

func TestLeavesOfOneSecretAreIndependent(t *testing.T) {
	c := newCluster(t)
	var s secret
	scale := func(pods ...string) policy.Data {
		var entries []policy.Entry
		for _, pod := range pods {
			entries = append(entries, pki.Issuer{CA: &c.ca, Now: epoch}.Leaf(pki.Leaf{Name: pod, Hosts: []string{pod + ".db"}}))
		}
		_, err := s.keep(policy.Decide(ctx, s.Stored, entries))
		must(t, err)
		return maps.Clone(s.Data)
	}
	two, three, one := scale("db-0", "db-1"), scale("db-0", "db-1", "db-2"), scale("db-0")
	must(t, certOf(t, three, "db-2").VerifyHostname("db-2.db"))
	if !certOf(t, two, "db-1").Equal(certOf(t, three, "db-1")) || !certOf(t, two, "db-0").Equal(certOf(t, one, "db-0")) || len(one) != 2 {
		t.Fatalf("scaling has changed a leaf, or left %v", one)
	}
}

func TestAdoptedLeafStaysWithoutItsIntermediateButNotWithAnother(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	issuing := newUsersCA(t, root, nil, nil)
	c := adopt(t, policy.Data{pki.CACert: slices.Concat(issuing.certPEM(), root.certPEM()), pki.CAKey: issuing.keyPEM(t)})
	for sent, reissued := range map[string]bool{"": false, string(newUsersCA(t, root, issuing.key, nil).certPEM()): true} {
		s := secret{Stored: policy.Stored{Data: newUsersLeaf(t, issuing, nil)}}
		s.Data[pki.TLSCert], s.Data[pki.CACert] = append(s.Data[pki.TLSCert], sent...), c.server.Data[pki.CACert]
		got, err := c.issue(&s, serverLeaf)
		if must(t, err); got != reissued {
			t.Errorf("reissued = %t", got)
		}
		must(t, connect(epoch, s.Data, c.client.Data))
	}
}
