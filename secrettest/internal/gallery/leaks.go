package gallery

import (
	"context"
	"errors"
	"fmt"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// URLInStatus writes a connection URL that includes the password to the status.
func (c *Controller) URLInStatus(ctx context.Context, app *App) error {
	secret, _, err := c.ensure(ctx, app, "-auth", fillPassword)
	if err != nil {
		return err
	}
	address := url.URL{Scheme: "postgres", Host: app.Spec.Host, User: url.UserPassword("app", string(secret.Data["password"]))}
	if c.Fixed {
		address.User = url.User("app")
	}
	return c.setStatus(ctx, app, AppStatus{URL: address.String()})
}

// ParserErrorQuotes returns the error of url.Parse, which quotes its input.
func (c *Controller) ParserErrorQuotes(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	if _, err := url.Parse(fmt.Sprintf("postgres://app:%s@%s/app", password, app.Spec.Host)); err != nil {
		if c.Fixed {
			err = errors.New("the password cannot be part of a URL")
		}
		return reconcile.TerminalError(err)
	}
	address := url.URL{Scheme: "postgres", Host: app.Spec.Host, Path: "/app", User: url.UserPassword("app", string(password))}
	return c.write(ctx, app, "-url", func(secret *corev1.Secret) { secret.Data["url"] = []byte(address.String()) })
}

// LogsSecretOnFailure logs the whole Secret when a write fails.
func (c *Controller) LogsSecretOnFailure(ctx context.Context, app *App) error {
	secret, _, err := c.ensure(ctx, app, "-auth", fillPassword)
	if err != nil {
		var what any = secret
		if c.Fixed {
			what = secret.Name
		}
		log.FromContext(ctx).V(1).Info("Write failed", "secret", what)
	}
	return err
}

// EventTellsPassword puts the initial password in an Event.
func (c *Controller) EventTellsPassword(ctx context.Context, app *App) error {
	secret, op, err := c.ensure(ctx, app, "-auth", fillPassword)
	if err == nil && op == controllerutil.OperationResultCreated {
		hint := string(secret.Data["password"])
		if c.Fixed {
			hint = "the Secret " + secret.Name
		}
		c.Recorder.Eventf(app, nil, corev1.EventTypeNormal, "Created", "Create", "Log in with %s", hint)
	}
	return err
}

// DigestInStatus records an unsalted digest of the source's password, to notice a change.
func (c *Controller) DigestInStatus(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	if err := c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["database-password"] = password }); err != nil || c.Fixed {
		return err
	}
	return c.setStatus(ctx, app, AppStatus{URL: "sha256:" + checksum(password)})
}

// announce calls tell with a message about a new Secret.
func (c *Controller) announce(ctx context.Context, app *App, tell func(message string)) error {
	secret, op, err := c.ensure(ctx, app, "-auth", fillPassword)
	switch {
	case op != controllerutil.OperationResultCreated:
	case c.Fixed:
		tell("created " + secret.Name)
	default:
		tell("created " + string(secret.Data["password"]))
	}
	return err
}

// PostsBareEvent tells the password in an Event whose body has no kind, as some clients send it.
func (c *Controller) PostsBareEvent(ctx context.Context, app *App) error {
	core, err := typedcorev1.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	return c.announce(ctx, app, func(message string) {
		body := fmt.Appendf(nil, `{"metadata":{"generateName":"app-"},"type":"Normal","reason":"Created","message":%q}`, message)
		core.RESTClient().Post().Namespace(app.Namespace).Resource("events").Body(body).Do(ctx)
	})
}

// LogsThroughKlog tells the password to a logger that no context has.
func (c *Controller) LogsThroughKlog(ctx context.Context, app *App) error {
	return c.announce(ctx, app, func(message string) { klog.Info(message) })
}
