package pki_test

import (
	"bytes"
	"crypto/x509"
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func TestOpenSSLAcceptsEveryAlgorithmStrictly(t *testing.T) {
	opensslVerifies := func(t *testing.T, s *secret, purpose string) {
		must(t, opensslVerify(t, epoch, s.Data[pki.CACert], s.Data[pki.TLSCert], "-x509_strict", "-check_ss_sig", "-purpose", purpose))
	}
	for algorithm, printed := range map[pki.Algorithm]string{
		"": "P-256", pki.P384: "P-384", pki.Ed25519: "ED25519", pki.RSA2048: "(2048 bit", pki.RSA3072: "(3072 bit", pki.RSA4096: "(4096 bit",
	} {
		t.Run(string(algorithm), func(t *testing.T) {
			if testing.Short() {
				t.Skip("large keys take seconds to generate")
			}
			t.Parallel()
			c := &cluster{spec: pki.CA{CommonName: "db", Organizations: []string{"Shop"}, Algorithm: algorithm, Now: epoch}}
			must(t, c.reconcile())
			leaf := pki.Leaf{CommonName: "db", Organizations: []string{"Shop"}, Hosts: serverLeaf.Hosts, Algorithm: algorithm}
			if algorithm != pki.Ed25519 {
				leaf.Encoding = pki.PKCS1
			}
			for _, want := range []bool{true, false} {
				changed, err := c.issue(&c.server, leaf)
				if must(t, err); changed != want {
					t.Fatalf("reissued = %t", changed)
				}
			}
			if cert := certOf(t, c.server.Data, "tls"); (cert.KeyUsage&x509.KeyUsageKeyEncipherment != 0) != (cert.PublicKeyAlgorithm == x509.RSA) {
				t.Errorf("the key usage is %b", cert.KeyUsage)
			}
			_, err := c.issue(&c.client, pki.Leaf{URIs: []string{"spiffe://example.com/app"}})
			must(t, err)
			opensslVerifies(t, &c.server, "sslserver")
			opensslVerifies(t, &c.client, "sslclient")
			for _, key := range [][]byte{c.ca.Data[pki.CAKey], c.server.Data[pki.TLSKey]} {
				cmd := exec.CommandContext(t.Context(), "openssl", "pkey", "-noout", "-text_pub")
				cmd.Stdin = bytes.NewReader(key)
				if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), printed) {
					t.Errorf("openssl pkey: %v\n%s", err, out)
				}
			}
		})
	}
}

func TestCAWithAnotherAlgorithmIsReplacedInStages(t *testing.T) {
	c := newCluster(t)
	decide := func() policy.Decision {
		d, err := policy.Decide(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()})
		_, err = c.ca.keep(d, err)
		must(t, err)
		return d
	}
	if c.spec.Algorithm = pki.P256; decide().Changed() {
		t.Fatal("the stored algorithm, spelt out, changed the CA")
	}

	c.spec.Algorithm = pki.P384
	if d := decide(); c.ca.stage != policy.Proposed || d.Verdicts[len(d.Verdicts)-1].Reason != policy.ReasonSpecChanged {
		t.Fatalf("got %v", d)
	}
	c.finish(t)
	must(t, c.connect())
	replaced := certOf(t, c.ca.Data, "ca")
	if replaced.SignatureAlgorithm != x509.ECDSAWithSHA384 {
		t.Fatalf("the CA signs with %s", replaced.SignatureAlgorithm)
	}

	c.spec.Now = epoch.Add(300 * day)
	renewal := decide()
	if again := decide(); !renewal.Changed() || again.Changed() || !maps.Equal(renewal.State, again.State) {
		t.Fatalf("the renewal gave %v, and then %v or another state", renewal, again)
	}
	if c.spec.Algorithm = ""; decide().Changed() || !bytes.Equal(certOf(t, c.ca.Data, "ca").SubjectKeyId, replaced.SubjectKeyId) {
		t.Fatal("the CA has a new key")
	}
}

func TestAlgorithmReplacesNoDamagedOrSuppliedCA(t *testing.T) {
	c := newCluster(t)
	c.spec.Algorithm = pki.P384
	c.ca.Data[pki.CAKey] = []byte("damaged")
	if refused(t, c.reconcile(), "has to be restored"); c.ca.stage != "" {
		t.Fatal("it is being replaced")
	}

	c = &cluster{spec: pki.CA{Algorithm: pki.P384, Now: epoch}}
	c.supply(newUsersCA(t, nil, nil, nil).data(t))
	must(t, c.reconcile())
	if must(t, c.reconcile()); c.ca.stage != "" {
		t.Fatal("it is being replaced")
	}
}

func TestCAUnderAnotherNameIsAdoptedAndReplaced(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	ca := secret{Stored: policy.Stored{Data: policy.Data{pki.TLSCert: root.certPEM(), pki.TLSKey: root.keyPEM(t)}}}
	var server secret
	reconcile := func(token, caName string) (changed bool, err error) {
		changed, err = ca.keep(policy.Decide(ctx, ca.Stored, []policy.Entry{pki.CA{Name: "tls", CommonName: "db-ca", Token: policy.Text(token), Now: epoch}.Entry()}))
		must(t, err)
		issuer := pki.Issuer{CA: &ca, CAName: caName, Now: epoch}
		_, err = server.keep(policy.Decide(ctx, server.Stored, []policy.Entry{issuer.Leaf(serverLeaf), issuer.Bundle(pki.CACert)}))
		return changed, err
	}
	changed, err := reconcile("1", "")
	if refused(t, err, "set the Issuer's CAName"); changed {
		t.Fatal("the CA has changed")
	}
	_, err = reconcile("2", "tls")
	must(t, err)
	must(t, certOf(t, server.Data, "tls").CheckSignatureFrom(root.cert))
	if n := bytes.Count(server.Data[pki.CACert], []byte("BEGIN")); n != 2 || len(ca.Data["tls.key.next"]) == 0 {
		t.Fatalf("the bundle has %d certificates, and the CA the keys %v", n, ca.Data)
	}
}

func TestRenewalDoesNotSwallowAnAlgorithmThatWaits(t *testing.T) {
	c := newCluster(t)
	c.spec.Algorithm = pki.P256
	must(t, c.reconcile())
	c.spec.Token = policy.Text("replace")
	must(t, c.reconcile())
	c.advance(t)

	c.spec.Algorithm = pki.P384
	c.spec.Now = epoch.Add(300 * day)
	c.finish(t)
	if got := certOf(t, c.ca.Data, "ca").SignatureAlgorithm; got != x509.ECDSAWithSHA384 {
		t.Fatalf("the CA signs with %s", got)
	}
}
