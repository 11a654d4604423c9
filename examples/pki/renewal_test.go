package main

import (
	"bytes"
	"crypto/x509"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
)

func (w *world) certificate(name string) *x509.Certificate {
	w.t.Helper()
	data := w.secret(name).Data
	if name == "db-ca" {
		return firstCertificate(w.t, data["ca.crt"])
	}
	return firstCertificate(w.t, data["tls.crt"])
}

func TestTwoYearsWithRestarts(t *testing.T) {
	w := newWorld(t)
	w.create(ClusterSpec{})
	w.reconcile()
	start, lasting := w.now, w.data("db-app", "db-superuser")
	caKey := w.secret("db-ca").Data["ca.key"]

	certs, renewals, steps := map[string]*x509.Certificate{}, map[string]int{}, 0
	for _, name := range pkiSecrets {
		certs[name] = w.certificate(name)
	}
	// A new name on day 40 takes the server's renewals out of step with the CA's.
	renamed := start.Add(40 * day)
	for w.now.Before(start.Add(730 * day)) {
		steps++
		if w.now.Equal(renamed) {
			w.edit(func(c *Cluster) { c.Spec.Certificates.DNSNames = []string{"db.example.com"} })
		}
		server, replica := w.secret("db-server"), w.secret("db-replication")
		oldCA := w.secret("db-ca")
		must(t, w.handshake())
		w.takeWrites()
		w.takeEvents()

		res := w.reconcile()

		changed, next := false, w.now.Add(1000*day)
		for _, name := range pkiSecrets {
			was, is := certs[name], w.certificate(name)
			due := !w.now.Before(was.NotAfter.Add(-7*day)) || name == "db-server" && w.now.Equal(renamed)
			if renewed := !is.Equal(was); renewed != due {
				t.Fatalf("%s, %s before its expiry: renewed = %t", name, was.NotAfter.Sub(w.now), renewed)
			}
			if due {
				certs[name], changed = is, true
				renewals[name]++
				if left := is.NotAfter.Sub(w.now); left != 90*day {
					t.Fatalf("%s lasts %s", name, left)
				}
			}
			if at := is.NotAfter.Add(-7 * day); at.Before(next) {
				next = at
			}
		}
		if got := w.now.Add(res.RequeueAfter); !got.Equal(next) {
			t.Fatalf("it comes back at %s, want %s", got, next)
		}
		if changed {
			// Pods see a new Secret at different times.
			must(t, handshake(w.now, "db", server.Data, w.secret("db-replication").Data))
			must(t, handshake(w.now, "db", w.secret("db-server").Data, replica.Data))
			w.takeWrites()
			w.takeEvents()
			w.reconcile(oldCA, server, replica)
			w.reconcile(server, replica)
			w.reconcile()
		}
		if extra := append(w.takeWrites(), w.takeEvents()...); len(extra) > 0 {
			t.Fatalf("with nothing due at %s: %q", w.now, extra)
		}
		must(t, w.handshake())

		// Every twentieth day, and the last second before and the first of each renewal.
		stops := []time.Time{start.Add(w.now.Sub(start).Truncate(20*day) + 20*day), next.Add(-time.Second), next}
		w.now = slices.MinFunc(slices.DeleteFunc(stops, func(at time.Time) bool { return !at.After(w.now) }), time.Time.Compare)
	}

	t.Logf("%d steps, renewals %v", steps, renewals)
	// Every 83 days; for the server, on day 40 and every 83 days from then.
	if d := cmp.Diff(map[string]int{"db-ca": 8, "db-replication": 8, "db-server": 9}, renewals); d != "" {
		t.Errorf("renewals (-want +got):\n%s", d)
	}
	if !maps.Equal(lasting, w.data("db-app", "db-superuser")) || !bytes.Equal(caKey, w.secret("db-ca").Data["ca.key"]) {
		t.Error("a password or the CA's key changed")
	}
}

func TestOutagePastExpiryKeepsTheCAsKey(t *testing.T) {
	w := newWorld(t)
	w.create(ClusterSpec{})
	w.reconcile()
	key := w.secret("db-ca").Data["ca.key"]

	w.now = w.now.Add(200 * day)
	if w.handshake() == nil {
		t.Fatal("expired certificates passed the handshake")
	}
	w.reconcile()
	must(t, w.handshake())
	if !bytes.Equal(key, w.secret("db-ca").Data["ca.key"]) {
		t.Error("the CA's key changed")
	}
}

