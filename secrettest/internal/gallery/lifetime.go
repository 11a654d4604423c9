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
	// Owner references cannot cross namespaces, so a Secret in the operator's
	// namespace names its owner in annotations.
	operatorNamespace = "operator"
	ownerNamespace    = "gallery.example.com/owner-namespace"
	ownerName         = "gallery.example.com/owner-name"
)

func shadowOf(app *App) *corev1.Secret {
	secret := newSecret(operatorNamespace, "shadow-"+checksum([]byte(app.Namespace + "/" + app.Name))[:16])
	secret.Annotations = map[string]string{ownerNamespace: app.Namespace, ownerName: app.Name}
	return secret
}

// ensureShadow maintains the App's shadow, a Secret in the operator's namespace. When
// the App is being deleted, it calls cleanUp and then removes the finalizer.
func (c *Controller) ensureShadow(ctx context.Context, app *App, cleanUp func(*corev1.Secret) error) error {
	shadow := shadowOf(app)
	if !app.DeletionTimestamp.IsZero() {
		// The cache may have an App that is long gone, and whose successor uses the shadow.
		if err := c.Live.Get(ctx, client.ObjectKeyFromObject(app), app); err != nil || app.DeletionTimestamp.IsZero() {
			return client.IgnoreNotFound(err)
		}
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

// deleteShadow deletes the shadow Secret, unless its annotation names another owner.
func (c *Controller) deleteShadow(ctx context.Context, reader client.Reader, shadow *corev1.Secret) error {
	stored := &corev1.Secret{}
	err := reader.Get(ctx, client.ObjectKeyFromObject(shadow), stored)
	if err == nil && stored.Annotations[ownerName] == shadow.Annotations[ownerName] {
		err = c.Delete(ctx, stored, client.Preconditions{UID: &stored.UID})
	}
	return client.IgnoreNotFound(err)
}

// FailedCleanUp logs a failed delete and removes its finalizer anyway.
func (c *Controller) FailedCleanUp(ctx context.Context, app *App) error {
	return c.ensureShadow(ctx, app, func(shadow *corev1.Secret) error {
		err := c.deleteShadow(ctx, c.Live, shadow)
		if err != nil && !c.Fixed {
			log.FromContext(ctx).Error(err, "Could not delete the Secret")
			return nil
		}
		return err
	})
}

// CleansUpFromCache reads the cache to decide whether there is a Secret to delete.
func (c *Controller) CleansUpFromCache(ctx context.Context, app *App) error {
	var reader client.Reader = c.Client
	if c.Fixed {
		reader = c.Live
	}
	return c.ensureShadow(ctx, app, func(shadow *corev1.Secret) error { return c.deleteShadow(ctx, reader, shadow) })
}

// CleansUpByName believes the cache that the App is being deleted.
func (c *Controller) CleansUpByName(ctx context.Context, app *App) error {
	if !c.Fixed && !app.DeletionTimestamp.IsZero() {
		if err := c.deleteShadow(ctx, c.Live, shadowOf(app)); err != nil {
			return err
		}
	}
	return c.Shadow(ctx, app)
}

// Shadow has no bug. It relies on Sweep if a user removes its finalizer.
func (c *Controller) Shadow(ctx context.Context, app *App) error {
	return c.ensureShadow(ctx, app, func(shadow *corev1.Secret) error { return c.deleteShadow(ctx, c.Live, shadow) })
}

// Sweep deletes the Secrets of deleted Apps. Its age check is inverted, so it never
// deletes a Secret that is more than ten minutes old.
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
		fillPassword(secret)
		if !c.Fixed && secret.CreationTimestamp != (metav1.Time{}) {
			return nil
		}
		return controllerutil.SetControllerReference(app, secret, c.Scheme())
	})
	return err
}

// OwnsOnlyOnCreateWhileNotReady is OwnsOnlyOnCreate for an App that never becomes
// ready.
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

// FinalizerNeedsSource needs the source's password to clean up, so it never removes
// its finalizer if the source is deleted first.
func (c *Controller) FinalizerNeedsSource(ctx context.Context, app *App) error {
	return c.ensureShadow(ctx, app, func(shadow *corev1.Secret) error {
		if _, err := c.sourcePassword(ctx, app); err != nil && (!c.Fixed || !apierrors.IsNotFound(err)) {
			return err
		}
		return c.deleteShadow(ctx, c.Live, shadow)
	})
}

// KeepsUnlistedCopies creates a Secret for each name in spec.copies, and does not
// delete it when the name is removed.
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
