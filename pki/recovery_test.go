package pki_test

import (
	"bytes"
	"crypto/x509"
	"testing"
	"time"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// named returns a user's CA that permits only names under the domains, if any are given.
func named(t *testing.T, name string, notAfter time.Time, domains ...string) policy.Data {
	return newUsersCA(t, nil, nil, func(c *x509.Certificate) {
		c.Subject.CommonName, c.NotAfter, c.PermittedDNSDomains = name, notAfter, domains
	}).data(t)
}

var decade = epoch.AddDate(10, 0, 0)

func supplied(ca policy.Data) *cluster {
	c := &cluster{spec: pki.CA{CommonName: "db-ca", Now: epoch}}
	c.supply(ca)
	return c
}

// drive reconciles as the docs say: a stage ends only when nothing has failed. Peers load
// their Secrets in either order, and have to connect throughout.
func (c *cluster) drive(t *testing.T, server pki.Leaf) (err error) {
	t.Helper()
	for range 10 {
		oldServer, oldClient := c.server.Data, c.client.Data
		_, err = c.ca.keep(policy.Decide(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()}))
		must(t, err)
		_, err = c.issue(&c.client, clientLeaf)
		must(t, err)
		_, err = c.issue(&c.server, server)
		if oldServer != nil {
			must(t, connect(c.spec.Now, oldServer, c.client.Data))
			must(t, connect(c.spec.Now, c.server.Data, oldClient))
		}
		if err != nil || c.ca.stage == "" {
			return err
		}
		c.advance(t)
	}
	t.Fatal("it keeps rotating")
	return nil
}

func (c *cluster) endsOn(t *testing.T, ca policy.Data) {
	t.Helper()
	must(t, c.connect())
	if !bytes.Equal(c.server.Data[pki.CACert], ca[pki.CACert]) || len(c.ca.Data) != 2 {
		t.Fatalf("it does not end on the user's CA alone; the stage is %q", c.ca.stage)
	}
}

func TestPublishedCAThatCannotSignIsCorrected(t *testing.T) {
	old := named(t, "old", decade)
	for _, correction := range []policy.Data{old, named(t, "new", decade)} {
		c := supplied(old)
		must(t, c.drive(t, serverLeaf))
		c.supply(named(t, "narrow", decade, "example.org"))
		refused(t, c.drive(t, serverLeaf), "name constraints")
		if c.ca.stage != policy.Published {
			t.Fatalf("the stage is %q", c.ca.stage)
		}
		c.supply(correction)
		must(t, c.drive(t, serverLeaf))
		c.endsOn(t, correction)
	}
}

func TestHostThatOnlyTheNextCAPermitsArrivesWithIt(t *testing.T) {
	more := pki.Leaf{Hosts: []string{"db.example.com", "db.example.org"}}
	for _, hasLeaf := range []bool{true, false} {
		c, wide := supplied(named(t, "narrow", decade, "example.com")), named(t, "wide", decade)
		if hasLeaf {
			must(t, c.drive(t, serverLeaf))
		}
		stored := c.server.Data[pki.TLSCert]
		refused(t, c.drive(t, more), "name constraints")
		c.supply(wide)
		_, err := c.ca.keep(policy.Decide(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()}))
		must(t, err)
		_, err = c.issue(&c.client, clientLeaf)
		must(t, err)
		_, err = c.issue(&c.server, more)
		must(t, err)
		if hasLeaf != bytes.Equal(stored, c.server.Data[pki.TLSCert]) || !bytes.Contains(c.server.Data[pki.CACert], wide[pki.CACert]) {
			t.Fatal("while the CA is Proposed, a stored leaf has to stay and the bundle has to gain the CA")
		}
		must(t, c.drive(t, more))
		c.endsOn(t, wide)
	}
}

func TestBundleFollowsItsCABesideALeafThatFails(t *testing.T) {
	for _, bundleFirst := range []bool{true, false} {
		c := newCluster(t)
		c.spec.Token = policy.Text("next")
		_, err := c.ca.keep(policy.Decide(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()}))
		must(t, err)
		issuer := pki.Issuer{CA: &c.ca, Now: epoch}
		entries := []policy.Entry{issuer.Leaf(pki.Leaf{Hosts: []string{"not a host"}}), issuer.Bundle(pki.CACert)}
		if bundleFirst {
			entries[0], entries[1] = entries[1], entries[0]
		}
		_, err = c.server.keep(policy.Decide(ctx, c.server.Stored, entries))
		refused(t, err, "not a host")
		must(t, c.connect())
		if !bytes.Contains(c.server.Data[pki.CACert], c.ca.Data[pki.CACert+".next"]) {
			t.Error("the bundle lacks the proposed CA")
		}
	}
}

