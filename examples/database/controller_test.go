package main

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var shared = controlplane.Shared{Options: controlplane.Options{Scheme: newScheme(), CRDs: []string{"config/crd.yaml"}}}

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A memoryServer loads each certificate at once. make demo runs the operator against a real one.
type memoryServer struct {
	mu       sync.Mutex
	accepted [][]byte
}

func (m *memoryServer) SetPasswords(_ context.Context, _ Login, passwords [][]byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.accepted = passwords
	return nil
}

func (m *memoryServer) LoadCertificate(context.Context, Login, []byte) (bool, error) {
	return true, nil
}

func (m *memoryServer) accepts(passwords ...[]byte) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.EqualFunc(m.accepted, passwords, bytes.Equal)
}

func TestSampleRotatesUnderItsRole(t *testing.T) {
	plane, server, ctx := shared.Get(t), &memoryServer{}, t.Context()
	namespace := plane.Namespace(t)
	admin := client.NewNamespacedClient(plane.Client, namespace)
	options, repeated := managerOptions(), true
	options.Logger, options.Metrics.BindAddress, options.Controller.SkipNameValidation = logr.Discard(), "0", &repeated
	mgr, err := ctrl.NewManager(plane.AsRole(t, "config/role.yaml"), options)
	must(t, err)
	must(t, newReconciler(mgr, server).SetupWithManager(ctx, mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	t.Cleanup(func() { must(t, <-stopped) })

	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	patch := func(obj client.Object, text string) {
		must(t, admin.Patch(ctx, obj, client.RawPatch(types.MergePatchType, []byte(text))))
	}
	data := func(role string) map[string][]byte {
		var secret corev1.Secret
		must(t, client.IgnoreNotFound(admin.Get(ctx, client.ObjectKey{Name: "orders-" + role}, &secret)))
		return secret.Data
	}
	await := func(what string, done func() bool) {
		t.Helper()
		for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("timed out waiting until %s", what)
			}
		}
	}
	awaitCondition := func(reason, message string) {
		t.Helper()
		await("it is "+reason, func() bool {
			var db Database
			must(t, admin.Get(ctx, client.ObjectKey{Name: "orders"}, &db))
			ready := meta.FindStatusCondition(db.Status.Conditions, "Ready")
			return ready != nil && ready.Reason == reason && strings.Contains(ready.Message, message)
		})
	}

	plane.Create(t, namespace, "config/sample.yaml")
	awaitCondition(outcome.ReasonPreconditionsNotMet, "the server is not ready")
	must(t, admin.Status().Patch(ctx, &appsv1.StatefulSet{ObjectMeta: named("orders")}, client.RawPatch(types.MergePatchType, []byte(`{"status":{"replicas":1,"readyReplicas":1}}`))))
	awaitCondition(outcome.ReasonReconciled, "")
	password, ca := data("app")["password"], data("ca")["ca.crt"]

	// No pod of the client ever starts here, so each rotation waits for it.
	db := &Database{ObjectMeta: named("orders")}
	patch(db, `{"metadata":{"annotations":{"`+rotatePassword+`":"2","`+rotateCA+`":"2"}}}`)
	await("both wait", func() bool {
		return server.accepts(data("app")["password"], password) && data("ca")["ca.crt.next"] != nil
	})
	patch(&appsv1.Deployment{ObjectMeta: named("shop")}, `{"spec":{"replicas":0}}`)
	await("both have ended", func() bool {
		trusted := data("client-tls")["ca.crt"]
		return server.accepts(data("app")["password"]) && len(data("ca")) == 2 && bytes.Equal(trusted, data("ca")["ca.crt"]) && !bytes.Equal(trusted, ca)
	})

	password = data("app")["password"]
	patch(db, `{"spec":{"passwordSecretName":"mine"}}`)
	awaitCondition(outcome.ReasonPreconditionsNotMet, `"mine" not found`)
	if !server.accepts(password) {
		t.Fatal("a missing Secret changed the password")
	}
	must(t, admin.Create(ctx, &corev1.Secret{ObjectMeta: named("mine"), StringData: map[string]string{"password": "my own\n"}}))
	await("the server has the user's password", func() bool { return server.accepts([]byte("my own")) })
}

func TestNameHasToFitAService(t *testing.T) {
	plane := shared.Get(t)
	namespace := plane.Namespace(t)
	for name, fits := range map[string]bool{strings.Repeat("a", 52): true, strings.Repeat("a", 53): false, "a.b": false, "1a": false} {
		err := plane.Client.Create(t.Context(), &Database{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, client.DryRunAll)
		if fits != (err == nil) || !fits && !apierrors.IsInvalid(err) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
