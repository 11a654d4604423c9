package pki_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func (c *cluster) trust(sources ...policy.Source) (changed bool, err error) {
	issuer := pki.Issuer{CA: &c.ca, Trust: sources, Now: c.spec.Now}
	return c.server.keep(policy.Decide(ctx, c.server.Stored, []policy.Entry{issuer.Leaf(serverLeaf), issuer.Bundle(pki.CACert)}))
}

func TestBundleFollowsFurtherCAs(t *testing.T) {
	c := newCluster(t)
	own, leaf := c.server.Data[pki.CACert], c.server.Data[pki.TLSCert]
	a, b := newUsersCA(t, nil, nil, nil), newUsersCA(t, nil, nil, nil)
	text := func(parts ...[]byte) policy.Source { return policy.Literal(slices.Concat(parts...)) }
	both := slices.Concat(own, a.certPEM(), b.certPEM())
	for _, step := range []struct {
		name    string
		sources []policy.Source
		want    []byte
	}{
		{"unset fields", []policy.Source{nil, policy.Text(" \n")}, own},
		{"a CA pasted with its key", []policy.Source{text(a.keyPEM(t), a.certPEM())}, slices.Concat(own, a.certPEM())},
		{"a second one", []policy.Source{text(a.certPEM()), text(b.certPEM())}, both},
		{"another order, with duplicates", []policy.Source{text(b.certPEM(), own, a.certPEM(), b.certPEM())}, both},
		{"saved on Windows", []policy.Source{text(bytes.ReplaceAll(both, []byte("\n"), []byte("\r\n")))}, both},
		{"none again", nil, own},
	} {
		_, err := c.trust(step.sources...)
		if must(t, err); !bytes.Equal(c.server.Data[pki.CACert], step.want) || !bytes.Equal(c.server.Data[pki.TLSCert], leaf) {
			t.Fatalf("%s: the bundle is wrong, or the leaf was reissued", step.name)
		}
	}
}

func TestBadFurtherCALeavesAWorkingSecret(t *testing.T) {
	for cause, source := range map[string]policy.Source{
		"Trust[0] is not PEM":       policy.Text("LS0tLS1CRUdJTg=="),
		"reading Trust[0]: missing": func(context.Context, policy.Data) ([]byte, error) { return nil, errors.New("missing") },
		"has a TRUSTED CERTIFICATE": policy.Text("-----BEGIN TRUSTED CERTIFICATE-----\n"),
		"could not tell the CA":     policy.Literal(newUsersCA(t, nil, nil, withoutKeyID(t, "db-ca")).certPEM()),
	} {
		t.Run(cause, func(t *testing.T) {
			c := newCluster(t)
			c.spec.Now = epoch.Add(80 * day)
			renewed, err := c.trust(source)
			if refused(t, err, cause); !renewed {
				t.Fatal("the leaf was not renewed")
			}
			var held staging.HeldError
			if !errors.As(err, &held) || held.Outdated {
				t.Fatal("the renewed leaf cannot be stamped")
			}

			c.spec.Token = policy.Text("replace")
			_, err = c.ca.keep(policy.Decide(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()}))
			must(t, err)
			if _, err = c.trust(source); !errors.As(err, &held) || !held.Outdated {
				t.Fatal("a replacement can go on without the bundle")
			}

			c.ca = newCluster(t).ca // as after the CA's Secret was deleted
			changed, err := c.trust(source)
			if refused(t, err, cause); changed {
				t.Fatal("the leaf has left its bundle behind")
			}
		})
	}
}

func TestAdoptedBundleStaysIfEveryReaderGetsTheRightCertificates(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	c, cert := adopt(t, root.data(t)), root.certPEM()
	for name, tc := range map[string]struct {
		bundle []byte
		kept   bool
	}{
		"with openssl's preamble":    {slices.Concat([]byte("subject=CN = Company\n"), cert), true},
		"with CRLF":                  {bytes.ReplaceAll(cert, []byte("\n"), []byte("\r\n")), true},
		"without a final line break": {bytes.TrimSpace(cert), true},
		"with the CA's key":          {slices.Concat(root.keyPEM(t), cert), false},
		"with a key that is cut":     {slices.Concat(root.keyPEM(t)[:100], []byte("\n"), cert), false},
		"with another CA":            {slices.Concat(cert, newUsersCA(t, nil, nil, nil).certPEM()), false},
		"with text at its end":       {slices.Concat(cert, []byte("text")), false},
		"indented":                   {bytes.ReplaceAll(cert, []byte("-----B"), []byte("  -----B")), false},
	} {
		d, err := policy.Decide(ctx, policy.Stored{Data: policy.Data{"ca": tc.bundle}}, []policy.Entry{pki.Issuer{CA: &c.ca, Now: epoch}.Bundle("ca")})
		if must(t, err); d.Changed() == tc.kept {
			t.Errorf("%s: got %v", name, d)
		}
	}
}
