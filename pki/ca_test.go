package pki_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// Each peer loads its Secret when it likes, and a stage ends only when both have.
func TestPeersConnectThroughEveryReplacement(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	issuing := newUsersCA(t, root, nil, nil)
	choices := []policy.Data{
		nil, newUsersCA(t, nil, nil, nil).data(t),
		{pki.TLSCert: issuing.certPEM(), pki.TLSKey: issuing.keyPEM(t), pki.CACert: root.certPEM()},
	}
	rapid.Check(t, func(t *rapid.T) {
		c, requests := newCluster(t), 0
		server, client := c.server.Data, c.client.Data
		loaded := func() bool { return sameData(server, c.server.Data) && sameData(client, c.client.Data) }
		t.Repeat(map[string]func(*rapid.T){
			"request": func(*rapid.T) {
				requests++
				c.spec.Token = policy.Text(fmt.Sprint(requests))
			},
			"supply":           func(t *rapid.T) { c.supply(choices[rapid.IntRange(0, 2).Draw(t, "CA")]) },
			"the server loads": func(*rapid.T) { server = c.server.Data },
			"the client loads": func(*rapid.T) { client = c.client.Data },
			"a month passes": func(t *rapid.T) {
				must(t, c.reconcile())
				server, client = c.server.Data, c.client.Data
				c.spec.Now = c.spec.Now.Add(29 * day)
			},
			"reconcile": func(t *rapid.T) {
				if must(t, c.reconcile()); c.ca.stage != "" && loaded() {
					c.advance(t)
				}
			},
			"": func(t *rapid.T) { must(t, connect(c.spec.Now, server, client)) },
		})
		c.finish(t)
		must(t, c.connect())
		if !bytes.Equal(c.server.Data[pki.CACert], c.ca.Data[pki.CACert]) {
			t.Fatal("the bundle has more or less than the CA")
		}
	})
}

func sameData(a, b policy.Data) bool {
	return bytes.Equal(a[pki.CACert], b[pki.CACert]) && bytes.Equal(a[pki.TLSCert], b[pki.TLSCert])
}

func TestOnlyThePublishedCASignsAndTheOldOneGoes(t *testing.T) {
	c := newCluster(t)
	server, client := c.server.Data, c.client.Data
	c.spec.Token = policy.Text("1")
	c.client = secret{}
	must(t, c.reconcile())
	bundle := c.server.Data[pki.CACert]
	if c.ca.stage != policy.Proposed || bytes.Count(bundle, []byte("BEGIN")) != 2 || !bytes.Equal(server[pki.TLSCert], c.server.Data[pki.TLSCert]) {
		t.Fatalf("in the stage %q, the bundle should have two CAs and the leaf should stay", c.ca.stage)
	}
	must(t, connect(epoch, server, c.client.Data)) // a new leaf, and a peer that knows only the old CA

	c.advance(t)
	must(t, c.reconcile())
	if !bytes.Equal(bundle, c.server.Data[pki.CACert]) || connect(epoch, server, c.client.Data) == nil {
		t.Fatal("once it is published, the bundle should stay and the new CA should sign")
	}
	c.finish(t)
	must(t, c.connect())
	client[pki.CACert] = bundle
	refused(t, connect(epoch, c.server.Data, client), "unknown authority")
}

func TestRenewalKeepsTheKeyAndMaxAgeReplacesIt(t *testing.T) {
	c := newCluster(t)
	c.spec.MaxAge = 600 * day
	must(t, c.reconcile())
	key, renewals := c.ca.Data[pki.CAKey], 0
	for range 26 { // The jitter may take up to 60 days off.
		before, server := c.ca.Data[pki.CACert], c.server.Data
		c.spec.Now = c.spec.Now.Add(20 * day)
		must(t, c.reconcile())
		must(t, connect(c.spec.Now, server, c.client.Data))
		if c.ca.stage != "" || !bytes.Equal(key, c.ca.Data[pki.CAKey]) {
			t.Fatalf("at %s it is replaced", c.spec.Now)
		}
		if !bytes.Equal(before, c.ca.Data[pki.CACert]) {
			renewals++
		}
	}
	c.spec.Now = c.spec.Now.Add(80 * day)
	if must(t, c.reconcile()); renewals != 2 || c.ca.stage != policy.Proposed {
		t.Fatalf("%d renewals, and then the stage %q", renewals, c.ca.stage)
	}
}

