package rule

import (
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// droppedCAs finds a write that takes a CA out of a bundle while a pod holds a leaf that it signed.
var droppedCAs = &Check{
	Trials: []schedule.Op{schedule.Notice, schedule.DeleteOutput, schedule.Age}, When: derivedValues.When, Final: true, Find: findDroppedCAs,
	Advice: "A CA is replaced in one step, or the old one goes before the rollout has ended. Put both CAs into every bundle, " +
		"then issue the new leaves, and drop the old CA only when no pod has an old leaf.",
	Exemptions: []Exemption{
		faultsDecide[0],
		{Name: "expired", Reason: "The old CA or the pod's leaf had already expired."},
		{Name: "own-bundle", Reason: "The CA leaves the Secret of the leaf or of the CA's key, and no pod without that leaf reads it there."},
		{Name: "users-leaf", Reason: "The user supplied the leaf, and so decides the order."},
		{Name: "had-time", Reason: "The leaf was replaced at least a minute earlier, and the pod mounts it or was told to roll."},
		{Name: "reloads", Reason: "An earlier reconcile replaced a mounted leaf and started no rollout. The operator may have asked the pod which leaf it has."},
		{
			Name: "deleted-ca", Note: true, Finding: func(c *Case, _ Finding) bool { return c.Plan.Has(schedule.DeleteOutput) },
			Reason: "Someone deleted one of the operator's Secrets, perhaps so that its CA is no longer trusted.",
		},
	},
}

// findDroppedCAs returns the first candidate for each exemption, and the first that has none.
func findDroppedCAs(c *Case) (found []Finding) {
	var world trace.World
	entries := c.Trace.Until(trace.Ending)
	for i, e := range entries {
		w, _ := e.Fact.(trace.Write)
		before := world.Objects[w.ID]
		world.Apply(w)
		bundle := slices.IndexFunc(w.Diff, func(d state.Difference) bool { return strings.Contains(d.A, "BEGIN CERTIFICATE") })
		if !w.ByOperator || bundle < 0 {
			continue
		}
		old, next := authorities(before), authorities(world.Objects[w.ID])
		for _, pod := range slices.SortedFunc(maps.Keys(world.Pods), state.ID.Compare) {
			for _, p := range slices.SortedFunc(maps.Keys(world.Pods[pod]), state.Path.Compare) {
				leaf := world.Pods[pod][p]
				ca := slices.IndexFunc(old, func(ca *x509.Certificate) bool { return verifies(leaf.Text, ca) })
				if ca < 0 || len(next) == 0 || verifies(leaf.Text, next...) {
					continue
				}
				key, _ := p.DataKey()
				f := Finding{
					Path: w.Diff[bundle].Path, Place: c.place(p), At: e.At,
					What: fmt.Sprintf("a CA leaves %s while %s still has a certificate that it signed, from %q in %s", w.ID, pod, key, p.ID),
				}
				reissued, earlier, rolls := reissue(entries[:i], p, next, world.Objects[pod]["ownerReferences"])
				switch {
				case w.Time.After(old[ca].NotAfter), w.Time.After(content.Certificates(leaf.Text)[0].NotAfter):
					f.excuse = "expired"
				case (w.ID == p.ID || holdsKeyOf(before, old[ca])) && !readByPeer(world, w.ID, p):
					f.excuse = "own-bundle"
				case slices.ContainsFunc(c.Trace.Values().All, func(v *trace.Value) bool { return v.Given && v.Text == leaf.Text }):
					f.excuse = "users-leaf"
				case !reissued.IsZero() && w.Time.Sub(reissued) >= time.Minute && (leaf.Mounted || rolls):
					f.excuse = "had-time"
				case earlier && leaf.Mounted && !rolls:
					f.excuse = "reloads"
				}
				if !slices.ContainsFunc(found, func(o Finding) bool { return o.excuse == f.excuse }) {
					found = append(found, f)
				}
			}
		}
	}
	return found
}

// authorities returns the CA certificates in an object.
func authorities(fields map[string]string) (cas []*x509.Certificate) {
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		cas = append(cas, slices.DeleteFunc(content.Certificates(fields[field]), func(cert *x509.Certificate) bool { return !cert.IsCA })...)
	}
	return cas
}

// verifies reports whether text is a leaf, with or without its chain, that leads to one of cas.
func verifies(text string, cas ...*x509.Certificate) bool {
	chain := content.Certificates(text)
	return len(chain) > 0 && !chain[0].IsCA && slices.ContainsFunc(chain, func(cert *x509.Certificate) bool { return content.Signs(cas, cert) })
}

func holdsKeyOf(fields map[string]string, ca *x509.Certificate) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(fields)), func(text string) bool {
		key := content.KeyOf(text)
		return key != nil && key.Equal(ca.PublicKey)
	})
}

// readByPeer reports whether a pod that does not hold the leaf has read a certificate from bundle.
func readByPeer(world trace.World, bundle state.ID, leaf state.Path) bool {
	for _, loaded := range world.Pods {
		for p, value := range loaded {
			if _, holds := loaded[leaf]; !holds && p.ID == bundle && len(content.Certificates(value.Text)) > 0 {
				return true
			}
		}
	}
	return false
}

// reissue returns when the leaf at p was first signed by one of cas, whether the reconcile that
// did so has ended, and whether it also changed the pod template of workload.
func reissue(entries []trace.Entry, p state.Path, cas []*x509.Certificate, workload string) (at time.Time, ended, rolls bool) {
	for _, e := range entries {
		_, end := e.Fact.(trace.Reconciled)
		ended = ended || end && !at.IsZero()
		w, _ := e.Fact.(trace.Write)
		for _, d := range w.Diff {
			if d.Path == p && !verifies(d.A, cas...) && verifies(d.B, cas...) {
				at, ended, rolls = w.Time, false, false
			}
			rolls = rolls || !ended && w.Kind+" "+w.Name == workload && d.InPodTemplate()
		}
	}
	return at, ended, rolls
}
