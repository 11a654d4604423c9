package main

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
)

func labelledSpec() ClusterSpec {
	return ClusterSpec{
		InheritedMetadata: metadata.Set{Labels: map[string]string{"team": "a"}, Annotations: map[string]string{"contact": "dba"}},
		Certificates: Certificates{SecretTemplate: metadata.Set{
			Labels: map[string]string{"tier": "pki"}, Annotations: map[string]string{"reload": "true"},
		}},
	}
}

// metadataOf leaves out what differs between any two clusters: the owner's UID,
// once checked, and the library's record and list of changes.
func (w *world) metadataOf(name string) metadata.Set {
	w.t.Helper()
	s, c := w.secret(name), w.cluster()
	if !metav1.IsControlledBy(s, c) || s.Labels[ownership.Label] != string(c.UID) || s.Annotations["secretkit/record"] == "" {
		w.t.Fatalf("%s is not marked as the cluster's: %v", name, s.ObjectMeta)
	}
	delete(s.Labels, ownership.Label)
	delete(s.Annotations, "secretkit/record")
	delete(s.Annotations, "secretkit/changes")
	return metadata.Set{Labels: s.Labels, Annotations: s.Annotations}
}

func TestFreshClusterHasEveryLayerOfMetadata(t *testing.T) {
	w := newWorld(t)
	w.create(labelledSpec())
	w.reconcile()
	for _, name := range allSecrets {
		want := labelledSpec().InheritedMetadata
		if slices.Contains(pkiSecrets, name) {
			maps.Copy(want.Labels, map[string]string{"tier": "pki", clusterLabel: "db", roleLabel: strings.TrimPrefix(name, "db-")})
			want.Annotations["reload"] = "true"
		}
		if name == "db-ca" {
			want.Labels[publishLabel] = "true"
		}
		if d := cmp.Diff(want, w.metadataOf(name)); d != "" {
			t.Errorf("%s (-want +got):\n%s", name, d)
		}
	}
}

// seedOldSecrets writes the Secrets of an operator that set no label or annotation.
func (w *world) seedOldSecrets(owners ...metav1.OwnerReference) {
	w.t.Helper()
	ca := newCA(w.t, w.now, nil, ecKey(w.t), nil)
	create := func(name string, kind corev1.SecretType, data map[string]string) {
		must(w.t, w.admin.Create(w.t.Context(), &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: owners}, Type: kind, StringData: data,
		}))
	}
	create("db-ca", corev1.SecretTypeOpaque, ca.data(w.t))
	create("db-server", corev1.SecretTypeTLS, ca.leafData(w.t, w.now, "db."+w.namespace+".svc", "db", "db."+w.namespace))
	create("db-replication", corev1.SecretTypeTLS, ca.leafData(w.t, w.now))
	create("db-app", corev1.SecretTypeBasicAuth, map[string]string{"username": "shop", "password": "old app"})
	create("db-superuser", corev1.SecretTypeBasicAuth, map[string]string{"username": "root", "password": "old root"})
}

func TestUpgradedClusterMatchesAFreshOne(t *testing.T) {
	for name, adopt := range map[string]bool{"with owner references": false, "with no metadata at all": true} {
		t.Run(name, func(t *testing.T) {
			fresh, old := newWorld(t), newWorld(t)
			fresh.create(labelledSpec())
			cluster := old.create(labelledSpec())
			old.edit(func(c *Cluster) { c.Annotations = map[string]string{rotateAnnotation: "from before"} })
			if adopt {
				old.seedOldSecrets()
			} else {
				old.seedOldSecrets(*metav1.NewControllerRef(cluster, groupVersion.WithKind("Cluster")))
			}
			before := old.data(allSecrets...)

			old.start(adopt)
			fresh.await(outcome.ReasonReconciled)
			old.await(outcome.ReasonReconciled)
			for _, name := range allSecrets {
				if d := cmp.Diff(fresh.metadataOf(name), old.metadataOf(name)); d != "" {
					t.Errorf("%s (-fresh +upgraded):\n%s", name, d)
				}
			}

			old.edit(func(c *Cluster) {
				c.Spec.InheritedMetadata.Labels, c.Spec.Certificates.SecretTemplate.Labels = nil, nil
			})
			old.await(outcome.ReasonReconciled)
			for _, name := range allSecrets {
				if got := old.metadataOf(name); got.Labels["team"]+got.Labels["tier"] != "" || got.Annotations["contact"] != "dba" {
					t.Errorf("after the labels' removal %s has %v", name, got)
				}
			}
			if d := cmp.Diff(before, old.data(allSecrets...)); d != "" {
				t.Errorf("data (-before +after):\n%s", d)
			}
		})
	}
}

func TestUnownedSecretsAreLeftWithoutAdopt(t *testing.T) {
	w := newWorld(t)
	w.create(labelledSpec())
	w.seedOldSecrets()
	w.reconcile()
	w.expect(outcome.ReasonNotOwned, "db-ca")
	if writes := w.takeWrites(); !slices.Equal(writes, []string{"PUT clusters/db/status"}) {
		t.Errorf("writes: %q", writes)
	}
}

