package gallery

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// SourceName is the name of the source: the user's Secret with the database password.
const SourceName = "database"

// Controller holds the clients and state that the reconcilers share.
type Controller struct {
	client.Client
	Live     client.Reader
	Recorder events.EventRecorder
	Config   *rest.Config
	Store    Store
	// Fixed selects the correct version of the reconciler.
	Fixed bool
	// Previous selects the previous release, for a bug in an upgrade.
	Previous bool
	// Body is the reconciler: one of this type's methods.
	Body func(*Controller, context.Context, *App) error

	rolledFor    string
	issuers      map[types.UID]*x509.Certificate
	requeueAfter time.Duration // set by Body to request a requeue
}

// Store is a secret store outside the cluster.
type Store interface {
	Get(path string) (map[string]string, error)
	Put(path string, values map[string]string) error
}

// Reconcile calls Body with the App, if the App exists.
func (c *Controller) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	app := &App{}
	if err := c.Get(ctx, req.NamespacedName, app); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	c.requeueAfter = 0
	if err := c.Body(c, ctx, app); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: c.requeueAfter}, nil
}

func newSecret(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Data: map[string][]byte{}}
}

// ensure creates or updates the Secret whose name is the App's name plus suffix, and
// sets the App as its controller.
func (c *Controller) ensure(ctx context.Context, app *App, suffix string, mutate func(*corev1.Secret)) (*corev1.Secret, controllerutil.OperationResult, error) {
	secret := newSecret(app.Namespace, app.Name+suffix)
	op, err := controllerutil.CreateOrUpdate(ctx, c.Client, secret, func() error {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		mutate(secret)
		return controllerutil.SetControllerReference(app, secret, c.Scheme())
	})
	return secret, op, err
}

// write is like ensure, but returns only the error.
func (c *Controller) write(ctx context.Context, app *App, suffix string, mutate func(*corev1.Secret)) error {
	_, _, err := c.ensure(ctx, app, suffix, mutate)
	return err
}

func fillPassword(secret *corev1.Secret) {
	if secret.Data == nil {
		secret.Data = map[string][]byte{}
	}
	if _, ok := secret.Data["password"]; !ok {
		secret.Data["password"] = []byte(rand.Text())
	}
}

func setHost(app *App) func(*corev1.Secret) {
	return func(secret *corev1.Secret) {
		if secret.Data == nil {
			secret.Data = map[string][]byte{}
		}
		secret.Data["host"] = []byte(app.Spec.Host)
	}
}

// syncLabels sets labels, and removes those that it set earlier and that are no longer wanted.
func syncLabels(secret *corev1.Secret, labels map[string]string) {
	const applied = "gallery.example.com/labels"
	for key := range strings.SplitSeq(secret.Annotations[applied], ",") {
		delete(secret.Labels, key)
	}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&secret.ObjectMeta, key, value)
	}
	metav1.SetMetaDataAnnotation(&secret.ObjectMeta, applied, strings.Join(slices.Sorted(maps.Keys(labels)), ","))
}

// ensureDeployment creates or updates the App's Deployment, and sets stamp as a
// rollout annotation on its pod template. An empty stamp leaves the annotation as it
// is. The pods mount the Secrets in mounts.
func (c *Controller) ensureDeployment(ctx context.Context, app *App, stamp string, mounts ...string) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, c.Client, deployment, func() error {
		if deployment.Spec.Selector == nil {
			labels := map[string]string{"app": "gallery"}
			deployment.Spec.Selector = &metav1.LabelSelector{MatchLabels: labels}
			deployment.Spec.Template.Labels = labels
			deployment.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: "example.com/app"}}
			for i, name := range mounts {
				source := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}
				deployment.Spec.Template.Spec.Volumes = append(deployment.Spec.Template.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("secret-", i), VolumeSource: source})
			}
		}
		if stamp != "" {
			metav1.SetMetaDataAnnotation(&deployment.Spec.Template.ObjectMeta, "gallery.example.com/settings", stamp)
		}
		return controllerutil.SetControllerReference(app, deployment, c.Scheme())
	})
	return err
}

func (c *Controller) sourcePassword(ctx context.Context, app *App) ([]byte, error) {
	source := &corev1.Secret{}
	err := c.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: SourceName}, source)
	return source.Data["password"], err
}

func (c *Controller) setStatus(ctx context.Context, app *App, status AppStatus) error {
	if equality.Semantic.DeepEqual(app.Status, status) {
		return nil
	}
	app.Status = status
	return c.Status().Update(ctx, app)
}

func (c *Controller) setReady(ctx context.Context, app *App, ready bool) error {
	condition := metav1.Condition{Type: "Ready", Status: metav1.ConditionFalse, Reason: "NoPods"}
	if ready {
		condition.Status = metav1.ConditionTrue
		condition.Reason = "Serving"
	}
	if !meta.SetStatusCondition(&app.Status.Conditions, condition) {
		return nil
	}
	return c.Status().Update(ctx, app)
}

// rolledOut reports whether all pods of the App's Deployment are current and ready.
func (c *Controller) rolledOut(ctx context.Context, app *App) (bool, error) {
	deployment := &appsv1.Deployment{}
	err := c.Live.Get(ctx, client.ObjectKeyFromObject(app), deployment)
	return deployment.Status.ObservedGeneration == deployment.Generation && deployment.Status.ReadyReplicas > 0, err
}

func checksum(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }
