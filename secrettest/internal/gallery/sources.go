package gallery

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// CopiesSource has no bug, provided that a change to the source enqueues the App.
func (c *Controller) CopiesSource(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["database-password"] = password })
}

// OwnerOnlyWatch watches only the Secrets that an App owns, so it misses changes to
// the source.
func (c *Controller) OwnerOnlyWatch(mgr manager.Manager) error { return c.watch(mgr, c.Fixed) }

// SetupWithManager watches every object that the reconcilers in this package read.
func (c *Controller) SetupWithManager(mgr manager.Manager) error { return c.watch(mgr, true) }

func (c *Controller) watch(mgr manager.Manager, source bool) error {
	b := builder.ControllerManagedBy(mgr).For(&App{}).Owns(&corev1.Secret{}).Owns(&appsv1.Deployment{})
	if source {
		b = b.Watches(&corev1.Secret{}, handler.EnqueueRequestsFromMapFunc(c.referrers))
	}
	return b.Complete(c)
}

func (c *Controller) referrers(ctx context.Context, secret client.Object) (requests []reconcile.Request) {
	var apps AppList
	if c.List(ctx, &apps, client.InNamespace(secret.GetNamespace())) != nil {
		return nil
	}
	for _, app := range apps.Items {
		if secret.GetName() == SourceName || secret.GetName() == app.Spec.PasswordSecret.Name {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&app)})
		}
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
	return c.ensureDeployment(ctx, app, checksum(password))
}

// CopiesOnlyOnce copies the source's password only if its own Secret has none.
func (c *Controller) CopiesOnlyOnce(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		if _, ok := secret.Data["token"]; !ok || c.Fixed {
			secret.Data["token"] = password
		}
	})
}

// OwnsSource makes the App an owner of the user's Secret in order to watch it.
func (c *Controller) OwnsSource(ctx context.Context, app *App) error {
	if err := c.CopiesSource(ctx, app); err != nil || c.Fixed {
		return err
	}
	source := newSecret(app.Namespace, SourceName)
	_, err := controllerutil.CreateOrPatch(ctx, c.Client, source, func() error { return controllerutil.SetOwnerReference(app, source, c.Scheme()) })
	return err
}

// InventsMissingPassword generates a password for as long as the user's Secret is missing.
func (c *Controller) InventsMissingPassword(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil && (c.Fixed || !apierrors.IsNotFound(err)) {
		return err
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		fillPassword(secret)
		if err == nil {
			secret.Data["password"] = password
		}
	})
}

// SkipsUnreadSection leaves the database out of the settings when it cannot read the source.
func (c *Controller) SkipsUnreadSection(ctx context.Context, app *App) error {
	settings := fmt.Sprintf("DEBUG = %t\n", app.Spec.Debug)
	password, readErr := c.sourcePassword(ctx, app)
	if readErr == nil {
		settings += fmt.Sprintf("DATABASE = %q\n", password)
	} else if c.Fixed || apierrors.IsNotFound(readErr) {
		return readErr
	}
	return errors.Join(readErr, c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["settings.py"] = []byte(settings) }))
}

// PollsWhilePodsStart requeues until the pods are ready. It has no bug, provided that
// a change to the source enqueues the App.
func (c *Controller) PollsWhilePodsStart(ctx context.Context, app *App) error {
	if err := errors.Join(c.CopiesSource(ctx, app), c.ensureDeployment(ctx, app, "")); err != nil {
		return err
	}
	ready, err := c.rolledOut(ctx, app)
	if !ready {
		c.requeueAfter = 2 * time.Second
	}
	return err
}

// IndexesEmptyValue reads the first byte of the password to see whether it is hashed,
// and panics if the password is empty.
func (c *Controller) IndexesEmptyValue(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	if c.Fixed && len(password) == 0 {
		return reconcile.TerminalError(errors.New("the password is empty"))
	}
	if password[0] != '#' {
		password = []byte("#" + checksum(password))
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["acl"] = password })
}

// KeepsOldHash hashes the source's password only if there is no hash yet.
func (c *Controller) KeepsOldHash(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		fillPassword(secret)
		hash := func(salt string) string { return salt + "$" + checksum(append([]byte(salt), password...)) }
		stored := string(secret.Data["login-digest"])
		if salt, _, _ := strings.Cut(stored, "$"); stored == "" || c.Fixed && stored != hash(salt) {
			secret.Data["login-digest"] = []byte(hash(rand.Text()))
		}
	})
}