func TestUsersRenewalIsNotStaged(t *testing.T) {
	c, company := newCluster(t), newUsersCA(t, nil, nil, nil)
	c.supply(company.data(t))
	c.finish(t)
	leaf := c.server.Data[pki.TLSCert]

	renewed := newUsersCA(t, nil, company.key, nil)
	c.supply(renewed.data(t))
	must(t, c.reconcile())
	if c.ca.stage != "" || !bytes.Equal(leaf, c.server.Data[pki.TLSCert]) || !bytes.Equal(renewed.certPEM(), c.server.Data[pki.CACert]) {
		t.Fatal("a renewal should reach the bundles at once, and reissue nothing")
	}

	c.supply(newUsersCA(t, nil, company.key, func(c *x509.Certificate) { c.Subject.CommonName = "Renamed" }).data(t))
	if must(t, c.reconcile()); c.ca.stage != policy.Proposed {
		t.Fatal("the same key under another name is another CA")
	}
}

func TestExpiredCAHoldsNothingUp(t *testing.T) {
	brief := newUsersCA(t, nil, nil, func(c *x509.Certificate) { c.NotAfter = epoch.Add(10 * day) })
	for name, next := range map[string]policy.Data{"another of the user's": newUsersCA(t, nil, nil, nil).data(t), "a generated one": nil} {
		for _, proposedFirst := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", proposed in time: ", proposedFirst), func(t *testing.T) {
				c := newCluster(t)
				c.supply(brief.data(t))
				c.finish(t)
				if proposedFirst {
					c.supply(next)
					must(t, c.reconcile())
				}
				c.spec.Now = epoch.Add(70 * day) // The leaves are due too.
				if !proposedFirst {
					refused(t, c.reconcile(), "its certificate expired at")
					c.supply(next)
					must(t, c.reconcile())
					must(t, c.connect())
				}
				c.finish(t)
				must(t, c.connect())
			})
		}
	}
}

func TestCAThatCannotSignIsNeverProposed(t *testing.T) {
	with := func(change func(*x509.Certificate)) policy.Data { return newUsersCA(t, nil, nil, change).data(t) }
	good := with(nil)
	for cause, data := range map[string]policy.Data{
		"name constraints":               with(func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.org"} }),
		"extended key usage":             with(func(c *x509.Certificate) { c.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth} }),
		"CA:TRUE":                        with(func(c *x509.Certificate) { c.IsCA = false }),
		"does not match any certificate": {pki.CACert: good[pki.CACert], pki.CAKey: with(nil)[pki.CAKey]},
		`has the keys ["ca.crt"]`:        {pki.CACert: good[pki.CACert]},
		"tls.key is empty":               {pki.TLSCert: good[pki.CACert], pki.TLSKey: nil},
	} {
		c := newCluster(t)
		c.spec.Leaves = []pki.Leaf{serverLeaf, clientLeaf}
		c.supply(data)
		refused(t, c.reconcile(), cause)
		_, err := pki.Fixed(data, epoch, c.spec.Leaves...)
		refused(t, err, cause)
	}
}

func TestSuppliedCAIsTheSameHoweverItIsJoined(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	middle := newUsersCA(t, root, nil, nil)
	issuing := newUsersCA(t, middle, nil, nil)
	files := [][]byte{root.certPEM(), root.certPEM(), middle.certPEM(), issuing.certPEM(), newUsersCA(t, nil, nil, nil).certPEM(), issuing.keyPEM(t)}
	rapid.Check(t, func(t *rapid.T) {
		c := newCluster(t)
		c.supply(policy.Data{pki.CACert: slices.Concat(files...), pki.CAKey: issuing.keyPEM(t)})
		c.finish(t)
		leaf := c.server.Data[pki.TLSCert]

		var text string
		for _, file := range rapid.Permutation(files).Draw(t, "order") {
			text += rapid.SampledFrom([]string{"", "\uFEFF", "  ", "Bag Attributes\n  friendlyName: ca\n"}).Draw(t, "before") +
				strings.ReplaceAll(strings.TrimSpace(string(file)), "\n", rapid.SampledFrom([]string{"\n", "\r\n", "\r", " \n\t"}).Draw(t, "newline")) +
				rapid.SampledFrom([]string{"\n", "\r\n\r\n"}).Draw(t, "after")
		}
		if rapid.Bool().Draw(t, "no final newlines") {
			text = strings.ReplaceAll(text, "-----\n-----BEGIN", "----------BEGIN")
		}
		c.supply(policy.Data{pki.CACert: []byte(text), pki.CAKey: []byte(text)})
		if must(t, c.reconcile()); c.ca.stage != "" || !bytes.Equal(leaf, c.server.Data[pki.TLSCert]) {
			t.Fatal("it was taken for another CA")
		}
		if n := bytes.Count(c.server.Data[pki.CACert], []byte("-----BEGIN ")); n != 4 {
			t.Fatalf("the bundle has %d blocks, want each of 4 certificates once", n)
		}
		c.client.Data[pki.CACert] = root.certPEM()
		must(t, c.connect())
	})
}

