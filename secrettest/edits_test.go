package secrettest_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

const panelManifests = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: panels.example.com}
spec:
  group: example.com
  names: {kind: Panel, plural: panels}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                secretLabels: {type: object, additionalProperties: {type: string}}
                switches: {type: object, properties: {%s}}
            status: {type: object, properties: {observedGeneration: {type: integer}}}
---
apiVersion: example.com/v1
kind: Panel
metadata: {name: main}
spec: {}
`

// panelSubject keeps a Panel's many switches in a Secret, and its secretLabels on it. Unless
// the switches have changed, it writes the Secret only if due says so. It records a generation
// as observed also when the write has failed.
func panelSubject(t *testing.T, due func(generation, observed int64) bool) subject {
	var switches []string
	for i := range 60 {
		switches = append(switches, fmt.Sprintf("s%d: {type: boolean}", i))
	}
	file := filepath.Join(t.TempDir(), "panel.yaml")
	write(t, file, fmt.Sprintf(panelManifests, strings.Join(switches, ", ")))
	run := func(ctx context.Context, c client.Client, key client.ObjectKey) error {
		panel := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Panel"}}
		if err := c.Get(ctx, key, panel); err != nil {
			return client.IgnoreNotFound(err)
		}
		switches, _, _ := unstructured.NestedMap(panel.Object, "spec", "switches")
		observed, _, _ := unstructured.NestedInt64(panel.Object, "status", "observedGeneration")
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
		_, failure := controllerutil.CreateOrUpdate(ctx, c, secret, func() error {
			if text := fmt.Sprint(switches); text != string(secret.Data["switches"]) || due(panel.GetGeneration(), observed) {
				secret.Data = map[string][]byte{"switches": []byte(text)}
				secret.Labels, _, _ = unstructured.NestedStringMap(panel.Object, "spec", "secretLabels")
			}
			return controllerutil.SetControllerReference(panel, secret, gallery.Scheme)
		})
		panel.Object["status"] = map[string]any{"observedGeneration": panel.GetGeneration()}
		if err := c.Status().Update(ctx, panel); err != nil {
			return err
		}
		return failure
	}
	return subject{Scheme: gallery.Scheme, Manifests: []string{file}, Schedules: 100, New: func(env secrettest.Env) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, run(ctx, env.Client, req.NamespacedName)
		})
	}}
}

func TestAnEditOfLabelsIsNotHiddenByEditsOfData(t *testing.T) {
	long(t)
	for rule, due := range map[secrettest.Rule]func(generation, observed int64) bool{
		secrettest.HistoryFree: func(_, _ int64) bool { return false },
		secrettest.CrashSafe:   func(generation, observed int64) bool { return generation != observed },
	} {
		t.Run(string(rule), func(t *testing.T) {
			t.Parallel()
			want := string(rule) + ":Secret/<owner>:labels"
			if found := findUntil(t, panelSubject(t, due), 1, rule); !slices.Contains(idsOf(found), want) {
				t.Errorf("want %q, found %q", want, idsOf(found))
			}
		})
	}
}
