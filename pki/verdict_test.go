package pki_test

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// A comment after the CA's key changes nothing, except that the process has never seen it.
func TestWhatTheProcessHasSeenChangesNoAnswer(t *testing.T) {
	root := newUsersCA(t, nil, nil, expiresIn(50*day))
	issuing := newUsersCA(t, root, nil, expiresIn(70*day))
	later := newUsersCA(t, nil, root.key, func(c *x509.Certificate) { c.NotBefore = epoch.Add(55 * day) })
	var clusters []*cluster
	for _, data := range []policy.Data{
		nil, root.data(t),
		{pki.CACert: slices.Concat(issuing.certPEM(), root.certPEM()), pki.CAKey: issuing.keyPEM(t)},
		{pki.CACert: slices.Concat(issuing.certPEM(), root.certPEM(), later.certPEM()), pki.CAKey: issuing.keyPEM(t)},
	} {
		c := adopt(t, data)
		clusters = append(clusters, &cluster{spec: c.spec, ca: c.ca, server: c.server})
		c.spec.Token = policy.Text("replace")
		must(t, c.reconcile())
		clusters = append(clusters, c)
	}

	answers := func(c *cluster, leaf pki.Leaf, now time.Time, comment string) (all []string) {
		ca := secret{Stored: policy.Stored{Data: maps.Clone(c.ca.Data)}}
		ca.Data[pki.CAKey] = slices.Concat(ca.Data[pki.CAKey], []byte(comment))
		issuer, spec := pki.Issuer{CA: &ca, Now: now}, pki.CA{Now: now, RenewBefore: leaf.RenewBefore}
		for _, ask := range []struct {
			entry   policy.Entry
			current policy.Data
		}{{spec.Entry(), ca.Data}, {issuer.Leaf(leaf), c.server.Data}, {issuer.Bundle(pki.CACert), c.server.Data}} {
			at, err := ask.entry.When.Due(ctx, ask.current, nil)
			all = append(all, fmt.Sprint(at.UTC(), err, ask.entry.When.DueReason(ask.current)))
		}
		return all
	}
	unseen := 0
	rapid.Check(t, func(t *rapid.T) {
		c := clusters[rapid.IntRange(0, len(clusters)-1).Draw(t, "cluster")]
		leaf := pki.Leaf{Hosts: serverLeaf.Hosts, RenewBefore: rapid.SampledFrom([]time.Duration{0, 0, 0, day}).Draw(t, "renew before")}
		for range 3 {
			now := epoch.Add(day * rapid.SampledFrom([]time.Duration{-2, 0, 40, 50, 55, 60, 70, 90, 400}).Draw(t, "day"))
			now = now.Add(time.Duration(rapid.IntRange(-1, 1).Draw(t, "seconds")) * time.Second)
			unseen++
			if got, want := answers(c, leaf, now, ""), answers(c, leaf, now, fmt.Sprint("# ", unseen)); !slices.Equal(got, want) {
				t.Fatalf("at %s, got\n%q, want\n%q", now, got, want)
			}
		}
	})
}

func TestLeafFollowsACAOfWhichOnlyTheKeyChanges(t *testing.T) {
	a, b := newUsersCA(t, nil, nil, nil), newUsersCA(t, nil, nil, nil)
	c := adopt(t, policy.Data{pki.CACert: slices.Concat(a.certPEM(), b.certPEM()), pki.CAKey: a.keyPEM(t)})
	c.ca.Data[pki.CAKey] = b.keyPEM(t)
	must(t, c.reconcile())
	must(t, certOf(t, c.server.Data, "tls").CheckSignatureFrom(b.cert))
}

func TestForbiddenURIWaitsOnlyWhileAReplacementCanHelp(t *testing.T) {
	strict := func() policy.Data {
		return newUsersCA(t, nil, nil, func(c *x509.Certificate) { c.PermittedURIDomains = []string{"example.com"} }).data(t)
	}
	c := adopt(t, strict())
	current, other := c.ca.Data, strict()
	_, err := c.issue(&c.server, pki.Leaf{URIs: []string{"spiffe://example.com/db"}})
	must(t, err)
	during := func(suffix string) (changed bool, _ error) {
		c.ca.Data = maps.Clone(current)
		c.ca.Data[pki.CACert+suffix], c.ca.Data[pki.CAKey+suffix] = other[pki.CACert], other[pki.CAKey]
		before := c.server.Data[pki.TLSCert]
		_, err := c.issue(&c.server, pki.Leaf{URIs: []string{"spiffe://example.org/db"}})
		return !slices.Equal(before, c.server.Data[pki.TLSCert]), err
	}
	if changed, err := during(".previous"); changed || err != nil {
		t.Fatalf("reissued = %t, with the error %v", changed, err)
	}
	_, err = during(".next")
	refused(t, err, `do not permit all of ["spiffe://example.org/db"]`)
}
