package main

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

const day = 24 * time.Hour

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// runStatefulSets runs Kubernetes' own StatefulSet controller. It holds a lease, so that it ends
// with the API server even if the test is killed.
func runStatefulSets(t *testing.T, plane *controlplane.ControlPlane) {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	must(t, os.WriteFile(kubeconfig, plane.Env.KubeConfig, 0o600))
	cmd := exec.CommandContext(t.Context(), controlplane.Program(t, "kube-controller-manager"), "--kubeconfig="+kubeconfig,
		"--controllers=statefulset", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000",
		"--leader-elect-lease-duration=90s", "--leader-elect-renew-deadline=60s")
	must(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The context has killed it.
}

// A world is a namespace with the sample Cluster. It calls the reconciler under exactly
// config/role.yaml, and plays the kubelet: a server reads its files once, when it starts.
type world struct {
	t          *testing.T
	admin      client.Client
	reconciler *Reconciler
	now        time.Time

	result  ctrl.Result               // of the last reconcile
	loaded  map[types.UID]policy.Data // by each server that was ever started
	running []corev1.Pod
}

func newWorld(t *testing.T, plane *controlplane.ControlPlane) *world {
	namespace := plane.Namespace(t)
	operator, err := client.New(plane.AsRole(t, "config/role.yaml"), client.Options{Scheme: newScheme()})
	must(t, err)
	w := &world{t: t, admin: client.NewNamespacedClient(plane.Client, namespace), now: time.Now(), loaded: map[types.UID]policy.Data{}}
	w.reconciler = &Reconciler{Writer: &secretkit.Writer{Client: operator, Live: operator}, Now: func() time.Time { return w.now }}
	plane.Create(t, namespace, "config/sample.yaml")
	t.Cleanup(func() { must(t, w.admin.DeleteAllOf(context.Background(), &Cluster{})) })
	w.settle()
	return w
}

func get[T any, P interface {
	*T
	client.Object
}](w *world, name string) P {
	w.t.Helper()
	obj := P(new(T))
	must(w.t, w.admin.Get(w.t.Context(), client.ObjectKey{Name: name}, obj))
	return obj
}

func (w *world) cluster() *Cluster { return get[Cluster](w, "orders") }

func (w *world) data(role string) policy.Data { return get[corev1.Secret](w, "orders-"+role).Data }

func (w *world) ready() *metav1.Condition {
	return meta.FindStatusCondition(w.cluster().Status.Conditions, "Ready")
}

func (w *world) edit(change func(*Cluster)) {
	c := w.cluster()
	change(c)
	must(w.t, w.admin.Update(w.t.Context(), c))
}

// setFinalizers takes a JSON list. A pod with a finalizer goes on running when it is deleted.
func (w *world) setFinalizers(pod, list string) {
	patch := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":`+list+`}}`))
	must(w.t, w.admin.Patch(w.t.Context(), get[corev1.Pod](w, pod), patch))
}

func (w *world) reconcile() {
	w.t.Helper()
	var err error
	w.result, err = w.reconciler.Reconcile(w.t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(w.cluster())})
	must(w.t, err)
}

// until reconciles and starts pods until done, and checks the servers after each round.
func (w *world) until(what string, done func() bool) {
	w.t.Helper()
	eventually(w.t, what, func() bool {
		w.reconcile()
		w.startPods()
		w.checkServers()
		return done()
	})
}

// settle waits until the StatefulSet has rolled out, and a further reconcile leaves it alone.
func (w *world) settle() {
	w.t.Helper()
	var last int64
	w.until("the StatefulSet has rolled out", func() bool {
		set, was := get[appsv1.StatefulSet](w, "orders"), last
		last = 0
		s, want := set.Status, *set.Spec.Replicas
		if s.ObservedGeneration == set.Generation && s.CurrentRevision == s.UpdateRevision && s.Replicas == want && s.ReadyReplicas == want {
			last = set.Generation
		}
		return last != 0 && last == was
	})
}

func (w *world) startPods() {
	var pods corev1.PodList
	must(w.t, w.admin.List(w.t.Context(), &pods, client.MatchingLabels(w.cluster().podLabels())))
	w.running = pods.Items
	for _, pod := range pods.Items {
		if w.loaded[pod.UID] != nil {
			continue
		}
		files := policy.Data{}
		for _, volume := range pod.Spec.Volumes {
			for key, value := range get[corev1.Secret](w, volume.Secret.SecretName).Data {
				if items := volume.Secret.Items; items == nil || slices.ContainsFunc(items, func(i corev1.KeyToPath) bool { return i.Key == key }) {
					files[key] = value
				}
			}
		}
		w.loaded[pod.UID] = files
		running := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`))
		must(w.t, client.IgnoreNotFound(w.admin.Status().Patch(w.t.Context(), &pod, running)))
	}
}

// checkServers fails unless each server could restart, is trusted by every server and by a new
// client, and signs tokens that every server accepts.
func (w *world) checkServers() {
	w.t.Helper()
	stored, clients := w.data("tls"), w.data("client")
	for _, pod := range w.running {
		files := w.loaded[pod.UID]
		if stored[pod.Name+".p12"] == nil {
			w.t.Fatalf("%s runs, and its keystore is gone", pod.Name)
		}
		w.verify(pod.Name, files, clients, string(clients["host"]), x509.ExtKeyUsageServerAuth)
		for _, peer := range w.running {
			w.verify(pod.Name, files, w.loaded[peer.UID], pod.Name+"."+pod.Spec.Subdomain+"."+pod.Namespace+".svc", x509.ExtKeyUsageServerAuth)
			w.verify(pod.Name, files, w.loaded[peer.UID], "", x509.ExtKeyUsageClientAuth)
			if !strings.Contains(string(w.loaded[peer.UID][publicKeys]), w.publicKeyOf(files[signingKey])) {
				w.t.Fatalf("%s refuses the tokens of %s", peer.Name, pod.Name)
			}
		}
	}
}

func (w *world) verify(pod string, own, peer policy.Data, host string, usage x509.ExtKeyUsage) {
	w.t.Helper()
	pair, err := tls.X509KeyPair(own[pod+".crt"], own[pod+".key"])
	must(w.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(peer[pki.CACert])
	if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: w.now, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
		w.t.Fatalf("the certificate of %s is refused: %v", pod, err)
	}
}

func (w *world) publicKeyOf(private []byte) string {
	block, _ := pem.Decode(private)
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	must(w.t, err)
	der, err := x509.MarshalPKIXPublicKey(key.(crypto.Signer).Public())
	must(w.t, err)
	return string(pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: der}))
}
