package rule

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/content"
	"github.com/secretkit/secretkit/internal/harness/guess"
	"github.com/secretkit/secretkit/internal/harness/option"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// derivedValues finds stored values that no longer match the value that they were derived from.
var derivedValues = &Check{
	Trials: []schedule.Op{schedule.DeleteOutput, schedule.Age}, Final: true,
	When: func(c *Case) bool { return !c.Plan.Has(schedule.Delete) },
	Find: func(c *Case) []Finding { return c.mismatches(c.Trace) },
	Advice: "The value is made only when it is absent, or only in the reconcile that changed its input. " +
		"In every reconcile, check the stored value against its input, and make it again if it does not fit.",
	Exemptions: []Exemption{
		faultsDecide[0],
		{Name: "beside-the-new", Reason: "The object also has the new password or its hash, or some object has both CAs. A rotation may be under way."},
		{Name: "not-maintained", Reason: "The Secret is immutable, or the key is in " + option.Stable + ".", Finding: (*Case).isFrozen},
		{
			Name: "reports-a-problem", Finding: (*Case).reportsMismatch,
			Reason: "The step has left the operator unsettled or with an error, or the deletion of a Secret has made a condition false.",
		},
		endsLater((*Case).mismatches),
		{Name: "obsolete", Reason: "An edit has made the Secret obsolete.", Finding: (*Case).isObsolete},
	},
}

func (c *Case) isFrozen(f Finding) bool {
	return c.Trace.Final.Get(f.Path.ID).Fields["immutable"] != "" || listed(c.Stable, f.Path)
}

func (c *Case) reportsMismatch(Finding) bool {
	if verdict := c.Trace.Ending.Verdict; c.hasNewError(c.Trace) || verdict != trace.Settled && verdict != trace.Failing {
		return true
	}
	return c.Plan.Has(schedule.DeleteOutput) && !c.Plan.Faulty() && hasFalseCondition(c.Trace, conditions(c.run(c.Plan.With())))
}

func (c *Case) isObsolete(f Finding) bool {
	if !c.Plan.Has(schedule.Edit, schedule.EditSources) {
		return false
	}
	fresh, ok := c.Plan.Fresh()
	return !ok || countObjects(c.run(fresh), func(id state.ID) bool {
		return id.Kind == state.Outside || c.place(state.Path{ID: id}).Object() == f.Place.Object()
	}) == 0
}

// mismatches finds the values that do not match their inputs at the end of one run.
func (c *Case) mismatches(t *trace.Trace) (found []Finding) {
	h := historyOf(t)
	for _, obj := range t.Final {
		for p := range obj.Data() {
			if what := h.otherThanInURI(p); what != "" && made(t).Has(p.ID) {
				found = append(found, c.finding(t, p, fmt.Sprintf("%q in %s %s", strings.TrimPrefix(p.Field, "data."), p.ID, what)))
			}
			if v := t.Values().Find(p, h.now[p]); v == nil || v.Given || slices.Contains(t.Owners, obj.ID) {
				continue
			}
			var reported bool
			add := func(what string, besideNew bool) {
				if key, _ := p.DataKey(); what != "" && !reported {
					f := Finding{Path: p, Place: c.place(p), At: t.End(), What: fmt.Sprintf("%q in %s %s", key, p.ID, what)}
					if besideNew {
						f.excuse = "beside-the-new"
					}
					reported = !besideNew
					found = append(found, f)
				}
			}
			add(h.wrongKey(p), false)
			for _, old := range h.replaced {
				if next := h.now[old.Path]; !reported && old.Path != p && next != "" && next != old.text {
					add(h.oldIssuer(p, old))
					add(c.oldHash(t, h, p, old))
					add(c.oldCopy(t, h, p, old))
				}
			}
			if !slices.ContainsFunc(found, func(f Finding) bool { return f.Path == p }) {
				add(h.untrusted(t, p), false)
			}
		}
	}
	for _, f := range c.staleCertificates(t, h) {
		if !slices.ContainsFunc(found, func(o Finding) bool { return o.Path == f.Path }) {
			found = append(found, f)
		}
	}
	return found
}

func (old superseded) String() string {
	return fmt.Sprintf("%q in %s", strings.TrimPrefix(old.Field, "data."), old.ID)
}

// wrongKey describes the problem if the certificate at p does not match the private key
// with the corresponding name. It returns "" otherwise, as do oldIssuer, oldHash and
// oldCopy.
func (h history) wrongKey(p state.Path) string {
	keyPath := state.Path{ID: p.ID, Field: guess.PrivateKeyOf(p.Field)}
	key, certs := content.KeyOf(h.now[keyPath]), content.Certificates(h.now[p])
	if key == nil || len(certs) == 0 || slices.ContainsFunc(certs, func(cert *x509.Certificate) bool { return key.Equal(cert.PublicKey) }) {
		return ""
	}
	return fmt.Sprintf("does not match the private key in %q", strings.TrimPrefix(keyPath.Field, "data."))
}

