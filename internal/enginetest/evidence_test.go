package enginetest

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// withoutEvidence returns annotations without those that tell the history of an object.
func withoutEvidence(annotations pairs) pairs {
	annotations = maps.Clone(annotations)
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "secretkit/change") })
	return annotations
}

// told returns what an annotation says, apart from its times, which have to be recent.
func told(t rapid.TB, annotation string) (changes []string) {
	t.Helper()
	var all []struct {
		Time         time.Time
		Keys         []string
		Reason, Step string
	}
	if annotation != "" {
		must(t, json.Unmarshal([]byte(annotation), &all))
	}
	for _, c := range all {
		if time.Since(c.Time).Abs() > time.Hour {
			t.Errorf("a change has the time %s", c.Time)
		}
		changes = append(changes, strings.TrimSpace(fmt.Sprint(c.Keys, " ", c.Reason, " ", c.Step)))
	}
	return changes
}

func TestSecretAndWorkloadSayWhyPodsRolled(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var template corev1.PodTemplateSpec
	included := "1"
	stamp := func(res secretkit.Result) []string {
		_, err := res.IncludingDigest(digest.Of(map[string][]byte{"": []byte(included)})).Stamp(ctx, &template, "db", "password")
		must(t, err)
		return told(t, template.Annotations["secretkit/change.db"])
	}
	want := func(token, host string) secretkit.Secret {
		password := policy.Rotating("password", w.password, policy.Triggers{Token: policy.Text(token)})
		password.Staged = true
		return secretkit.Secret{Name: w.name, Data: []policy.Entry{password, policy.Always("host", policy.Text(host))}}
	}
	same(t, "the first stamp", nil, stamp(w.ensure(want("1", "a"))))
	w.edit(func(s *corev1.Secret) { s.Data["password"] = []byte("by hand") })
	same(t, "after an edit", []string{"[] ChangedElsewhere"}, stamp(w.ensure(want("1", "a"))))

	same(t, "writes", 4, w.writesOf(func() {
		res, err := w.ensure(want("2", "a")).Advance(ctx, "password")
		must(t, err)
		_, err = res.Advance(ctx, "password")
		must(t, err)
		same(t, "after later changes of other keys", []string{"[password] TokenChanged Published"}, stamp(w.ensure(want("2", "b"))))
	}))
	same(t, "the Secret", []string{"[host] SourceChanged", "[password.previous] TokenChanged Finished", "[password password.next] TokenChanged Published"},
		told(t, w.stored().Annotations["secretkit/changes"]))

	included = "2"
	same(t, "after other content changed", []string{"[] ChangedElsewhere"}, stamp(w.ensure(want("2", "b"))))
}

// Repairing an edit takes the Secret back to what the pods have.
func TestTemplateChangesOnlyWithItsStamp(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w := next(t)
		var kept, rebuilt corev1.PodTemplateSpec
		for range 5 {
			res := w.ensure(w.secret(rapid.SampledFrom([]string{"on", "off"}).Draw(t, "flag")))
			for stored, template := range map[*corev1.PodTemplateSpec]*corev1.PodTemplateSpec{&kept: kept.DeepCopy(), &rebuilt: {}} {
				_, err := res.Stamp(ctx, template, "db")
				must(t, err)
				if template.Annotations["secretkit/digest.db"] == stored.Annotations["secretkit/digest.db"] {
					same(t, "a template with the same stamp", stored, template)
				}
				*stored = *template
			}
			if rapid.Bool().Draw(t, "edited") {
				w.edit(func(s *corev1.Secret) { delete(s.Data, "settings") })
			}
		}
	})
}

func TestCertificatesSayWhyTheyWereIssued(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	now, token := time.Now(), "1"
	leaf := pki.Leaf{Hosts: []string{"db.shop.svc"}}
	why := func() []string {
		ca := w.ensure(secretkit.Secret{Name: w.name + "-ca", Data: []policy.Entry{pki.CA{CommonName: "ca", Token: policy.Text(token), Now: now}.Entry()}})
		if ca.Rotation(pki.CACert).Stage == policy.Proposed {
			var err error
			ca, err = ca.Advance(ctx, pki.CACert)
			must(t, err)
		}
		issuer := pki.Issuer{CA: ca, Now: now}
		w.ensure(secretkit.Secret{Name: w.name, Data: []policy.Entry{issuer.Leaf(leaf), issuer.Bundle(pki.CACert)}})
		return told(t, w.stored().Annotations["secretkit/changes"])
	}
	why()
	leaf.Hosts = append(leaf.Hosts, "db-0.shop.svc")
	same(t, "a new host", "[tls.crt tls.key] HostsChanged", why()[0])
	leaf.Lifetime = 30 * 24 * time.Hour
	same(t, "a shorter life", "[tls.crt tls.key] SpecChanged", why()[0])
	for _, days := range []time.Duration{21, 40} {
		now = now.Add(days * 24 * time.Hour)
		same(t, "a renewal", "[tls.crt tls.key] Due", why()[0])
	}
	w.edit(func(s *corev1.Secret) { s.Data[pki.TLSCert], s.Data[pki.CACert] = []byte("damaged"), []byte("damaged") })
	same(t, "damage", []string{"[tls.crt tls.key ca.crt] Unusable"}, why())
	token = "2"
	same(t, "a new CA", []string{"[tls.crt tls.key ca.crt] CAChanged"}, why())
}

func TestEvidenceNeverFailsAWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("on"))
	w.edit(func(s *corev1.Secret) {
		s.Annotations["filler"] = ""
		size := 0
		for key, value := range s.Annotations {
			size += len(key) + len(value)
		}
		s.Annotations["filler"] = strings.Repeat("x", 256<<10-size)
	})
	same(t, "change", "updated: key settings Replaced (SourceChanged)", w.ensure(w.secret("off")).Change.String())
}

func TestWriteOfTheRecordAloneIsNoEvent(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Rotating("key", w.password, policy.Triggers{})}}
	w.ensure(want)
	recorder := events.NewFakeRecorder(1)
	w.Recorder = recorder
	want.Data[0].When.Token = policy.Text("1")
	same(t, "change", "updated: record", w.ensure(want).Change.String())
	same(t, "events", 0, len(recorder.Events))
}
