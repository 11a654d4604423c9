package secrettest_test

import (
	"context"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/controlplane"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

var plane = controlplane.Shared{Options: controlplane.Options{
	Scheme: gallery.Scheme, CRDs: []string{"testdata/app-crd.yaml"}, GarbageCollector: true,
}}

func TestMain(m *testing.M) {
	code := m.Run()
	plane.Stop()
	os.Exit(code)
}

// onServer moves a subject into a namespace of its own on the real server.
func onServer(t *testing.T, s secrettest.Subject) (secrettest.Subject, string) {
	namespace := plane.Get(t).Namespace(t)
	s.Config = plane.Get(t).Config
	s.Owner = func(t *rapid.T) client.Object {
		app := drawSmallApp(t)
		app.SetNamespace(namespace)
		return app
	}
	return s, namespace
}

func TestRealServerGivesTheSameVerdicts(t *testing.T) {
	for name, schedules := range map[string]int{
		"flag never removed":           12,
		"cache miss taken for absence": 40,
		"failed clean-up":              40,
		"owner-only watch":             1,
	} {
		t.Run(name, func(t *testing.T) {
			e := exhibitNamed(t, name)
			bug, namespace := onServer(t, e.subject(false))
			bug.Schedules = schedules
			expect(t, bug, e.rule)

			twin := e.subject(true)
			twin.Config, twin.Owner, twin.Schedules = bug.Config, bug.Owner, min(schedules, 12)
			expect(t, twin, "")

			var secrets corev1.SecretList
			var apps gallery.AppList
			for _, list := range []client.ObjectList{&secrets, &apps} {
				if err := plane.Get(t).Client.List(t.Context(), list, client.InNamespace(namespace)); err != nil {
					t.Fatal(err)
				}
			}
			if len(secrets.Items)+len(apps.Items) > 0 {
				t.Errorf("left %d Secrets and %d Apps behind", len(secrets.Items), len(apps.Items))
			}
		})
	}
}

func TestRealServerServesIndexes(t *testing.T) {
	s, _ := onServer(t, indexed())
	s.Schedules = 8
	secrettest.Check(t, s)
}

func TestRealServerKeepsWhatWasThereBefore(t *testing.T) {
	s, namespace := onServer(t, subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		shared := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "shared"}}
		return env.Client.Patch(ctx, shared, client.RawPatch("application/merge-patch+json", []byte(`{"stringData":{"seen":"yes"}}`)))
	}))
	s.Schedules = 2
	shared := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shared"}}
	if err := plane.Get(t).Client.Create(t.Context(), shared); err != nil {
		t.Fatal(err)
	}
	secrettest.Check(t, s)
	if err := plane.Get(t).Client.Get(t.Context(), client.ObjectKeyFromObject(shared), shared); err != nil || string(shared.Data["seen"]) != "yes" {
		t.Errorf("the Secret has seen=%q, error %v; want it patched and kept", shared.Data["seen"], err)
	}
}
