package gallery

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// EarlyReturn stops at the first flag that is off, where it should skip it.
func (c *Controller) EarlyReturn(ctx context.Context, app *App) error {
	enabled := func() (names []string) {
		for name, on := range map[string]bool{"DEBUG": app.Spec.Debug, "CACHE": app.Spec.Cache} {
			if !on && !c.Fixed {
				return names
			}
			if on {
				names = append(names, name)
			}
		}
		return names
	}()
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		fillPassword(secret)
		settings := fmt.Sprintf("PASSWORD = %q\n", secret.Data["password"])
		for _, name := range slices.Sorted(slices.Values(enabled)) {
			settings += name + " = True\n"
		}
		secret.Data["settings.py"] = []byte(settings)
	})
}

// MapOrder builds a connection string in map iteration order.
func (c *Controller) MapOrder(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		fillPassword(secret)
		params := map[string]string{"host": app.Spec.Host, "user": "app", "password": string(secret.Data["password"]), "port": "5432"}
		names := slices.Collect(maps.Keys(params))
		if c.Fixed {
			slices.Sort(names)
		}
		var parts []string
		for _, name := range names {
			parts = append(parts, name+"="+params[name])
		}
		secret.Data["dsn"] = []byte(strings.Join(parts, " "))
	})
}

// FlagNeverRemoved adds a key when a flag is turned on, and never removes it.
func (c *Controller) FlagNeverRemoved(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		setHost(app)(secret)
		if app.Spec.Debug {
			secret.Data["DEBUG"] = []byte("true")
		} else if c.Fixed {
			delete(secret.Data, "DEBUG")
		}
	})
}

// StampsTheTime writes the current time to an annotation in every reconcile.
func (c *Controller) StampsTheTime(ctx context.Context, app *App) error {
	const key = "gallery.example.com/synced-at"
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		if !c.Fixed || string(secret.Data["host"]) != app.Spec.Host {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, time.Now().Format(time.RFC3339))
		}
		setHost(app)(secret)
	})
}

// RollsAtEachStart tracks only in memory which settings the pods have, so it restarts
// them each time the operator starts.
func (c *Controller) RollsAtEachStart(ctx context.Context, app *App) error {
	if err := c.write(ctx, app, "-settings", setHost(app)); err != nil {
		return err
	}
	stamp := checksum([]byte(app.Spec.Host))
	if !c.Fixed {
		stamp = ""
		if c.rolledFor != app.Spec.Host {
			stamp = strconv.FormatInt(time.Now().Unix(), 10)
		}
	}
	if err := c.ensureDeployment(ctx, app, stamp); err != nil {
		return err
	}
	c.rolledFor = app.Spec.Host
	return nil
}

// RollsOnlyAfterWrite sets the rollout annotation only in the reconcile that wrote
// the Secret.
func (c *Controller) RollsOnlyAfterWrite(ctx context.Context, app *App) error {
	secret, op, err := c.ensure(ctx, app, "-settings", setHost(app))
	if err != nil {
		return err
	}
	if !c.Fixed && op == controllerutil.OperationResultNone {
		return c.ensureDeployment(ctx, app, "")
	}
	return c.ensureDeployment(ctx, app, checksum(secret.Data["host"]))
}

// UpdatesImmutable marks its Secret immutable, and later tries to change it.
func (c *Controller) UpdatesImmutable(ctx context.Context, app *App) error {
	suffix := "-settings"
	if c.Fixed {
		suffix += "-" + checksum([]byte(app.Spec.Host))[:8]
	}
	return c.write(ctx, app, suffix, func(secret *corev1.Secret) {
		immutable := true
		secret.Immutable = &immutable
		setHost(app)(secret)
	})
}

// StampsResourceVersion restarts the pods whenever anything in the Secret changes.
func (c *Controller) StampsResourceVersion(ctx context.Context, app *App) error {
	secret, _, err := c.ensure(ctx, app, "-settings", setHost(app))
	if err != nil {
		return err
	}
	if c.Fixed {
		return c.ensureDeployment(ctx, app, checksum(secret.Data["host"]))
	}
	return c.ensureDeployment(ctx, app, secret.ResourceVersion)
}

// RestartsOnlyAfterWrite writes the time to the pod template only in the reconcile
// that changed the Secret. The fixed version reads that time from the Secret.
func (c *Controller) RestartsOnlyAfterWrite(ctx context.Context, app *App) error {
	const key = "gallery.example.com/changed-at"
	var changedAt string
	secret, _, err := c.ensure(ctx, app, "-settings", func(secret *corev1.Secret) {
		if host, ok := secret.Data["host"]; ok && string(host) != app.Spec.Host {
			changedAt = time.Now().Format(time.RFC3339)
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, key, changedAt)
		}
		setHost(app)(secret)
	})
	if err != nil {
		return err
	}
	if c.Fixed {
		changedAt = secret.Annotations[key]
	}
	return c.ensureDeployment(ctx, app, changedAt)
}

// DropsWriteError logs a failed update and does not retry it.
func (c *Controller) DropsWriteError(ctx context.Context, app *App) error {
	secret, _, err := c.ensure(ctx, app, "-settings", setHost(app))
	if err != nil && !c.Fixed && secret.ResourceVersion != "" {
		log.FromContext(ctx).Error(err, "Could not update the Secret")
		return nil
	}
	return err
}
