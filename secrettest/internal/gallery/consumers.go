package gallery

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/url"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// The bugs in this file are made in every run.

// LabelsMissTheCA sets the App's labels on its password Secret, and never on its CA's.
func (c *Controller) LabelsMissTheCA(ctx context.Context, app *App) error {
	label := func(secret *corev1.Secret) { syncLabels(secret, app.Spec.Labels) }
	if err := c.write(ctx, app, "-auth", func(secret *corev1.Secret) { fillPassword(secret); label(secret) }); err != nil {
		return err
	}
	if _, err := c.ensureCA(ctx, app); err != nil || !c.Fixed {
		return err
	}
	return c.write(ctx, app, "-ca", label)
}

// NeverRenews issues a certificate for 90 days, and then only checks that it is there.
func (c *Controller) NeverRenews(ctx context.Context, app *App) error {
	var issueErr error
	c.requeueAfter = 24 * time.Hour
	err := c.write(ctx, app, "-ca", func(secret *corev1.Secret) {
		pair, err := tls.X509KeyPair(secret.Data["tls.crt"], secret.Data["tls.key"])
		if err != nil || c.Fixed && time.Until(pair.Leaf.NotAfter) < 30*24*time.Hour {
			secret.Data["tls.crt"], secret.Data["tls.key"], issueErr = issueUntil(time.Now().AddDate(0, 0, 90), nil, "")
		}
	})
	return errors.Join(err, issueErr)
}

// IssuesOnlyIfAbsent keeps its leaf when the CA's Secret is deleted and generated again.
func (c *Controller) IssuesOnlyIfAbsent(ctx context.Context, app *App) error {
	ca, err := c.ensureCA(ctx, app)
	if err != nil {
		return err
	}
	_, err = c.ensurePair(ctx, app, "-tls", &ca, func(leaf *x509.Certificate) bool {
		return leaf.VerifyHostname(app.Spec.Host) == nil && (!c.Fixed || leaf.CheckSignatureFrom(ca.Leaf) == nil)
	})
	return err
}

// FillsBundleOnce puts its CA into the clients' ConfigMap only if that has none.
func (c *Controller) FillsBundleOnce(ctx context.Context, app *App) error {
	ca, err := c.ensureCA(ctx, app)
	if err != nil {
		return err
	}
	bundle := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name + "-trust"}}
	_, err = controllerutil.CreateOrUpdate(ctx, c.Client, bundle, func() error {
		if c.Fixed || bundle.Data["ca.crt"] == "" {
			bundle.Data = map[string]string{"ca.crt": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw}))}
		}
		return controllerutil.SetControllerReference(app, bundle, c.Scheme())
	})
	return err
}

// JoinsURI puts the source's password into a URI without escaping it.
func (c *Controller) JoinsURI(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	login := "app:" + string(password)
	if c.Fixed {
		login = url.UserPassword("app", string(password)).String()
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) {
		secret.Data["uri"] = []byte("postgres://" + login + "@" + app.Spec.Host + "/app")
	})
}

// runWith creates or updates a Deployment whose pods get one key of a Secret as a variable.
func (c *Controller) runWith(ctx context.Context, app *App, secret, key, stamp string) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c.Client, deployment, func() error {
		if deployment.Spec.Selector == nil {
			ref := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: secret}, Key: key}
			deployment.Spec.Template.Labels = map[string]string{"app": "gallery"}
			deployment.Spec.Selector = metav1.SetAsLabelSelector(deployment.Spec.Template.Labels)
			deployment.Spec.Template.Spec.Containers = []corev1.Container{{
				Name: "app", Image: "example.com/app", Env: []corev1.EnvVar{{Name: "SETTING", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: ref}}},
			}}
		}
		metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "gallery.example.com/settings", stamp)
		return controllerutil.SetControllerReference(app, deployment, c.Scheme())
	})
	return err
}

// RefersToAnotherKey makes its pods ask for a key under another name than it writes.
func (c *Controller) RefersToAnotherKey(ctx context.Context, app *App) error {
	if err := c.write(ctx, app, "-settings", setHost(app)); err != nil {
		return err
	}
	key := "hostname"
	if c.Fixed {
		key = "host"
	}
	return c.runWith(ctx, app, app.Name+"-settings", key, checksum([]byte(app.Spec.Host)))
}

// HashesTheName stamps its pods with a digest of the Secret's name, which never changes.
func (c *Controller) HashesTheName(ctx context.Context, app *App) error {
	password, err := c.sourcePassword(ctx, app)
	if err != nil {
		return err
	}
	covered := []byte(SourceName)
	if c.Fixed {
		covered = append(covered, password...)
	}
	return c.runWith(ctx, app, SourceName, "password", checksum(covered))
}

// selected returns the source that the spec selects, from a namespace.
func (c *Controller) selected(ctx context.Context, app *App, namespace string) (map[string][]byte, error) {
	source := &corev1.Secret{}
	err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: app.Spec.PasswordSecret.Name}, source)
	return source.Data, err
}

// IgnoresTheKey reads the key "password", whichever key the spec selects.
func (c *Controller) IgnoresTheKey(ctx context.Context, app *App) error {
	source, err := c.selected(ctx, app, app.Namespace)
	if err != nil {
		return err
	}
	key := "password"
	if c.Fixed {
		key = app.Spec.PasswordSecret.Key
	}
	return c.write(ctx, app, "-settings", func(secret *corev1.Secret) { secret.Data["database-password"] = source[key] })
}
