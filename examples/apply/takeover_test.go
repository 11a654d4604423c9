package main

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var shared = controlplane.Shared{Options: controlplane.Options{Scheme: newScheme(), CRDs: []string{"config/crd.yaml"}}}

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

func TestDeploymentManifestsAreValid(t *testing.T) {
	shared.Get(t).Create(t, "", "config/deploy.yaml")
}

// A world is the sample, in a namespace on the real server.
type world struct {
	*testing.T
	plane     *controlplane.ControlPlane
	namespace string

	mu  sync.Mutex
	log strings.Builder
}

func newWorld(t *testing.T) *world {
	w := &world{T: t, plane: shared.Get(t)}
	w.namespace = w.plane.Namespace(t)
	w.plane.Create(t, w.namespace, "config/sample.yaml")
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func get[T client.Object](w *world, name string, obj T) T {
	w.Helper()
	w.must(w.plane.Client.Get(w.Context(), client.ObjectKey{Namespace: w.namespace, Name: name}, obj))
	return obj
}

func (w *world) patch(name string, obj client.Object, patch string) {
	w.Helper()
	w.must(w.plane.Client.Patch(w.Context(), get(w, name, obj), client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (w *world) await(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("timed out waiting for %s; status: %+v", what, get(w, "shop", &Site{}).Status)
		}
	}
}

func (w *world) awaitReady() {
	w.Helper()
	w.await("the Site", func() bool {
		site := get(w, "shop", &Site{})
		ready := meta.FindStatusCondition(site.Status.Conditions, "Ready")
		return ready != nil && ready.Status == "True" && ready.ObservedGeneration == site.Generation
	})
}

// start runs the operator under exactly its role.
func (w *world) start() {
	options, repeated := managerOptions(), true
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", &repeated
	options.Logger = funcr.New(func(_, line string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.log.WriteString(line + "\n")
	}, funcr.Options{})
	mgr, err := ctrl.NewManager(w.plane.AsRole(w, "config/role.yaml"), options)
	w.must(err)
	w.must(setup(w.Context(), mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(w.Context()) }()
	w.Cleanup(func() { w.must(<-stopped) })
	w.awaitReady()
}

// runEarlierRelease is one reconcile of a plain operator, which applies everything.
func (w *world) runEarlierRelease(users ...string) {
	site := get(w, "shop", &Site{})
	owner := metav1ac.OwnerReference().WithAPIVersion(groupVersion.String()).WithKind("Site").WithName(site.Name).WithUID(site.UID).WithController(true)
	secret := func(name string, data map[string][]byte) *corev1ac.SecretApplyConfiguration {
		return corev1ac.Secret(name, w.namespace).WithOwnerReferences(owner).WithData(data)
	}
	password := []byte(rand.Text())
	sum := sha256.Sum256(fmt.Append(nil, password, get(w, "shop-token", &corev1.Secret{}).Data["token"], site.Spec.Config))
	web, err := deployment(site)
	w.must(err)
	web.WithOwnerReferences(owner).Spec.Template.WithAnnotations(map[string]string{"checksum/config": fmt.Sprintf("%x", sum)})
	configs := []runtime.ApplyConfiguration{
		secret("shop", map[string][]byte{"password": password}), web,
		corev1ac.ConfigMap("shop", w.namespace).WithOwnerReferences(owner).WithData(site.Spec.Config),
	}
	for _, user := range users {
		configs = append(configs, secret("shop-user-"+user, map[string][]byte{"username": []byte(user), "password": []byte(rand.Text())}))
	}
	for _, config := range configs {
		w.must(w.plane.Client.Apply(w.Context(), config, fieldOwner, client.ForceOwnership))
	}
}

func (w *world) passwords() map[string]string {
	var list corev1.SecretList
	w.must(w.plane.Client.List(w.Context(), &list, client.InNamespace(w.namespace)))
	all := map[string]string{}
	for _, s := range list.Items {
		all[s.Name] = string(s.Data["password"])
	}
	return all
}

func (w *world) pods() corev1.PodTemplateSpec {
	return get(w, "shop", &appsv1.Deployment{}).Spec.Template
}

func TestTakeOverChangesNoPasswordAndRollsNoPod(t *testing.T) {
	for name, change := range map[string]func(*world){
		"the ConfigMap":     func(w *world) { w.patch("shop", &Site{}, `{"spec":{"config":{"theme":"light"}}}`) },
		"the user's Secret": func(w *world) { w.patch("shop-token", &corev1.Secret{}, `{"stringData":{"token":"another"}}`) },
		"our Secret":        func(w *world) { w.patch("shop", &corev1.Secret{}, `{"stringData":{"password":"another"}}`) },
	} {
		t.Run("then a change of "+name, func(t *testing.T) {
			w := newWorld(t)
			w.runEarlierRelease("ann", "bob", "former")
			passwords, pods := w.passwords(), w.pods()

			w.start()
			if d := cmp.Diff(passwords, w.passwords()) + cmp.Diff(pods, w.pods()); d != "" {
				t.Fatalf("the take-over (-before +after):\n%s", d)
			}
			ann := get(w, "shop-user-ann", &corev1.Secret{})
			if ann.Type != corev1.SecretTypeBasicAuth || get(w, "shop", &corev1.ConfigMap{}).Labels["example.com/team"] != "payments" {
				t.Error("it has not taken the objects over")
			}
			w.mu.Lock()
			if log := w.log.String(); !strings.Contains(log, `"name"="shop-user-former"`) || !strings.Contains(log, "Unlabelled") {
				t.Errorf("the leftover is not in the log:\n%s", log)
			}
			w.mu.Unlock()

			// The server also counts a change of the Deployment's own annotations as a generation.
			generation := get(w, "shop", &appsv1.Deployment{}).Generation
			change(w)
			w.await("a rollout", func() bool { return !cmp.Equal(pods, w.pods()) })
			w.patch("shop", &Site{}, `{"spec":{"users":["ann","bob","cem"]}}`)
			w.awaitReady()
			d := get(w, "shop", &appsv1.Deployment{})
			if annotations := d.Spec.Template.Annotations; d.Generation != generation+1 || len(annotations) != 1 || annotations["secretkit/digest.content"] == "" {
				t.Errorf("%d rollouts, to the annotations %v", d.Generation-generation, annotations)
			}
		})
	}
}

func TestSampleKeepsASecretForEachUser(t *testing.T) {
	w := newWorld(t)
	w.start()
	want, pods := w.passwords(), w.pods()
	if len(want["shop-user-bob"]) != 32 {
		t.Fatal("a user has no password")
	}
	delete(want, "shop-user-bob")
	w.patch("shop", &Site{}, `{"spec":{"users":["ann"]}}`)
	w.awaitReady()
	w.await("the pruning", func() bool { return len(w.passwords()) == len(want) })
	if d := cmp.Diff(want, w.passwords()) + cmp.Diff(pods, w.pods()); d != "" {
		t.Errorf("after a user has left (-want +got):\n%s", d)
	}
}

func TestLostSecretHoldsUpNoOtherUser(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.must(w.plane.Client.Delete(t.Context(), get(w, "shop-user-ann", &corev1.Secret{})))
	w.patch("shop", &Site{}, `{"spec":{"users":["ann","cem"]}}`)
	w.await("the loss to be reported", func() bool {
		site := get(w, "shop", &Site{})
		ready := meta.FindStatusCondition(site.Status.Conditions, "Ready")
		return ready.Reason == "CredentialLost" && ready.ObservedGeneration == site.Generation
	})
	w.await("bob to go and cem to come", func() bool {
		all := w.passwords()
		return all["shop-user-bob"] == "" && all["shop-user-cem"] != ""
	})
	if w.passwords()["shop-user-ann"] != "" {
		t.Error("ann has a new password")
	}
}