// otherThanInURI detects a Secret's only port or password, if its URIs all have another.
func (h history) otherThanInURI(p state.Path) string {
	var peers, inURIs []string
	isPort := guess.Port(p.Field)
	if !isPort && !guess.LoginPassword(p.Field) {
		return ""
	}
	for _, q := range h.keysOf(p.ID) {
		port, password := content.Address(h.now[q])
		if isPort && guess.Port(q.Field) || !isPort && guess.Password(q.Field) {
			peers = append(peers, q.Field)
		}
		if isPort && port != "" {
			inURIs = append(inURIs, port)
		} else if !isPort && password != "" {
			inURIs = append(inURIs, password)
		}
	}
	forAnotherHost := slices.ContainsFunc(h.keysOf(p.ID), func(q state.Path) bool {
		return guess.Address(q.Field) && !h.holds(p.ID, func(text string) bool { return strings.Contains(text, "://") && strings.Contains(text, h.now[q]) })
	})
	agrees := func(inURI string) bool { return strings.TrimSpace(inURI) == strings.TrimSpace(h.now[p]) }
	if len(peers) > 1 || forAnotherHost || len(inURIs) == 0 || slices.ContainsFunc(inURIs, agrees) || !isPort && !guess.Alphanumeric(h.now[p]) { // Readable reports wrong escapes.
		return ""
	}
	return "is not the one in the URI beside it"
}

// oldIssuer detects a leaf certificate that is signed by a replaced CA.
func (h history) oldIssuer(p state.Path, old superseded) (what string, besideNew bool) {
	certs, before, after := content.Certificates(h.now[p]), content.Certificates(old.text), content.Certificates(h.now[old.Path])
	if len(certs) == 0 || len(after) == 0 || bytes.Equal(certs[0].RawIssuer, certs[0].RawSubject) && content.Signs(certs[:1], certs[0]) ||
		!content.Signs(before, certs[0]) || content.Signs(after, certs[0]) {
		return "", false
	}
	for q := range h.now {
		trustsOld := func(text string) bool { return content.Signs(content.Certificates(text), certs[0]) }
		hasNew := func(text string) bool { return slices.ContainsFunc(content.Certificates(text), after[0].Equal) }
		besideNew = besideNew || h.holds(q.ID, trustsOld) && h.holds(q.ID, hasNew)
	}
	return fmt.Sprintf("is still signed by the CA that %s has replaced", old), besideNew
}

// oldHash detects the hash of a replaced password.
func (c *Case) oldHash(t *trace.Trace, h history, p state.Path, old superseded) (what string, besideNew bool) {
	if old.Kind == "ConfigMap" || len(old.text) > longestPassword || len(old.beside[p]) == 0 {
		return "", false
	}
	var salts []string
	for _, q := range h.keysOf(p.ID) {
		if guess.SaltKey(q.Field) {
			salts = append(salts, h.now[q])
		}
	}
	for _, hash := range content.Hashes(h.now[p]) {
		if !strings.Contains(old.beside[p], hash) || strings.Contains(hash, old.text) {
			continue
		}
		hashesNew := func(text string) bool {
			return slices.ContainsFunc(content.Hashes(text), func(hash string) bool { return content.MadeFrom(hash, h.now[old.Path], salts...) })
		}
		if content.MadeFrom(hash, old.text, salts...) || c.onlyInput(t, p, hash, old) {
			return fmt.Sprintf("still holds the hash of an earlier value of %s", old), h.holds(p.ID, hashesNew)
		}
	}
	return "", false
}

const longestPassword = 128

// onlyInput reports whether a hash in an unknown scheme must be of a source's password,
// because the run has no other password.
func (c *Case) onlyInput(t *trace.Trace, p state.Path, hash string, old superseded) bool {
	if content.IsBcrypt(hash) || !content.Opaque(hash) && !guess.HashKey(p.Field) || !c.isConfidential(old.Path) {
		return false
	}
	given := t.Values().Find(old.Path, old.text)
	return given != nil && given.Given && !slices.ContainsFunc(t.Values().All, func(v *trace.Value) bool {
		other := v.Path != p && v.Path != old.Path && v.Novel && !guess.SaltKey(v.Field)
		return other && (c.isConfidential(v.Path) || !v.Given && len(content.Hashes(v.Text)) > 0 && !guess.HashKey(v.Field))
	})
}

// oldCopy detects a value that is still in use after its Secret was deleted and recreated.
func (c *Case) oldCopy(t *trace.Trace, h history, p state.Path, old superseded) (what string, besideNew bool) {
	for _, loss := range trace.All[trace.Loss](t) {
		hasNew := func(text string) bool { return strings.Contains(text, h.now[old.Path]) }
		if loss.ID == old.ID && c.isConfidential(old.Path) && !guess.PlainWord(old.text) && strings.Contains(old.beside[p], old.text) &&
			strings.Contains(h.now[p], old.text) {
			return fmt.Sprintf("still holds the value that %s had before it was deleted and made again", old), h.holds(p.ID, hasNew)
		}
	}
	return "", false
}