func TestCAThatOpenSSLWouldFailOnIsNeverProposed(t *testing.T) {
	c := newCluster(t)
	c.supply(newUsersCA(t, newUsersCA(t, nil, nil, nil), nil, nil).data(t))
	refused(t, c.reconcile(), "does not end in a self-signed root")

	sameID := func(c *x509.Certificate) { c.SubjectKeyId = []byte("same") }
	c.supply(newUsersCA(t, nil, nil, sameID).data(t))
	c.finish(t)
	c.supply(newUsersCA(t, nil, nil, sameID).data(t))
	refused(t, c.reconcile(), "could not tell it from the current CA")
}

func TestUsersRenewalDoesNotWaitForASlowPeer(t *testing.T) {
	for _, stage := range []policy.Stage{policy.Proposed, policy.Published} {
		c, brief := newCluster(t), newUsersCA(t, nil, nil, func(c *x509.Certificate) { c.NotAfter = epoch.Add(30 * day) })
		c.supply(brief.data(t))
		if must(t, c.reconcile()); stage == policy.Published {
			c.advance(t)
		}
		c.supply(newUsersCA(t, nil, brief.key, nil).data(t))
		c.spec.Now = epoch.Add(20 * day)
		must(t, c.reconcile())
		c.spec.Now = epoch.Add(31 * day)
		if must(t, c.connect()); c.ca.stage != stage {
			t.Fatalf("the stage is %q", c.ca.stage)
		}
		c.finish(t)
		must(t, c.connect())
	}
}

// Go takes each certificate of a bundle for a root.
func TestExpiredRootAloneDoesNotSkipTheStages(t *testing.T) {
	c, root := newCluster(t), newUsersCA(t, nil, nil, func(c *x509.Certificate) { c.NotAfter = epoch.Add(10 * day) })
	issuing := newUsersCA(t, root, nil, nil)
	c.supply(policy.Data{pki.CACert: append(issuing.certPEM(), root.certPEM()...), pki.CAKey: issuing.keyPEM(t)})
	c.finish(t)
	client := c.client.Data
	c.spec.Now = epoch.Add(11 * day)
	c.supply(nil)
	must(t, c.reconcile())
	must(t, connect(c.spec.Now, c.server.Data, client))
	c.finish(t)
}

func TestOneReconcileWithTheClockAYearAheadIsUndone(t *testing.T) {
	for name, start := range map[string]func() *cluster{
		"the leaves were reissued": func() *cluster { return adopt(t, newUsersCA(t, nil, nil, nil).data(t)) },
		"the CA was renewed":       func() *cluster { return newCluster(t) },
		"the CA was generated":     func() *cluster { return &cluster{spec: pki.CA{CommonName: "db-ca"}} },
	} {
		t.Run(name, func(t *testing.T) {
			c := start()
			c.spec.Now = epoch.Add(365 * day)
			must(t, c.reconcile())
			key := c.ca.Data[pki.CAKey]
			c.spec.Now = epoch.Add(time.Minute)
			must(t, c.reconcile())
			must(t, c.connect())
			if c.ca.stage != "" || !bytes.Equal(key, c.ca.Data[pki.CAKey]) {
				t.Fatal("the CA was replaced")
			}
		})
	}
}

