package main

import (
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

func TestOnARealAPIServer(t *testing.T) {
	shared := controlplane.Shared{Options: controlplane.Options{Scheme: newScheme(), CRDs: []string{"config/crd.yaml"}}}
	t.Cleanup(shared.Stop)
	plane := shared.Get(t)
	runStatefulSets(t, plane)
	t.Parallel() // only now, because secrettest.Check changes the environment
	t.Run("servers", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, *world){
			"scaling restarts no pod":              testScaling,
			"renewals reach a pod that came later": testRenewal,
			"a new CA waits for every pod":         testNewCA,
			"an old signing key outlasts tokens":   testNewSigningKey,
			"mistakes in the spec":                 testMistakes,
			"a lost Secret":                        testLoss,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, newWorld(t, plane))
			})
		}
	})
	// This comes last, because its manager and its webhook act on every namespace.
	t.Run("the whole operator", func(t *testing.T) { testOperatorWithItsWebhook(t, plane) })
}

func (w *world) wantStarts(want int) {
	w.t.Helper()
	if len(w.loaded) != want {
		w.t.Fatalf("%d pods have been started, want %d", len(w.loaded), want)
	}
}

// scaleAwaySlowly leaves orders-2 terminating, until its finalizers are removed.
func (w *world) scaleAwaySlowly() {
	w.setFinalizers("orders-2", `["example.com/slow"]`)
	w.edit(func(c *Cluster) { c.Spec.Replicas = 2 })
	w.until("orders-2 terminates", func() bool { return get[corev1.Pod](w, "orders-2").DeletionTimestamp != nil })
}

func testScaling(t *testing.T, w *world) {
	files := slices.Sorted(maps.Keys(w.loaded[w.running[0].UID]))
	want := "ca.crt orders-0.crt orders-0.key orders-0.p12 orders-1.crt orders-1.key orders-1.p12 orders-2.crt orders-2.key orders-2.p12 " +
		"password.scram signing.key signing.pub store-password truststore.p12"
	if got := strings.Join(files, " "); got != want {
		t.Errorf("a server has the files %s", got)
	}
	before := w.data("tls")
	w.edit(func(c *Cluster) { c.Spec.Replicas = 5 })
	w.settle()
	w.scaleAwaySlowly()
	w.reconcile()
	if !maps.EqualFunc(before, w.data("tls"), bytes.Equal) {
		t.Errorf("with three pods left, the Secret has changed, and has %v", w.data("tls"))
	}
	w.setFinalizers("orders-2", "null")
	w.settle()
	if left := w.data("tls"); len(left) != len(before)-3 {
		t.Errorf("with two pods left, the Secret has %v", left)
	}
	w.wantStarts(5)
}

// By itself, the certificate of orders-3 would be renewed between two rollouts, and expire in the pod.
func testRenewal(t *testing.T, w *world) {
	start := w.now
	w.now = start.Add(20 * day)
	w.edit(func(c *Cluster) { c.Spec.Replicas = 4 })
	w.settle()
	for renewals := 1; renewals <= 2; renewals++ {
		w.now = w.now.Add(w.result.RequeueAfter)
		if days := int(w.now.Sub(start).Round(day) / day); days != 60*renewals {
			t.Fatalf("it comes back on day %d, want %d", days, 60*renewals)
		}
		w.settle()
		w.wantStarts(4 + 4*renewals)
	}
}

func testNewCA(t *testing.T, w *world) {
	old := w.data("ca")[pki.CACert]
	app := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "app"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: "example.com/app",
		EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: "orders-client"}}}},
	}}}}
	must(t, w.admin.Create(t.Context(), app))
	w.scaleAwaySlowly()

	w.edit(func(c *Cluster) { c.Annotations[rotateCA] = "2" })
	w.until("the CA is proposed", func() bool { return w.cluster().Status.CA.Stage == policy.Proposed })
	w.setFinalizers("orders-2", "null")
	w.until("the CA waits for the client", func() bool { return strings.Contains(w.cluster().Status.CA.WaitingFor, "/app ") })
	if !bytes.Equal(old, w.data("ca")[pki.CACert]) {
		t.Fatal("the new CA signs, and a client does not trust it")
	}
	must(t, w.admin.Delete(t.Context(), app))
	w.until("the CA is published", func() bool { return w.cluster().Status.CA.Stage == policy.Published })
	w.edit(func(c *Cluster) { c.Spec.Replicas = 3 })
	w.until("the CA is replaced", func() bool { return w.cluster().Status.CA.Stage == "" })
	w.settle()
	for _, pod := range w.running {
		if bytes.Contains(w.loaded[pod.UID][pki.CACert], old) {
			t.Errorf("%s still trusts the old CA", pod.Name)
		}
	}
}

