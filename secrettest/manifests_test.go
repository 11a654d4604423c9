package secrettest_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

func TestBadManifestsNameTheFileAndTheCause(t *testing.T) {
	const app = "apiVersion: gallery.example.com/v1\nkind: App\nmetadata: {name: db}\n"
	for name, tc := range map[string]struct{ text, want string }{
		"not YAML":                   {"kind: [App\n", "line"},
		"a value outside the schema": {app + "spec: {host: nowhere}\n", "spec.host: Unsupported value"},
		"a wrong type":               {app + "spec: {debug: maybe}\n", "debug"},
		"a misspelt kind":            {strings.Replace(app, "App", "Ap", 1), "no CRD in Subject.Manifests serves this kind"},
		"a version that is not served": {
			strings.Replace(app, "/v1", "/v2", 1), "no CRD in Subject.Manifests serves this kind as gallery.example.com/v2",
		},
		"a Secret that is not base64": {"apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata: {password: Marker!4711}\n", "base64"},
		"a Secret with a bad key":     {"apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {password=Marker4711}\n", "a key of stringData is not valid"},
		"a Secret with a number":      {"apiVersion: v1\nkind: Secret\nmetadata: {name: db}\nstringData: {pin: 47114711}\n", "pin"},
	} {
		file := filepath.Join(t.TempDir(), "bad.yaml")
		write(t, file, tc.text)
		s := operatorOf(keepPassword)
		s.Manifests = []string{manifests[0], file}
		_, err := secrettest.Find(t, s)
		if err == nil {
			t.Errorf("%s: no error", name)
		} else if _, cause, _ := strings.Cut(err.Error(), file); !strings.Contains(cause, tc.want) || strings.Contains(cause, "4711") {
			t.Errorf("%s: got %v, want the file, then %q, and no value", name, err, tc.want)
		}
	}
}

func TestManifestsAsPeopleSaveThem(t *testing.T) {
	crd, err := os.ReadFile(manifests[0])
	if err != nil {
		t.Fatal(err)
	}
	folder := t.TempDir()
	for name, text := range map[string]string{
		"crd.yaml":           string(crd),
		"kustomization.yaml": "resources: [crd.yaml]\n",
		"sample.yml": `# The namespace is left to kubectl, and the host to the CRD.
apiVersion: gallery.example.com/v1
kind: App
metadata: {name: db}
spec: {unknown: pruned}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: backend}
spec:
  selector: {matchLabels: {app: backend}}
  template: {metadata: {labels: {app: backend}}, spec: {containers: [{name: app, image: backend}]}}
status: {replicas: 7, readyReplicas: 7}
`} {
		write(t, filepath.Join(folder, name), "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	}
	s := operatorOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		backend := &appsv1.Deployment{}
		if err := env.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "backend"}, backend); err != nil {
			return err
		}
		if app.Namespace != "default" || app.Spec.Host != "db.example.com" || backend.Status.ReadyReplicas != 7 {
			t.Errorf("got the namespace %q, the host %q and %d ready replicas", app.Namespace, app.Spec.Host, backend.Status.ReadyReplicas)
		}
		if err := env.Live.Get(ctx, client.ObjectKey{Name: app.Namespace}, &corev1.Namespace{}); err != nil {
			return err
		}
		return keepPassword(ctx, env, app)
	})
	s.Manifests = []string{folder}
	if found := findIn(t, s); len(found) > 0 {
		t.Errorf("found %s", found)
	}
}

func TestASourceInTheWrongNamespaceIsNoPass(t *testing.T) {
	s := exhibitNamed(t, "owner-only watch").operator(true)
	s.Manifests[2] = filepath.Join(t.TempDir(), "source.yaml")
	write(t, s.Manifests[2], "{apiVersion: v1, kind: Secret, metadata: {name: database}, stringData: {password: Sample4711pw}}")
	s.Ignore = []string{"converges:*"}
	if found := idsOf(findIn(t, s)); !slices.Equal(found, []string{"resolves:Secret/database:namespace"}) {
		t.Errorf("found %q, want the namespace", found)
	}
	s.Ignore = append(s.Ignore, "resolves:*")
	if _, err := secrettest.FindIn(t, s); err == nil || !strings.Contains(err.Error(), "found none of those that it asked for") {
		t.Errorf("got %v, want the check to be vacuous", err)
	}
}
