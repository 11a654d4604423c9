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

// PolicyBypassed pushes a password only if the store has none, except when the
// one in the store is its own.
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

// RegeneratesOnEdit writes all of the data again when any of it is out of date.
func (c *Controller) RegeneratesOnEdit(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		if !c.Fixed && string(secret.Data["host"]) != app.Spec.Host {
			secret.Data["password"] = []byte(rand.Text())
		}
		fillPassword(secret)
		setHost(app)(secret)
	})
}

// ErrorAsAbsence takes any failed read to mean that there is no password yet.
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

// TrustsCacheMiss generates when the cache has no Secret, and overwrites when the
// server then has one.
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

// TrustsStatus generates whenever the status does not say that it already has.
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

// UsesLosingCandidate ignores AlreadyExists, and goes on with the password that
// it failed to store.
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

// StatusOnlyOnCreate names the Secret in the status only when it has just made it.
func (c *Controller) StatusOnlyOnCreate(ctx context.Context, app *App) error {
	secret, op, err := c.ensure(ctx, app, "-auth", fillPassword)
	if err != nil || !c.Fixed && op != controllerutil.OperationResultCreated {
		return err
	}
	return c.setStatus(ctx, app, AppStatus{SecretName: secret.Name})
}

// TellsServerOnlyOnce gives the server a new password, and notes that in the status. If
// the Secret's create then fails, the next try stores another password.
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

// RevokesBeforeRollout gives each host its own password. When that changes, it has the
// server forget the old one at once, while pods still use it.
func (c *Controller) RevokesBeforeRollout(ctx context.Context, app *App) error {
	// A cached App could take the password back to an earlier host.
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
	if err := c.roll(ctx, app, current); err != nil {
		return err
	}
	if done, err := c.rolledOut(ctx, app); err != nil || c.Fixed && !done {
		return err
	}
	return c.Store.Put(app.Name, map[string]string{"logins": current})
}