func TestProposedCAThatRunsOutIsNotPublished(t *testing.T) {
	for left, cause := range map[time.Duration]string{time.Hour: "renew it first", -time.Hour: "expired"} {
		c := supplied(named(t, "valid", decade))
		c.finish(t)
		c.supply(named(t, "short", epoch.Add(day)))
		must(t, c.reconcile())
		c.spec.Now = epoch.Add(day - left)
		refused(t, c.reconcile(), cause)
		_, err := policy.Advance(ctx, c.ca.Stored, []policy.Entry{c.spec.Entry()}, pki.CACert)
		refused(t, err, cause)

		renewed := named(t, "renewed", decade)
		c.supply(renewed)
		must(t, c.drive(t, serverLeaf))
		c.endsOn(t, renewed)
	}
}

func TestGeneratedCAIsKeptValidWhileItIsProposed(t *testing.T) {
	for name, c := range map[string]struct{ proposed, published time.Time }{
		"it waits until it has an hour left": {epoch, epoch.Add(365*day - time.Hour)},
		"the clock was a year ahead":         {epoch.Add(365 * day), epoch},
	} {
		t.Run(name, func(t *testing.T) {
			cl := adopt(t, named(t, "old", decade))
			cl.spec.Now, cl.spec.Token = c.proposed, policy.Text("next")
			must(t, cl.reconcile())
			cl.spec.Now = c.published
			cl.finish(t)
			cl.spec.Now = c.published.Add(day)
			must(t, cl.connect())
		})
	}
}

func TestCurrentCAThatExpiresIsReplacedAtOnceByTheProposedOne(t *testing.T) {
	for _, next := range []policy.Data{named(t, "next", decade), nil} {
		c := supplied(named(t, "old", epoch.Add(day)))
		c.finish(t)
		c.supply(next)
		must(t, c.reconcile())
		proposed := policy.Data{pki.CACert: c.ca.Data[pki.CACert+".next"]}
		c.spec.Now = epoch.Add(2 * day)
		must(t, c.reconcile())
		c.endsOn(t, proposed)
	}
}

func TestGeneratedCAIsRenewedWhileTheUsersIsUnusable(t *testing.T) {
	c := newCluster(t)
	c.supply(policy.Data{pki.CACert: []byte("not yet")})
	before := c.ca.Data[pki.CACert]
	c.spec.Now = epoch.Add(300 * day)
	refused(t, c.reconcile(), "the supplied CA")
	if bytes.Equal(before, c.ca.Data[pki.CACert]) {
		t.Error("the CA is not renewed")
	}
}

func TestCorrectionArrivesWhenThePreviousCAHasExpired(t *testing.T) {
	c, good := supplied(named(t, "old", epoch.Add(day))), named(t, "good", decade)
	must(t, c.drive(t, serverLeaf))
	c.supply(named(t, "narrow", decade, "example.org"))
	refused(t, c.drive(t, serverLeaf), "name constraints")
	c.spec.Now = epoch.Add(2 * day)
	c.supply(good)
	refused(t, c.reconcile(), "name constraints")
	c.finish(t)
	c.endsOn(t, good)
}

func TestHostThatIsAddedWhilePublishedArrivesWithTheCAAfter(t *testing.T) {
	c, wide := supplied(named(t, "first", decade, "example.com")), named(t, "wide", decade)
	must(t, c.drive(t, serverLeaf))
	c.supply(named(t, "second", decade, "example.com"))
	must(t, c.reconcile())
	c.advance(t)
	more := pki.Leaf{Hosts: []string{"db.example.com", "db.example.org"}}
	c.spec.Leaves = []pki.Leaf{more}
	c.supply(wide)
	must(t, c.drive(t, more))
	c.endsOn(t, wide)
}

func TestBundleDoesNotLeaveALeafThatFailsBehind(t *testing.T) {
	c := newCluster(t)
	narrow, err := pki.Fixed(named(t, "narrow", decade, "example.org"), epoch)
	must(t, err)
	issuer := pki.Issuer{CA: narrow, Now: epoch}
	_, err = c.server.keep(policy.Decide(ctx, c.server.Stored, []policy.Entry{issuer.Bundle(pki.CACert), issuer.Leaf(serverLeaf)}))
	refused(t, err, "name constraints")
	must(t, c.connect())
}
