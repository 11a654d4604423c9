package secrettest_test

import (
	"context"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/internal/harness/schedule"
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
	s.Config, s.Manifests = plane.Get(t).Config, nil
	s.Owner = func(*rapid.T) client.Object {
		return appIn(namespace, gallery.AppSpec{Host: "db.example.com", Debug: true})
	}
	if s.Setup != nil {
		s.Options = func(options *manager.Options) {
			options.Cache.DefaultNamespaces = map[string]cache.Config{namespace: {}}
		}
	}
	return s, namespace
}

func appIn(namespace string, spec gallery.AppSpec) *gallery.App {
	app := appWith(spec)
	app.Namespace = namespace
	return app
}

func TestRealServerGivesTheSameVerdicts(t *testing.T) {
	t.Parallel()
	type steps = []schedule.Step
	plain := schedule.Step{Op: schedule.Reconcile}
	failing := func(kind schedule.FaultKind, call int) schedule.Step {
		return schedule.Step{Fault: schedule.Fault{Kind: kind, N: call}}
	}
	for name, tc := range map[string]struct {
		whole bool
		steps func(namespace string) steps
	}{
		"flag never removed": {false, func(namespace string) steps {
			return steps{plain, {Op: schedule.Edit, Object: appIn(namespace, gallery.AppSpec{Host: "db.example.com"})}}
		}},
		"cache miss taken for absence": {false, func(string) steps { return steps{{Op: schedule.Lag}, plain, plain} }},
		"failed clean-up":              {false, func(string) steps { return steps{plain, {Op: schedule.Delete}, failing(schedule.FailWrite, 1)} }},
		"clean-up hits the successor": {false, func(namespace string) steps {
			again := schedule.Step{Op: schedule.Recreate, Object: appIn(namespace, gallery.AppSpec{Host: "db.example.com"})}
			return steps{plain, {Op: schedule.Delete}, plain, again, {Op: schedule.Settle}, {Op: schedule.Lag, Scope: schedule.LagBack}, plain}
		}},
		// In real time an event may come too late for the next step, and a start always
		// brings a reconcile. Its first read is of the App.
		"failed read taken for absence": {true, func(string) steps { return steps{plain, {Op: schedule.Restart}, failing(schedule.FailRead, 2)} }},
		"owner-only watch": {false, func(namespace string) steps {
			return steps{{Op: schedule.Notice, Sources: []*corev1.Secret{{
				TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
				ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: gallery.SourceName}, Data: map[string][]byte{"password": []byte("Next4711pw")},
			}}}}
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if !tc.whole {
				long(t)
			}
			e := exhibitNamed(t, name)
			e.needs |= declared
			for fixed, want := range map[bool]secrettest.Rule{false: e.rule, true: ""} {
				s := e.subject(fixed)
				if tc.whole {
					s = e.operator(fixed)
				}
				s, namespace := onServer(t, s)
				found, err := secrettest.Replay(t, s, "", func(first schedule.Schedule) schedule.Schedule { return first.With(tc.steps(namespace)...) })
				must(t, err)
				if ofRule(found, want).Rule != want || fixed && len(found) > 0 {
					t.Errorf("want a finding of %q, got %s", want, found)
				}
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
			}
		})
	}
}

func TestRealServerServesIndexes(t *testing.T) {
	long(t)
	s, _ := onServer(t, indexed())
	if found := findIn(t, s, schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Restart}); len(found) > 0 {
		t.Errorf("found %s", found)
	}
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
