package pki_test

import (
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

func TestLeafIsReissuedOnlyForAReason(t *testing.T) {
	hosts := func(hosts ...string) pki.Leaf { return pki.Leaf{Hosts: hosts} }
	first := hosts("db", "*.db.example.com", "192.0.2.1", "2001:db8::1")
	with := func(change func(*pki.Leaf)) pki.Leaf { l := first; change(&l); return l }
	for name, tc := range map[string]struct {
		leaf     pki.Leaf
		after    time.Duration
		reissued bool
	}{
		"nothing":                 {first, 0, false},
		"a second before its day": {first, 60*day - time.Second, false},
		"its day":                 {first, 60 * day, true},
		"a clock that is behind":  {first, -time.Minute, false},
		"names spelt otherwise":   {hosts("2001:DB8:0::1", "::ffff:192.0.2.1", " *.DB.example.com. ", "db", "db"), 0, false},
		"a name less":             {hosts("db", "192.0.2.1", "2001:db8::1"), 0, true},
		"another address":         {hosts("db", "*.db.example.com", "192.0.2.2", "2001:db8::1"), 0, true},
		"another common name":     {with(func(l *pki.Leaf) { l.CommonName = "other" }), 0, true},
		"a longer Lifetime":       {with(func(l *pki.Leaf) { l.Lifetime = 900 * day }), day, false},
		"an earlier renewal":      {with(func(l *pki.Leaf) { l.RenewBefore = 80 * day }), 10 * day, true},
		"a second usage": {with(func(l *pki.Leaf) {
			l.Usages = []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth}
		}), 0, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			_, err := c.issue(&c.server, first)
			must(t, err)
			c.spec.Now = epoch.Add(tc.after)
			for _, want := range []bool{tc.reissued, false} {
				c.ca.confirms = 0
				got, err := c.issue(&c.server, tc.leaf)
				if must(t, err); got != want || want != (c.ca.confirms > 0) {
					t.Fatalf("reissued = %t with %d confirmations, want %t", got, c.ca.confirms, want)
				}
			}
		})
	}
}

func TestStaleCASignsNothingAndEntersNoBundle(t *testing.T) {
	c := newCluster(t)
	c.ca.stale = errors.New("stale")
	issuer := pki.Issuer{CA: &c.ca, Now: epoch}
	for _, entry := range []policy.Entry{issuer.Leaf(serverLeaf), issuer.Bundle("trust.pem")} {
		if _, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{entry}); !errors.Is(err, c.ca.stale) {
			t.Errorf("got the error %v", err)
		}
	}
}

func TestBadDeclarationsAreRefused(t *testing.T) {
	issuer := pki.Issuer{CA: &newCluster(t).ca, Now: epoch}
	for cause, entry := range map[string]policy.Entry{
		"set the CA's CommonName":     pki.CA{Now: epoch}.Entry(),
		"its RenewBefore, 48h0m0s":    pki.CA{CommonName: "ca", Now: epoch, Lifetime: day, RenewBefore: 2 * day}.Entry(),
		"its Lifetime, -1h0m0s":       issuer.Leaf(pki.Leaf{CommonName: "app", Lifetime: -time.Hour}),
		"CommonName or its Hosts":     issuer.Leaf(pki.Leaf{}),
		`"db:5432" is neither`:        issuer.Leaf(pki.Leaf{Hosts: []string{"db:5432"}}),
		`"bücher.example" is neither`: issuer.Leaf(pki.Leaf{Hosts: []string{"bücher.example"}}),
		`host "" is neither`:          issuer.Leaf(pki.Leaf{Hosts: []string{""}}),
		"the Issuer has no CA":        pki.Issuer{Now: epoch}.Bundle("ca.crt"),
		"the CA has the keys []":      pki.Issuer{CA: &secret{}, Now: epoch}.Leaf(serverLeaf),
	} {
		_, err := policy.Decide(ctx, policy.Stored{}, []policy.Entry{entry})
		refused(t, err, cause)
	}
}

func TestLeafThatAllowsMoreThanDeclaredIsReissued(t *testing.T) {
	const server, client = x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth
	leaf := func(lifetime time.Duration, usages ...x509.ExtKeyUsage) pki.Leaf {
		return pki.Leaf{Hosts: serverLeaf.Hosts, Lifetime: lifetime, Usages: usages}
	}
	root := newUsersCA(t, nil, nil, nil)
	issued := func(l pki.Leaf) policy.Data {
		c, s := adopt(t, root.data(t)), &secret{}
		_, err := c.issue(s, l)
		must(t, err)
		return s.Data
	}
	adopted := newUsersLeaf(t, root, expiresIn(3650*day)) // for both usages, and backdated by a day
	adopted[pki.CACert] = root.certPEM()
	for name, tc := range map[string]struct {
		stored   policy.Data
		leaf     pki.Leaf
		reissued bool
	}{
		"ten years to 30 days":        {issued(leaf(3650 * day)), leaf(30 * day), true},
		"ten years to the default":    {issued(leaf(3650 * day)), leaf(0), true},
		"a usage less":                {issued(leaf(0, server, client)), leaf(0, server), true},
		"two usages to the default":   {issued(leaf(0, server, client)), leaf(0), true},
		"usages in another order":     {issued(leaf(0, server, client)), leaf(0, client, server, client), false},
		"the defaults spelt out":      {issued(leaf(0)), leaf(90*day, server), false},
		"adopted, with the defaults":  {adopted, leaf(0), false},
		"adopted, as it is declared":  {adopted, leaf(3650*day, server, client), false},
		"adopted, and 30 days stated": {adopted, leaf(30 * day), true},
		"adopted, and a usage stated": {adopted, leaf(0, server), true},
	} {
		t.Run(name, func(t *testing.T) {
			c, s := adopt(t, root.data(t)), &secret{Stored: policy.Stored{Data: tc.stored}}
			for _, want := range []bool{tc.reissued, false} {
				got, err := c.issue(s, tc.leaf)
				if must(t, err); got != want {
					t.Fatalf("reissued = %t, want %t", got, want)
				}
			}
		})
	}
}
