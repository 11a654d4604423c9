package gallery

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// PolicyBypassed should push a password only if the store has none. It also
// overwrites a password that it pushed earlier.
func (c *Controller) PolicyBypassed(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	remote, err := c.Store.Get(app.Name)
	if err != nil {
		return err
	}
	current, exists := remote["password"]
	if !c.Fixed && remote["managed-by"] == "gallery" {
		exists = current == string(password)
	}
	if exists {
		return nil
	}
	return c.Store.Put(app.Name, map[string]string{"password": string(password), "managed-by": "gallery"})
}

// RegeneratesOnEdit generates a new password whenever the host changes.
func (c *Controller) RegeneratesOnEdit(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		if !c.Fixed && string(secret.Data["host"]) != app.Spec.Host {
			secret.Data["password"] = []byte(rand.Text())
		}
		fillPassword(secret)
		setHost(app)(secret)
	})
}

// ErrorAsAbsence treats any read error as NotFound, and generates a new password.
func (c *Controller) ErrorAsAbsence(ctx context.Context, app *App) error {
	existing := newSecret(app.Namespace, app.Name+"-auth")
	err := c.Live.Get(ctx, client.ObjectKeyFromObject(existing), existing)
	if c.Fixed && client.IgnoreNotFound(err) != nil {
		return err
	}
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		if err != nil {
			secret.Data["password"] = []byte(rand.Text())
		}
		fillPassword(secret)
	})
}

// TrustsCacheMiss generates a password on a cache miss. If the create returns
// AlreadyExists, it overwrites the stored password.
func (c *Controller) TrustsCacheMiss(ctx context.Context, app *App) error {
	secret, _, err := c.ensure(ctx, app, "-auth", fillPassword)
	if c.Fixed || !apierrors.IsAlreadyExists(err) {
		return err
	}
	stored := &corev1.Secret{}
	if err := c.Live.Get(ctx, client.ObjectKeyFromObject(secret), stored); err != nil {
		return err
	}
	stored.Data["password"] = secret.Data["password"]
	if err := controllerutil.SetControllerReference(app, stored, c.Scheme()); err != nil {
		return err
	}
	return c.Update(ctx, stored)
}

// TrustsStatus generates a new password whenever status.secretName is empty.
func (c *Controller) TrustsStatus(ctx context.Context, app *App) error {
	secret, _, err := c.ensure(ctx, app, "-auth", func(secret *corev1.Secret) {
		if !c.Fixed && app.Status.SecretName == "" {
			delete(secret.Data, "password")
		}
		fillPassword(secret)
	})
	if err != nil {
		return err
	}
	return c.setStatus(ctx, app, AppStatus{SecretName: secret.Name})
}

// SaltsEachTime hashes the password with a new salt in every reconcile.
func (c *Controller) SaltsEachTime(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		if _, ok := secret.Data["hash"]; !ok || !c.Fixed {
			salt := rand.Text()
			secret.Data["hash"] = []byte(salt + "$" + checksum(append([]byte(salt), secret.Data["password"]...)))
		}
	})
}

// UsesLosingCandidate ignores AlreadyExists, and uses the password that it failed to
// store.
func (c *Controller) UsesLosingCandidate(ctx context.Context, app *App) error {
	auth, _, err := c.ensure(ctx, app, "-auth", fillPassword)
	if !c.Fixed {
		err = client.IgnoreAlreadyExists(err)
	}
	if err != nil {
		return err
	}
	return c.Store.Put(app.Name, map[string]string{"login": "app:" + string(auth.Data["password"])})
}

// StatusOnlyOnCreate sets status.secretName only in the reconcile that creates the
// Secret.
func (c *Controller) StatusOnlyOnCreate(ctx context.Context, app *App) error {
	secret, op, err := c.ensure(ctx, app, "-auth", fillPassword)
	if err != nil || !c.Fixed && op != controllerutil.OperationResultCreated {
		return err
	}
	return c.setStatus(ctx, app, AppStatus{SecretName: secret.Name})
}

// TellsServerOnlyOnce sends a new password to the server, and records that in the
// status. If creating the Secret then fails, the retry stores a different password.
func (c *Controller) TellsServerOnlyOnce(ctx context.Context, app *App) error {
	candidate := rand.Text()
	if !c.Fixed && app.Status.URL == "" {
		if err := c.Store.Put(app.Name, map[string]string{"login": candidate}); err != nil {
			return err
		}
		if err := c.setStatus(ctx, app, AppStatus{URL: "postgres://app"}); err != nil {
			return err
		}
	}
	secret, _, err := c.ensure(ctx, app, "-auth", func(secret *corev1.Secret) {
		if secret.Data["password"] == nil {
			secret.Data["password"] = []byte(candidate)
		}
	})
	if err != nil || !c.Fixed {
		return err
	}
	return c.Store.Put(app.Name, map[string]string{"login": string(secret.Data["password"])})
}

// RevokesBeforeRollout generates a new password when the host changes. It revokes the
// old password immediately, while pods still use it.
func (c *Controller) RevokesBeforeRollout(ctx context.Context, app *App) error {
	// A stale App from the cache could rotate the password back to an earlier host.
	if err := c.Live.Get(ctx, client.ObjectKeyFromObject(app), app); err != nil {
		return client.IgnoreNotFound(err)
	}
	secret, _, err := c.ensure(ctx, app, "-auth", func(secret *corev1.Secret) {
		if string(secret.Data["host"]) != app.Spec.Host {
			delete(secret.Data, "password")
		}
		fillPassword(secret)
		setHost(app)(secret)
	})
	if err != nil {
		return err
	}
	accepted, err := c.Store.Get(app.Name)
	if err != nil {
		return err
	}
	current := checksum(secret.Data["password"])
	if all := strings.Fields(accepted["logins"]); !slices.Contains(all, current) {
		if err := c.Store.Put(app.Name, map[string]string{"logins": strings.Join(append(all, current), "\n")}); err != nil {
			return err
		}
	}
	if err := c.ensureDeployment(ctx, app, current); err != nil {
		return err
	}
	if done, err := c.rolledOut(ctx, app); err != nil || c.Fixed && !done {
		return err
	}
	return c.Store.Put(app.Name, map[string]string{"logins": current})
}
