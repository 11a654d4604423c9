package secrettest_test

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/secrettest"
)

func TestAnOperatorMayCleanUpUnderAFinalizerThatOnlyItsSampleHas(t *testing.T) {
	t.Parallel()
	const ours = "example.com/clean-up"
	operator := func(ctx context.Context, c client.Client, panel *unstructured.Unstructured, secret *corev1.Secret) error {
		if panel.GetDeletionTimestamp() == nil {
			return client.IgnoreAlreadyExists(c.Create(ctx, secret))
		}
		if !controllerutil.RemoveFinalizer(panel, ours) {
			return nil
		}
		if err := c.Delete(ctx, secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		return c.Update(ctx, panel)
	}
	for finalizers, leaves := range map[string]bool{ours: false, ours + ", example.com/backup": false, "example.com/backup": true} {
		found, err := secrettest.Find(t, panelOperator(t, finalizers, operator))
		if err != nil || (len(found) > 0) != leaves || leaves && (len(found) > 1 || found[0].Rule != secrettest.NoOrphans) {
			t.Errorf("with the finalizers %s: found %s, %v; want only no-orphans: %t", finalizers, found, err, leaves)
		}
	}
}
