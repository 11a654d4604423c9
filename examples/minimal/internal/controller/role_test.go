package controller

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/secrettest/controlplane"

	demov1 "github.com/secretkit/secretkit/examples/minimal/api/v1"
)

// The harness does not check RBAC, so this test runs the operator on a real API
// server with exactly the generated role, and expects no error in its log. It is not
// part of the tutorial.
func TestSampleRollsUnderItsRole(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	scheme := runtime.NewScheme()
	must(errors.Join(clientgoscheme.AddToScheme(scheme), demov1.AddToScheme(scheme)))
	shared := controlplane.Shared{Options: controlplane.Options{Scheme: scheme, CRDs: []string{"../../config/crd/bases"}}}
	t.Cleanup(shared.Stop)
	plane := shared.Get(t)

	ctrl.SetLogger(logr.Discard())
	failOnError := funcr.New(func(_, line string) {
		// Stopping the manager can interrupt a reconcile.
		if strings.Contains(line, `"error"=`) && t.Context().Err() == nil {
			t.Errorf("the operator logged %s", line)
		}
	}, funcr.Options{})
	mgr, err := ctrl.NewManager(plane.AsRole(t, "../../config/rbac/role.yaml"), ctrl.Options{
		Scheme:     scheme,
		Logger:     failOnError,
		Cache:      ownership.CacheOptions(),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	must(err)
	must((&AppReconciler{Writer: secretkit.NewWriter(mgr)}).SetupWithManager(mgr))
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { must(<-stopped) })

	key, app := client.ObjectKey{Namespace: "default", Name: "shop"}, &demov1.App{}
	waitUntilReady := func() (data map[string][]byte, podAnnotations map[string]string) {
		t.Helper()
		err := wait.PollUntilContextTimeout(t.Context(), 20*time.Millisecond, 2*time.Minute, true, func(ctx context.Context) (bool, error) {
			err := plane.Client.Get(ctx, key, app)
			ready := meta.FindStatusCondition(app.Status.Conditions, "Ready")
			return ready != nil && ready.Status == "True" && ready.ObservedGeneration == app.Generation, err
		})
		if err != nil {
			t.Fatalf("%v; the status is %+v", err, app.Status)
		}
		secret, deployment := &corev1.Secret{}, &appsv1.Deployment{}
		must(errors.Join(plane.Client.Get(t.Context(), key, secret), plane.Client.Get(t.Context(), key, deployment)))
		return secret.Data, deployment.Spec.Template.Annotations
	}

	plane.Create(t, key.Namespace, "../../config/samples/demo_v1_app.yaml")
	first, before := waitUntilReady()
	app.Spec.DatabaseHost = "replica.example.com"
	must(plane.Client.Update(t.Context(), app))
	second, after := waitUntilReady()

	if want := fmt.Sprintf("postgresql://shop:%s@replica.example.com", first["DATABASE_PASSWORD"]); string(second["DATABASE_URL"]) != want {
		t.Error("DATABASE_URL does not have the first password and the new host")
	}
	if maps.Equal(before, after) {
		t.Errorf("the pods did not roll: their annotations are still %v", after)
	}
}
