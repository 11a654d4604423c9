package secrettest_test

import (
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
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

// panelOperator runs an operator on a Panel whose sample has the given finalizers. The operator
// gets the Panel and an empty Secret of its name.
func panelOperator(t *testing.T, finalizers string, run func(context.Context, client.Client, *unstructured.Unstructured, *corev1.Secret) error) subject {
	file := filepath.Join(t.TempDir(), "panel.yaml")
	write(t, file, strings.Replace(fmt.Sprintf(panelManifests, ""), "{name: main}", "{name: main, finalizers: ["+finalizers+"]}", 1))
	return subject{Scheme: gallery.Scheme, Manifests: []string{file}, Schedules: 20, New: func(env secrettest.Env) reconcile.Reconciler {
		return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
			panel := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "example.com/v1", "kind": "Panel"}}
			if err := env.Live.Get(ctx, req.NamespacedName, panel); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			return reconcile.Result{}, run(ctx, env.Client, panel, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: req.Namespace, Name: req.Name}})
		})
	}}
}

func TestAnOperatorMayPruneTheLabelsThatManagedFieldsList(t *testing.T) {
	t.Parallel()
	const manager = "panels"
	s := panelOperator(t, "", func(ctx context.Context, c client.Client, panel *unstructured.Unstructured, secret *corev1.Secret) error {
		_, err := controllerutil.CreateOrUpdate(ctx, client.WithFieldOwner(c, manager), secret, func() error {
			for _, entry := range secret.ManagedFields {
				var owned map[string]map[string]map[string]any
				if err := json.Unmarshal(entry.FieldsV1.Raw, &owned); err != nil {
					return err
				}
				for key := range owned["f:metadata"]["f:labels"] {
					if entry.Manager == manager {
						delete(secret.Labels, strings.TrimPrefix(key, "f:"))
					}
				}
			}
			labels, _, _ := unstructured.NestedStringMap(panel.Object, "spec", "secretLabels")
			for key, value := range labels {
				metav1.SetMetaDataLabel(&secret.ObjectMeta, key, value)
			}
			return controllerutil.SetControllerReference(panel, secret, gallery.Scheme)
		})
		return err
	})
	if found, err := secrettest.Find(t, s); len(found) > 0 || err != nil {
		t.Errorf("found %s, %v", found, err)
	}
}