func clashingSpec() ClusterSpec {
	spec := labelledSpec()
	spec.Certificates.SecretTemplate.Labels[roleLabel] = "mine"
	return spec
}

func TestClashWarnsOnce(t *testing.T) {
	w := newWorld(t)
	unreported := w.create(clashingSpec())
	expectWarnings := func(want int, key string) {
		t.Helper()
		got := slices.DeleteFunc(w.takeEvents(), func(e string) bool { return !strings.HasPrefix(e, "Warning") })
		if len(got) != want || want > 0 && (!strings.Contains(got[0], key) || strings.Contains(got[0], ";")) {
			t.Fatalf("warnings %q, want %d, about %q alone", got, want, key)
		}
	}
	w.reconcile()
	w.reconcile(unreported)
	w.reconcile()
	expectWarnings(1, roleLabel)
	if got := w.secret("db-server").Labels[roleLabel]; got != "server" {
		t.Errorf("the operator's label is %q", got)
	}

	// Neither another edit nor a spell of failure repeats it.
	for _, ca := range []string{"missing", ""} {
		w.edit(func(c *Cluster) { c.Spec.Certificates.CASecretName = ca })
		w.reconcile()
	}
	expectWarnings(0, "")

	w.edit(func(c *Cluster) { c.Spec.Certificates.SecretTemplate.Labels["team"] = "b" })
	w.reconcile()
	expectWarnings(1, "team")

	w.edit(func(c *Cluster) { c.Spec = labelledSpec() })
	w.reconcile()
	expectWarnings(0, "")
	if clashes := w.cluster().Status.Clashes; len(clashes) > 0 {
		t.Errorf("the status still has %q", clashes)
	}
}

func TestRestartWritesNothing(t *testing.T) {
	w := newWorld(t)
	w.create(clashingSpec())
	stop := w.start(false)
	w.await(outcome.ReasonReconciled)
	eventually(t, "the CA is published and the clash reported", func() bool { return w.find("db-ca-public") != nil && len(w.warnings()) > 0 })
	stop()
	// Events leave in the background, so the next manager gets a client of its own.
	next := newWorld(t)
	next.namespace = w.namespace // its requests are counted here, and its admin works elsewhere
	next.start(false)

	// Each controller has one worker, which is done with db before a later object.
	for _, name := range []string{"first", "second"} {
		must(t, next.admin.Create(t.Context(), &Cluster{ObjectMeta: metav1.ObjectMeta{Name: name}}))
		eventually(t, "a later cluster's CA is published", func() bool { return next.find(name+"-ca-public") != nil })
	}
	if writes := next.takeWrites(); len(writes) > 0 {
		t.Errorf("writes: %q", writes)
	}
	if got := w.warnings(); len(got) != 1 {
		t.Errorf("warnings: %q", got)
	}
}

func TestBadSpecWritesNoSecret(t *testing.T) {
	for cause, certificates := range map[string]Certificates{
		`dnsNames[1]: "db example" is not a DNS name`: {DNSNames: []string{"ok.example.com", "db example"}},
		"is an IP address":                            {DNSNames: []string{"192.0.2.1"}},
		"the operator writes secret":                  {CASecretName: "db-server"},
		"spec.certificates.secretTemplate":            {SecretTemplate: metadata.Set{Labels: map[string]string{"cost centre": "R&D"}}},
		"Company CA":                                  {CASecretName: "Company CA"},
	} {
		t.Run(cause, func(t *testing.T) {
			w := newWorld(t)
			w.create(ClusterSpec{Certificates: certificates})
			if _, err := w.tryReconcile(); !errors.Is(err, reconcile.TerminalError(nil)) {
				t.Errorf("got %v, want a terminal error", err)
			}
			w.expect(outcome.ReasonInvalidInput, cause)
			if writes := w.takeWrites(); !slices.Equal(writes, []string{"PUT clusters/db/status"}) {
				t.Errorf("writes: %q", writes)
			}
		})
	}
}

func TestManifestsAndALongName(t *testing.T) {
	w := newWorld(t)
	w.plane.Create(t, w.namespace, "config/sample.yaml")
	long := "7." + strings.Repeat("x", 251)
	must(t, w.admin.Create(t.Context(), &Cluster{ObjectMeta: metav1.ObjectMeta{Name: long}}))
	w.start(false)

	for _, name := range []string{"orders", long} {
		c := &Cluster{}
		eventually(t, "the cluster is ready", func() bool {
			must(t, w.admin.Get(t.Context(), client.ObjectKey{Name: name}, c))
			return meta.IsStatusConditionTrue(c.Status.Conditions, "Ready")
		})
		must(t, handshake(w.now, metadata.ShortName(name), w.secret(c.secretName("server")).Data, w.secret(c.secretName("replication")).Data))
	}
	eventually(t, "both have five Secrets and a public copy", func() bool {
		var list corev1.SecretList
		must(t, w.admin.List(t.Context(), &list))
		return len(list.Items) == 12
	})
	deployOnce.Do(func() { w.plane.Create(t, w.namespace, "config/deploy.yaml") })
}

// deployOnce lets -count repeat a test that creates cluster-wide objects.
var deployOnce sync.Once