func TestDeletedCAOrPasswordIsRefusedUntilItIsRestored(t *testing.T) {
	for _, name := range []string{"db-ca", "db-app", "db-superuser"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.create(ClusterSpec{})
			w.reconcile()
			backup, data := w.secret(name), w.data(allSecrets...)
			must(t, w.admin.Delete(t.Context(), backup))
			w.takeWrites()

			w.reconcile()
			w.expect(outcome.ReasonCredentialLost, name)
			if writes := w.takeWrites(); !slices.Equal(writes, []string{"PUT clusters/db/status"}) {
				t.Errorf("writes: %q", writes)
			}

			backup.UID, backup.ResourceVersion = "", ""
			must(t, w.admin.Create(t.Context(), backup))
			w.reconcile()
			w.expect(outcome.ReasonReconciled, "")
			if !maps.Equal(data, w.data(allSecrets...)) {
				t.Error("a value changed")
			}
		})
	}
}

func TestStaleCASignsNothing(t *testing.T) {
	w := newWorld(t)
	w.create(ClusterSpec{})
	w.reconcile()
	old, oldCluster := w.secret("db-ca"), w.cluster()

	must(t, w.admin.Delete(t.Context(), old))
	w.edit(func(c *Cluster) { delete(c.Annotations, "secretkit/issued.db-ca") }) // This allows a new CA.
	w.reconcile()
	if w.certificate("db-server").CheckSignatureFrom(w.certificate("db-ca")) != nil {
		t.Fatal("the server's certificate did not follow the new CA")
	}
	must(t, w.admin.Delete(t.Context(), w.secret("db-replication")))
	w.takeWrites()

	// To the old CA the server is due, and the replica absent. The Cluster is stale too, because
	// its annotation would show that the CA is.
	res := w.reconcile(old, oldCluster)
	if writes := w.takeWrites(); len(writes) > 0 || res.RequeueAfter != time.Second {
		t.Fatalf("it wrote %q and comes back in %s, want no write and a second", writes, res.RequeueAfter)
	}
	w.reconcile()
	must(t, w.handshake())
}

func TestDNSNames(t *testing.T) {
	w := newWorld(t)
	w.create(ClusterSpec{})
	w.reconcile()
	oldSpec, others := w.cluster(), w.data("db-ca", "db-replication")
	setNames := func(names ...string) {
		w.edit(func(c *Cluster) { c.Spec.Certificates.DNSNames = names })
	}

	setNames("a.example.com", "*.b.example.com")
	w.reconcile()
	cert := w.certificate("db-server")
	must(t, cert.VerifyHostname("a.example.com"))
	must(t, cert.VerifyHostname("x.b.example.com"))

	w.reconcile(oldSpec)
	if !cert.Equal(w.certificate("db-server")) {
		t.Fatal("a stale spec renewed the certificate")
	}
	setNames("*.b.example.com", " A.Example.com. ", "a.example.com", "db")
	w.reconcile()
	if !cert.Equal(w.certificate("db-server")) {
		t.Fatal("the same names, spelt otherwise, renewed the certificate")
	}
	setNames()
	w.reconcile()
	if w.certificate("db-server").VerifyHostname("a.example.com") == nil {
		t.Error("a removed name is still certified")
	}
	if !maps.Equal(others, w.data("db-ca", "db-replication")) {
		t.Error("the server's names changed another Secret")
	}
}

