package gallery

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// CopiesSource is right, if something calls it when the source changes.
func (c *Controller) CopiesSource(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["database-password"] = password })
}

// OwnerOnlyWatch watches the Secrets that an App owns, and the source is not one of them.
func (c *Controller) OwnerOnlyWatch(mgr manager.Manager) error { return c.watch(mgr, c.Fixed) }

// SetupWithManager watches all that any reconciler here reads.
func (c *Controller) SetupWithManager(mgr manager.Manager) error { return c.watch(mgr, true) }

func (c *Controller) watch(mgr manager.Manager, source bool) error {
	b := builder.ControllerManagedBy(mgr).For(&App{}).Owns(&corev1.Secret{})
	if source {
		b = b.Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(c.referrers))
	}
	return b.Complete(c)
}

func (c *Controller) referrers(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	var apps AppList
	if secret.GetName() != SourceName || c.List(ctx, &apps, client.InNamespace(secret.GetNamespace())) != nil {
		return nil
	}
	for _, app := range apps.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&app)})
	}
	return requests
}

// ReadsTwice reads the source for the settings, and again for the pods' checksum.
func (c *Controller) ReadsTwice(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	if err := c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["database-password"] = password }); err != nil {
		return err
	}
	if !c.Fixed {
		if password, err = c.sourcePassword(ctx, app); err != nil {
			return err
		}
	}
	return c.roll(ctx, app, checksum(password))
}
