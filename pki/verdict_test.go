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
