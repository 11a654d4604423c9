package gallery

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// MetadataMissesCertificates keeps the user's labels up to date on the password
// Secret. On the certificate Secret, it sets them only when it issues a certificate.
func (c *Controller) MetadataMissesCertificates(ctx context.Context, app *App) error {
	err := c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		syncLabels(secret, app.Spec.Labels)
	})
	if err != nil {
		return err
	}
	cert, key, err := Issue(nil, "")
	if err != nil {
		return err
	}
	return c.write(ctx, app, "-ca", func(secret *corev1.Secret) {
		_, issued := secret.Data["ca.key"]
		if !issued {
			secret.Data["ca.crt"] = cert
			secret.Data["ca.key"] = key
		}
		if !issued || c.Fixed {
			syncLabels(secret, app.Spec.Labels)
		}
	})
}

// LabelsPileUp adds the user's labels, and never removes one.
func (c *Controller) LabelsPileUp(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		if c.Fixed {
			syncLabels(secret, app.Spec.Labels)
			return
		}
		for key, value := range app.Spec.Labels {
			metav1.SetMetaDataLabel(&secret.ObjectMeta, key, value)
		}
	})
}

// ReplacesLabels overwrites the label map, which removes other controllers' labels.
func (c *Controller) ReplacesLabels(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		if c.Fixed {
			syncLabels(secret, app.Spec.Labels)
		} else {
			secret.Labels = app.Spec.Labels
		}
	})
}

// NilLabels adds its own label to a copy of the user's, which may be nil.
func (c *Controller) NilLabels(ctx context.Context, app *App) error {
	labels := maps.Clone(app.Spec.Labels)
	if labels == nil && c.Fixed {
		labels = map[string]string{}
	}
	labels["app.kubernetes.io/managed-by"] = "gallery"
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		syncLabels(secret, labels)
	})
}

// NameInLabel puts the App's name in a label, which holds only 63 characters.
func (c *Controller) NameInLabel(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		owner := app.Name
		if c.Fixed {
			owner = string(app.UID)
		}
		metav1.SetMetaDataLabel(&secret.ObjectMeta, "gallery.example.com/app", owner)
	})
}

// TakesOthersSecret updates and adopts a Secret even if another owner controls it.
func (c *Controller) TakesOthersSecret(ctx context.Context, app *App) error {
	secret := newSecret(app.Namespace, app.Name+"-settings")
	_, err := controllerutil.CreateOrUpdate(ctx, c.Client, secret, func() error {
		setHost(app)(secret)
		if !c.Fixed {
			secret.OwnerReferences = nil
		}
		return controllerutil.SetControllerReference(app, secret, c.Scheme())
	})
	return err
}

// ReplacesOwners overwrites the owner references, which removes other owners.
func (c *Controller) ReplacesOwners(ctx context.Context, app *App) error {
	return c.write(ctx, app, "-auth", func(secret *corev1.Secret) {
		fillPassword(secret)
		if !c.Fixed && metav1.IsControlledBy(secret, app) {
			secret.OwnerReferences = []metav1.OwnerReference{*metav1.GetControllerOf(secret)}
		}
	})
}

// SharesOneName uses the same Secret name for every App, so a second App uses the
// first App's Secret.
func (c *Controller) SharesOneName(ctx context.Context, app *App) error {
	secret := newSecret(app.Namespace, "credentials")
	if c.Fixed {
		secret.Name = app.Name + "-credentials"
	}
	_, err := controllerutil.CreateOrUpdate(ctx, c.Client, secret, func() error {
		if owner := metav1.GetControllerOf(secret); owner != nil && owner.Kind == "App" && owner.Name != app.Name {
			return nil
		}
		fillPassword(secret)
		return controllerutil.SetControllerReference(app, secret, c.Scheme())
	})
	return err
}

// AppliesWithForce force-applies a Secret without checking who controls it.
func (c *Controller) AppliesWithForce(ctx context.Context, app *App) error {
	stored := newSecret(app.Namespace, app.Name+"-settings")
	if c.Fixed {
		if err := c.Live.Get(ctx, client.ObjectKeyFromObject(stored), stored); client.IgnoreNotFound(err) != nil {
			return err
		}
		if owner := metav1.GetControllerOf(stored); owner != nil && owner.UID != app.UID {
			return fmt.Errorf("the Secret %s belongs to %s", stored.Name, owner.Name)
		}
	}
	owner := metav1ac.OwnerReference().WithAPIVersion("gallery.example.com/v1").WithKind("App").WithName(app.Name).WithUID(app.UID)
	secret := corev1ac.Secret(stored.Name, app.Namespace).WithOwnerReferences(owner).WithData(map[string][]byte{"host": []byte(app.Spec.Host)})
	return c.Apply(ctx, secret, client.FieldOwner("gallery"), client.ForceOwnership)
}
