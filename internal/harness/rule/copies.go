package rule

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// This file follows certificates to wherever they are copied, for derivedValues.

// staleCertificates finds the copies of a certificate that has been replaced where it came from.
func (c *Case) staleCertificates(t *trace.Trace, h history) (found []Finding) {
	for _, old := range h.replaced {
		before, after := content.Certificates(old.text), content.Certificates(h.now[old.Path])
		if len(before) == 0 || len(after) == 0 || slices.ContainsFunc(after, before[0].Equal) || originOf(t, before[0]) != old.ID {
			continue
		}
		var passwords []string
		for _, v := range c.passwords(t, h) {
			passwords = append(passwords, v.Text)
		}
		for _, obj := range t.Final {
			hasNew := func(p state.Path) bool { return content.Holds(obj.Fields[p.Field], after[0], passwords...) }
			for _, p := range fieldsOf(obj) {
				text := obj.Fields[p.Field]
				if obj.Kind == "Pod" || obj.Kind == "Job" || guess.Earlier(p.Field) || !content.Holds(text, before[0], passwords...) || hasNew(p) || changes(t.Entries, p) == 0 {
					continue
				}
				f := c.finding(t, p, fmt.Sprintf("%s of %s still has the certificate that %s has replaced", strings.TrimPrefix(p.Field, "data."), p.ID, old))
				inOneOfMany := strings.Contains(p.Field, "[") // Each webhook needs its own.
				if obj.ID != old.ID && !inOneOfMany && !content.IsKeystore(text) && slices.ContainsFunc(fieldsOf(obj), hasNew) {
					f.excuse = "beside-the-new"
				}
				found = append(found, f)
			}
		}
	}
	return found
}

// originOf returns the Secret that had a certificate first.
func originOf(t *trace.Trace, cert *x509.Certificate) state.ID {
	for _, v := range t.Values().All {
		if v.Stored && slices.ContainsFunc(content.Certificates(v.Text), cert.Equal) {
			return v.ID
		}
	}
	return state.ID{}
}

// untrusted describes the problem if the CAs beside the leaf at p do not verify it. They may be
// for its peers instead, if they are the user's or sign other leaves, and its own CA is elsewhere.
func (h history) untrusted(t *trace.Trace, p state.Path) string {
	chain := content.Certificates(h.now[p])
	if len(chain) == 0 || chain[0].IsCA || content.Signs(chain[:1], chain[0]) || slices.ContainsFunc(supplied(t), func(text string) bool { return content.Holds(text, chain[0]) }) {
		return ""
	}
	fields := map[string]string{}
	for _, q := range h.keysOf(p.ID) {
		if q != p && !guess.PeersCA(q.Field) {
			fields[q.Field] = h.now[q]
		}
	}
	beside := authorities(fields)
	if len(beside) == 0 || verifies(h.now[p], beside...) {
		return ""
	}
	var hasIssuer, signsPeers bool
	for q, text := range h.now {
		hasIssuer = hasIssuer || q != p && content.Signs(content.Certificates(text), chain[0])
		signsPeers = signsPeers || verifies(text, beside...)
	}
	if hasIssuer && (signsPeers || slices.ContainsFunc(supplied(t), func(text string) bool { return content.Holds(text, beside[0]) })) {
		return ""
	}
	return "is not verified by the CA beside it"
}