func testNewSigningKey(t *testing.T, w *world) {
	old := w.publicKeyOf(w.data("auth")[signingKey])
	acceptsOld := func(pod corev1.Pod) bool { return strings.Contains(string(w.loaded[pod.UID][publicKeys]), old) }
	w.edit(func(c *Cluster) { c.Annotations[rotateSigningKey] = "2" })
	w.until("only the tokens are left", func() bool { return strings.Contains(w.cluster().Status.SigningKey.WaitingFor, "timer") })

	w.now = w.now.Add(tokenLifetime - time.Minute)
	w.settle()
	if !acceptsOld(w.running[0]) {
		t.Fatal("a token that has not expired is refused")
	}
	w.now = w.now.Add(2 * time.Minute)
	w.until("no server accepts the old key", func() bool { return len(w.running) == 3 && !slices.ContainsFunc(w.running, acceptsOld) })
}

// No webhook runs here, so the mistakes reach the reconciler.
func testMistakes(t *testing.T, w *world) {
	w.edit(func(c *Cluster) {
		c.Spec.ClientTemplates["broken"] = "{{ .pasword }}"
		c.Spec.Replicas = 4
	})
	w.settle()
	if message := w.ready().Message; !strings.Contains(message, `"broken"`) {
		t.Errorf("the condition says: %s", message)
	}
	w.now = w.now.Add(61 * day)
	w.settle()
	w.wantStarts(8)

	w.edit(func(c *Cluster) { c.Spec.TrustedCAs = "?" })
	w.settle()
	if message := w.ready().Message; !strings.Contains(message, "not PEM") {
		t.Errorf("the condition says: %s", message)
	}
	w.now = w.now.Add(61 * day)
	w.settle()
	w.wantStarts(12)

	partner, err := policy.Decide(t.Context(), policy.Stored{}, []policy.Entry{pki.CA{CommonName: "partner"}.Entry()})
	must(t, err)
	w.edit(func(c *Cluster) {
		c.Spec.TrustedCAs = string(partner.Data[pki.CACert])
		c.Spec.ClientTemplates = map[string]string{"login": "{{ .username }}:{{ .password }}"}
	})
	w.settle()
	clients := w.data("client")
	if !bytes.Contains(w.loaded[w.running[0].UID][pki.CACert], partner.Data[pki.CACert]) || bytes.Contains(clients[pki.CACert], partner.Data[pki.CACert]) {
		t.Error("the servers, and only they, should trust the partner's CA")
	}
	if string(clients["login"]) != "app:"+string(w.data("auth")[passwordKey]) || clients["DATABASE_URL"] != nil {
		t.Errorf("the clients' Secret does not follow the templates: %v", clients)
	}
	if ready := w.ready(); ready.Status != metav1.ConditionTrue {
		t.Errorf("the condition says: %s", ready.Message)
	}
}

func testLoss(t *testing.T, w *world) {
	for _, name := range []string{"orders-ca", "orders-auth"} {
		backup, generation := get[corev1.Secret](w, name), get[appsv1.StatefulSet](w, "orders").Generation
		must(t, w.admin.Delete(t.Context(), backup))
		w.reconcile()
		if ready := w.ready(); ready.Reason != outcome.ReasonCredentialLost || !strings.Contains(ready.Message, name) {
			t.Errorf("without %s, the condition is %s: %s", name, ready.Reason, ready.Message)
		}
		backup.UID, backup.ResourceVersion = "", ""
		must(t, w.admin.Create(t.Context(), backup))
		w.settle()
		if get[appsv1.StatefulSet](w, "orders").Generation != generation {
			t.Errorf("losing and restoring %s changed the StatefulSet", name)
		}
	}
	for _, name := range []string{"orders-tls", "orders-client"} {
		must(t, w.admin.Delete(t.Context(), get[corev1.Secret](w, name)))
	}
	w.settle()
	w.wantStarts(6)
}
