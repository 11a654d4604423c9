package execute

import (
	"bytes"
	"crypto/x509"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/state"
)

func (r *run) takeFinal() {
	r.trace.Final = r.snapshot()
	r.trace.Time = r.Clock.Now()
	for _, stored := range r.Cluster.All() {
		if r.retains(stored) {
			r.trace.Retained = append(r.trace.Retained, stored.Flat.ID)
		}
	}
}

func (r *run) retains(stored *cluster.Stored) bool {
	secret, ok := stored.Object.(*corev1.Secret)
	return ok && stored.Made && r.Retained != nil && r.Retained(cluster.Clone(secret))
}

// snapshot returns the current state of everything that the operator is responsible for.
func (r *run) snapshot() state.State {
	ownerless := !slices.ContainsFunc(r.trace.Owners, func(id state.ID) bool { return r.Cluster.Get(id) != nil })
	out := state.State{}
	for _, stored := range r.Cluster.All() {
		id := stored.Flat.ID
		// Skip the objects of deleted owners. How long they last depends on when the
		// sweeper restarted.
		awaitsSweep := r.Background != nil && stored.Written > 0 && (stored.Written <= r.ownerCreatedAt || ownerless) && !slices.Contains(r.trace.Owners, id)
		if !cluster.IsBookkeeping(id.Kind) && !r.Cluster.Claimed(id) && !awaitsSweep && (id.Kind != "Pod" || stored.Made) {
			out = append(out, withoutServerFields(stored.Flat))
		}
	}
	describeCertificates(out)
	if r.Probe != nil {
		out = append(out, r.Cluster.Outside())
	}
	return out
}

// withoutServerFields drops what Kubernetes' own controllers and allocators write.
func withoutServerFields(obj state.Object) state.Object {
	if !obj.IsWorkload() && obj.Kind != "Service" {
		return obj
	}
	out := state.Object{ID: obj.ID, Fields: make(map[string]string, len(obj.Fields))}
	for field, value := range obj.Fields {
		allocated := (field == "spec.clusterIP" || field == "spec.clusterIPs[0]") && value != corev1.ClusterIPNone
		if !allocated && (!obj.IsWorkload() || !(state.Path{Field: field}).InStatus()) {
			out.Fields[field] = value
		}
	}
	return out
}

// describeCertificates adds fields for the names, usages and issuer of each leaf
// certificate in a Secret, because the certificate's bytes are random. It skips CAs, which
// are meant to be created once.
func describeCertificates(all state.State) {
	certs := map[state.Path]*x509.Certificate{}
	var ownCAs []*x509.Certificate // the CAs whose private key the operator has
	for _, obj := range all {
		var cas []*x509.Certificate
		var hasKey bool
		for p, text := range obj.Data() {
			hasKey = hasKey || strings.Contains(text, "PRIVATE KEY-----")
			if found := content.Certificates(text); len(found) > 0 {
				certs[p] = found[0]
				if found[0].IsCA {
					cas = append(cas, found...)
				}
			}
		}
		if hasKey {
			ownCAs = append(ownCAs, cas...)
		}
	}
	for i, obj := range all {
		for p, cert := range certs {
			if p.ID != obj.ID || cert.IsCA && len(cert.DNSNames) == 0 {
				continue
			}
			issuer := cert.Issuer.String()
			switch {
			case bytes.Equal(cert.RawIssuer, cert.RawSubject):
				issuer = "itself"
			case slices.ContainsFunc(ownCAs, func(ca *x509.Certificate) bool { return bytes.Equal(ca.RawSubject, cert.RawIssuer) }):
				issuer = "the operator's CA"
			}
			key, _ := p.DataKey()
			all[i].Fields = maps.Clone(all[i].Fields)
			for aspect, text := range map[string]string{"names": content.Names(cert), "usages": content.Usages(cert), "issuer": issuer} {
				all[i].Fields[state.CertificateField(key, aspect)] = text
			}
		}
	}
}
