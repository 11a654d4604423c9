package gallery

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	finalizer = "gallery.example.com/cleanup"
	// No owner reference can reach into the operator's own namespace.
	operatorNamespace = "operator"
	ownerNamespace    = "gallery.example.com/owner-namespace"
	ownerName         = "gallery.example.com/owner-name"
)

func shadowOf(app *App) *corev1.Secret {
	secret := newSecret(operatorNamespace, "shadow-"+checksum([]byte(app.Namespace + "/" + app.Name))[:16])
	secret.Annotations = map[string]string{ownerNamespace: app.Namespace, ownerName: app.Name}
	return secret
}

// keepShadow keeps a Secret in the operator's namespace, and calls cleanUp before it lets the App go.
func (c *Controller) keepShadow(ctx context.Context, app *App, cleanUp func(*corev1.Secret) error) error {
	shadow := shadowOf(app)
	if !app.DeletionTimestamp.IsZero() {
		if err := cleanUp(shadow); err != nil {
			return err
		}
		controllerutil.RemoveFinalizer(app, finalizer)
		return c.Update(ctx, app)
	}
	if controllerutil.AddFinalizer(app, finalizer) {
		if err := c.Update(ctx, app); err != nil {
			return err
		}
	}
	if err := c.Get(ctx, client.ObjectKeyFromObject(shadow), &corev1.Secret{}); !apierrors.IsNotFound(err) {
		return err
	}
	fillPassword(shadow)
	return c.Create(ctx, shadow)
}

// deleteShadow spares a Secret of that name that is someone else's.
func (c *Controller) deleteShadow(ctx context.Context, reader client.Reader, shadow *corev1.Secret) error {
	stored := &corev1.Secret{}
	err := reader.Get(ctx, client.ObjectKeyFromObject(shadow), stored)
	if err == nil && stored.Annotations[ownerName] == shadow.Annotations[ownerName] {
		err = c.Delete(ctx, stored, client.Preconditions{UID: &stored.UID})
	}
	return client.IgnoreNotFound(err)
}

// FailedCleanUp logs a delete that failed, and removes its finalizer all the same.
func (c *Controller) FailedCleanUp(ctx context.Context, app *App) error {
	return c.keepShadow(ctx, app, func(shadow *corev1.Secret) error {
		err := c.deleteShadow(ctx, c.Live, shadow)
		if err != nil && !c.Fixed {
			log.FromContext(ctx).Error(err, "Could not delete the Secret")
			return nil
		}
		return err
	})
}

// CleansUpFromCache asks the cache whether there is anything to delete.
func (c *Controller) CleansUpFromCache(ctx context.Context, app *App) error {
	var reader client.Reader = c.Client
	if c.Fixed {
		reader = c.Live
	}
	return c.keepShadow(ctx, app, func(shadow *corev1.Secret) error { return c.deleteShadow(ctx, reader, shadow) })
}

// Shadow is right, and relies on Sweep when its finalizer is removed by hand.
func (c *Controller) Shadow(ctx context.Context, app *App) error {
	return c.keepShadow(ctx, app, func(shadow *corev1.Secret) error { return c.deleteShadow(ctx, c.Live, shadow) })
}

// Sweep deletes the Secrets of Apps that are gone. It has the age test backwards,
// so a Secret that has been there for a while is spared for good.
func (c *Controller) Sweep(ctx context.Context) error {
	var secrets corev1.SecretList
	if err := c.Live.List(ctx, &secrets, client.InNamespace(operatorNamespace)); err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		old := time.Since(secret.CreationTimestamp.Time) > 10*time.Minute
		if old != c.Fixed || secret.Annotations[ownerName] == "" {
			continue
		}
		err := c.Live.Get(ctx, client.ObjectKey{Namespace: secret.Annotations[ownerNamespace], Name: secret.Annotations[ownerName]}, &App{})
		if apierrors.IsNotFound(err) {
			err = c.Delete(ctx, &secret, client.Preconditions{UID: &secret.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// OwnsOnlyOnCreate sets the owner reference when it creates the Secret, so a
// restored Secret stays without one.
func (c *Controller) OwnsOnlyOnCreate(ctx context.Context, app *App) error {
	secret := newSecret(app.Namespace, app.Name+"-auth")
	_, err := controllerutil.CreateOrUpdate(ctx, c.Client, secret, func() error {
		if !c.Fixed && secret.CreationTimestamp != (metav1.Time{}) {
			return nil
		}
		fillPassword(secret)
		return controllerutil.SetControllerReference(app, secret, c.Scheme())
	})
	return err
}

// OwnsOnlyOnCreateWhileNotReady has that bug in an App whose pods never run.
func (c *Controller) OwnsOnlyOnCreateWhileNotReady(ctx context.Context, app *App) error {
	if err := c.OwnsOnlyOnCreate(ctx, app); err != nil {
		return err
	}
	return c.setReady(ctx, app, false)
}

// TrustsSynced does nothing once the status says that the spec has been applied.
func (c *Controller) TrustsSynced(ctx context.Context, app *App) error {
	synced := AppStatus{SecretName: app.Name + "-settings", URL: app.Spec.Host}
	if !c.Fixed && app.Status.URL == synced.URL {
		return nil
	}
	if err := c.write(ctx, app, "-settings", setHost(app)); err != nil {
		return err
	}
	return c.setStatus(ctx, app, synced)
}

// FinalizerNeedsSource logs in with the source's password to clean up.
func (c *Controller) FinalizerNeedsSource(ctx context.Context, app *App) error {
	return c.keepShadow(ctx, app, func(shadow *corev1.Secret) error {
		if _, err := c.sourcePassword(ctx, app); err != nil && (!c.Fixed || !apierrors.IsNotFound(err)) {
			return err
		}
		return c.deleteShadow(ctx, c.Live, shadow)
	})
}

// KeepsUnlistedCopies makes a Secret for each name in the spec, and deletes none.
func (c *Controller) KeepsUnlistedCopies(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	for _, name := range app.Spec.Copies {
		if err := c.write(ctx, app, "-"+name, func(secret *corev1.Secret) { secret.Data["password"] = password }); err != nil {
			return err
		}
	}
	if !c.Fixed {
		return nil
	}
	var secrets corev1.SecretList
	if err := c.Live.List(ctx, &secrets, client.InNamespace(app.Namespace)); err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		ours := slices.ContainsFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == app.UID })
		restored := len(secret.OwnerReferences) == 0 && strings.HasPrefix(secret.Name, app.Name+"-")
		if (ours || restored) && !slices.Contains(app.Spec.Copies, strings.TrimPrefix(secret.Name, app.Name+"-")) {
			if err := client.IgnoreNotFound(c.Delete(ctx, &secret)); err != nil {
				return err
			}
		}
	}
	return nil
}