func TestDamagedSecrets(t *testing.T) {
	const lost = outcome.ReasonCredentialLost
	stranger := newCA(t, time.Now(), nil, ecKey(t), nil)
	for name, tc := range map[string]struct {
		secret, key, value string // an empty value removes the key
		reason, refusal    string
		leavesStay         bool
	}{
		"leaf without its key":       {secret: "db-server", key: "tls.key", value: " "},
		"leaf with another key":      {secret: "db-server", key: "tls.key", value: pkcs8(t, stranger.key)},
		"leaf trusts another CA":     {secret: "db-server", key: "ca.crt", value: stranger.pem(), leavesStay: true},
		"CA without its certificate": {secret: "db-ca", key: "ca.crt", reason: lost, refusal: `"ca.crt" was issued`, leavesStay: true},
		"CA without its key":         {secret: "db-ca", key: "ca.key", reason: lost, refusal: `"ca.key" was issued`, leavesStay: true},
		"CA with another key":        {secret: "db-ca", key: "ca.key", value: pkcs8(t, stranger.key), reason: outcome.ReasonPreconditionsNotMet, refusal: "does not match", leavesStay: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.create(ClusterSpec{})
			w.reconcile()
			cert, s := w.certificate("db-server"), w.secret(tc.secret)
			if s.Data[tc.key] = []byte(tc.value); tc.value == "" {
				delete(s.Data, tc.key)
			}
			must(t, w.admin.Update(t.Context(), s))
			w.takeWrites()

			w.reconcile()
			must(t, w.handshake())
			if stayed := cert.Equal(w.certificate("db-server")); stayed != tc.leavesStay {
				t.Errorf("the server's certificate stayed = %t", stayed)
			}
			if tc.refusal == "" {
				w.expect(outcome.ReasonReconciled, "")
				return
			}
			w.expect(tc.reason, tc.refusal)
			if writes := strings.Join(w.takeWrites(), ", "); writes != "PUT clusters/db/status" {
				t.Errorf("writes: %s", writes)
			}
		})
	}
}

func TestAppPasswordRotatesOnceForEachRequest(t *testing.T) {
	w := newWorld(t)
	w.create(ClusterSpec{})
	w.reconcile()
	others := w.data("db-ca", "db-server", "db-replication", "db-superuser")
	// expect checks the Secret and the status, also after reconciles with a stale cache.
	expect := func(stage policy.Stage, passwords map[string]string, stale ...client.Object) {
		t.Helper()
		for _, obj := range stale {
			w.reconcile(obj)
		}
		w.reconcile()
		passwords["db-app/username"] = roleApp
		if d := cmp.Diff(passwords, w.data("db-app")); d != "" {
			t.Fatalf("in the stage %q (-want +got):\n%s", stage, d)
		}
		if got := w.cluster().Status.AppPassword; got.Stage != stage || (got.WaitingFor == "") != (stage == "") {
			t.Fatalf("the status is %+v, want the stage %q", got, stage)
		}
		w.expect(outcome.ReasonReconciled, "")
	}
	// wait checks that the stage lasts for exactly delay, and that the operator comes back then.
	wait := func(delay time.Duration) {
		t.Helper()
		w.takeWrites()
		w.now = w.now.Add(delay - time.Second)
		if res, writes := w.reconcile(), w.takeWrites(); res.RequeueAfter != time.Second || len(writes) > 0 {
			t.Fatalf("a second before the stage ends, it wrote %q and comes back in %s", writes, res.RequeueAfter)
		}
		w.now = w.now.Add(time.Second)
		w.reconcile()
	}

	for _, token := range []string{"1", "2027-01-01", "1"} {
		oldCluster, old := w.cluster(), w.secret("db-app")
		w.edit(func(c *Cluster) { c.Annotations[rotateAnnotation] = token })
		w.reconcile()
		was, next := string(old.Data["password"]), w.data("db-app")["db-app/password.next"]
		if len(next) != 32 || next == was {
			t.Fatalf("request %q gave no new password", token)
		}
		expect(policy.Proposed, map[string]string{"db-app/password": was, "db-app/password.next": next}, old, oldCluster)
		wait(serverDelay)
		expect(policy.Published, map[string]string{"db-app/password": next, "db-app/password.previous": was}, old, oldCluster)
		wait(clientDelay)
		expect("", map[string]string{"db-app/password": next}, old, oldCluster)
		if origins, left := w.secret("db-app").Annotations["secretkit/origins"]; left {
			t.Fatalf("the rotation left the origins %s", origins)
		}
	}

	app := w.data("db-app")
	w.edit(func(c *Cluster) { delete(c.Annotations, rotateAnnotation) })
	w.reconcile()
	if !maps.Equal(app, w.data("db-app")) {
		t.Error("removing the annotation changed the password")
	}
	if !maps.Equal(others, w.data("db-ca", "db-server", "db-replication", "db-superuser")) {
		t.Error("a rotation changed another Secret")
	}
}