func TestReplicasWithSkewedClocksSettle(t *testing.T) {
	for skew, want := range map[time.Duration]int{time.Minute: 0, 14 * time.Minute: 0, time.Hour: 1, 7 * day: 1} {
		c, rewrites := newCluster(t), 0
		for range 3 {
			for _, now := range []time.Time{epoch.Add(-skew), epoch} {
				before := c.server.Data
				c.spec.Now = now
				if err := c.reconcile(); err != nil { // The replica that is behind may have to wait.
					refused(t, err, "not valid until")
				}
				if !sameData(before, c.server.Data) {
					rewrites++
				}
			}
		}
		if rewrites != want {
			t.Errorf("with a skew of %s the Secret changed %d times, want %d", skew, rewrites, want)
		}
	}
}

func TestReorderingAChainChangesNoBundle(t *testing.T) {
	root := newUsersCA(t, nil, nil, nil)
	issuing := newUsersCA(t, root, nil, nil)
	orders := []policy.Data{
		{pki.CACert: slices.Concat(issuing.certPEM(), root.certPEM()), pki.CAKey: issuing.keyPEM(t)},
		{pki.CACert: slices.Concat(root.certPEM(), issuing.certPEM()), pki.CAKey: issuing.keyPEM(t)},
	}
	for i, first := range orders {
		for advances, stage := range []policy.Stage{policy.Proposed, policy.Published, ""} {
			c := newCluster(t)
			c.supply(first)
			must(t, c.reconcile())
			for range advances {
				c.advance(t)
				must(t, c.reconcile())
			}
			ca, server := c.ca.Data[pki.CACert], c.server.Data
			if !bytes.Contains(server[pki.CACert], first[pki.CACert]) {
				t.Errorf("in the stage %q the bundle is not in the user's order", stage)
			}
			c.supply(orders[1-i])
			if must(t, c.reconcile()); c.ca.stage != stage || !sameData(server, c.server.Data) || !bytes.Equal(ca, c.ca.Data[pki.CACert]) {
				t.Errorf("in the stage %q something changed", stage)
			}
		}

		var peer secret
		for _, data := range []policy.Data{first, orders[1-i]} {
			store, err := pki.Fixed(data, epoch)
			must(t, err)
			_, err = peer.keep(policy.Decide(ctx, peer.Stored, []policy.Entry{pki.Issuer{CA: store, Now: epoch}.Bundle(pki.CACert)}))
			if must(t, err); !bytes.Equal(first[pki.CACert], peer.Data[pki.CACert]) {
				t.Error("with Fixed the bundle is not in the user's first order")
			}
		}
	}
}

func TestAnotherKeyForTheSameCertificatesIsChecked(t *testing.T) {
	good := newUsersCA(t, nil, nil, nil)
	constrained := newUsersCA(t, nil, nil, func(c *x509.Certificate) { c.PermittedDNSDomains = []string{"example.org"} })
	both := slices.Concat(good.certPEM(), constrained.certPEM())
	c := newCluster(t)
	c.spec.Leaves = []pki.Leaf{serverLeaf}
	c.supply(policy.Data{pki.CACert: both, pki.CAKey: good.keyPEM(t)})
	c.finish(t)
	c.supply(policy.Data{pki.CACert: both, pki.CAKey: constrained.keyPEM(t)})
	refused(t, c.reconcile(), "name constraints")
}

func TestZeroNowIsTheTimeOfEachUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ca, server secret
		issuer := pki.Issuer{CA: &ca}
		caEntries := []policy.Entry{pki.CA{CommonName: "db-ca", Lifetime: 365 * day}.Entry()}
		serverEntries := []policy.Entry{issuer.Leaf(serverLeaf), issuer.Bundle(pki.CACert)}
		for year := range 3 { // The entries outlast every certificate.
			for _, step := range []struct {
				*secret
				entries []policy.Entry
			}{{&ca, caEntries}, {&server, serverEntries}} {
				changed, err := step.keep(policy.Decide(ctx, step.Stored, step.entries))
				if err != nil || !changed {
					t.Fatalf("in year %d: changed is %t, with the error %v", year, changed, err)
				}
			}
			pair, err := tls.X509KeyPair(server.Data[pki.TLSCert], server.Data[pki.TLSKey])
			must(t, err)
			roots := x509.NewCertPool()
			roots.AppendCertsFromPEM(server.Data[pki.CACert])
			_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots})
			must(t, err)
			_, err = pki.Fixed(ca.Data, time.Time{}, serverLeaf)
			must(t, err)
			time.Sleep(364 * day)
		}
	})
}
