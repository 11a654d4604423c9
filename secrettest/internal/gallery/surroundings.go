package gallery

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha512"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// The bugs in this file need something that a real cluster has, and most tests lack.

// NamesServiceAfterOwner fails for an App whose name is too long for a Service.
func (c *Controller) NamesServiceAfterOwner(ctx context.Context, app *App) error {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name + "-primary"}}
	if c.Fixed {
		service.Name = "app-" + checksum([]byte(app.Name))[:16]
	}
	_, err := controllerutil.CreateOrUpdate(ctx, c.Client, service, func() error {
		service.Spec.Type = corev1.ServiceTypeExternalName
		service.Spec.ExternalName = app.Spec.Host
		return controllerutil.SetControllerReference(app, service, c.Scheme())
	})
	return errors.Join(err, c.write(ctx, app, "-auth", fillPassword))
}

// CopiesAllLabels passes on every label of the App, also those of a GitOps tool.
func (c *Controller) CopiesAllLabels(ctx context.Context, app *App) error {
	labels := maps.Clone(app.Labels)
	if c.Fixed {
		maps.DeleteFunc(labels, func(key, _ string) bool { return !strings.HasPrefix(key, "example.com/") })
	}
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		syncLabels(secret, labels)
	})
}

// RefusesRestored knows its Secret only by the owner reference, which a restore drops.
func (c *Controller) RefusesRestored(ctx context.Context, app *App) error {
	stored := newSecret(app.Namespace, app.Name+"-auth")
	err := c.Live.Get(ctx, client.ObjectKeyFromObject(stored), stored)
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	ours := apierrors.IsNotFound(err) || metav1.IsControlledBy(stored, app) || c.Fixed && stored.Annotations[ownerName] == app.Name
	if ours {
		err := c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
			fillPassword(secret)
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, ownerName, app.Name)
		})
		if err != nil {
			return err
		}
	} else {
		c.requeueAfter = time.Minute
	}
	return c.setReady(ctx, app, ours)
}

// TrustsItsMark generates a password for every Secret that lacks its annotation, also for one
// that a user has made with a password of their own.
func (c *Controller) TrustsItsMark(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		if !c.Fixed && secret.Annotations[ownerName] == "" {
			secret.Data["password"] = []byte(rand.Text())
		}
		fillPassword(secret)
		metav1.SetMetaDataAnnotation(&secret.ObjectMeta, ownerName, app.Name)
	})
}

// FollowsAnyNamespace copies a password from whichever namespace the spec names. The correct
// version asks the Secret for its consent.
func (c *Controller) FollowsAnyNamespace(ctx context.Context, app *App) error {
	ref, source := app.Spec.PasswordSecret, &corev1.Secret{}
	if err := c.Get(ctx, client.ObjectKey{Namespace: cmp.Or(ref.Namespace, app.Namespace), Name: ref.Name}, source); err != nil {
		return err
	}
	if c.Fixed && source.Namespace != app.Namespace && source.Annotations["gallery.example.com/share-with"] != app.Namespace {
		return fmt.Errorf("the Secret %s is not shared with this namespace", ref.Name)
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["database-password"] = source.Data[ref.Key] })
}

// AddsKeyOnCreate has a key that the previous release lacks, and writes it only into a new Secret.
func (c *Controller) AddsKeyOnCreate(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		if !c.Previous && (c.Fixed || secret.CreationTimestamp.IsZero()) {
			secret.Data["port"] = []byte("5432")
		}
		fillPassword(secret)
	})
}

// ChangesDigest stamps its pods with another hash function than the previous release.
func (c *Controller) ChangesDigest(ctx context.Context, app *App) error {
	if err := c.write(ctx, app, "-settings", setHost(app)); err != nil {
		return err
	}
	stamp := checksum([]byte(app.Spec.Host))
	if !c.Previous && !c.Fixed {
		stamp = fmt.Sprintf("%.16x", sha512.Sum512([]byte(app.Spec.Host)))
	}
	return c.runWith(ctx, app, app.Name+"-settings", "host", stamp)
}
