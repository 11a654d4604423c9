// Package controller reconciles Apps.
package controller

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"

	demov1 "github.com/secretkit/secretkit/examples/minimal/api/v1"
)

// +kubebuilder:rbac:groups=demo.example.com,resources=apps,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=demo.example.com,resources=apps/status;apps/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;update;delete

// AppReconciler keeps a Secret and a Deployment for each App.
type AppReconciler struct{ *secretkit.Writer }

// SetupWithManager enqueues an App when it, its Secret or its Deployment changes.
func (r *AppReconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&demov1.App{}).
		Owns(&corev1.Secret{}).Owns(&appsv1.Deployment{}).Complete(r)
}

// Reconcile writes the App's objects, and reports the result in its Ready condition.
func (r *AppReconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &demov1.App{}
	if err := r.Client.Get(ctx, req.NamespacedName, app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	end := outcome.Of(ctx, r.ensureObjects(ctx, app), outcome.Options{})
	if end.Record(&app.Status.Conditions, app.Generation) {
		if err := r.Client.Status().Update(ctx, app); client.IgnoreNotFound(err) != nil {
			end = outcome.Of(ctx, err, outcome.Options{}) // A conflict is retried, and logs no error.
		}
	}
	return end.Result, end.Err
}

func (r *AppReconciler) ensureObjects(ctx context.Context, app *demov1.App) error {
	secret, err := r.Ensure(ctx, app, secretkit.Secret{Name: app.Name, Data: []policy.Entry{
		policy.Once("DATABASE_PASSWORD", policy.Password(32)),
		policy.Always("DATABASE_URL", policy.From("DATABASE_PASSWORD", func(password []byte) ([]byte, error) {
			return render.URI(render.Connection{
				Scheme: "postgresql", User: app.Name, Password: string(password), Host: app.Spec.DatabaseHost,
			})
		})),
	}})
	if err != nil {
		return err
	}

	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app.Name}}
	_, err = r.EnsureObject(ctx, app, deployment, ownership.Options{}, func() error {
		pods := &deployment.Spec.Template
		if deployment.CreationTimestamp.IsZero() {
			pods.Labels = map[string]string{"demo.example.com/app": app.Name}
			deployment.Spec.Selector = metav1.SetAsLabelSelector(pods.Labels)
			pods.Spec.Containers = []corev1.Container{{Name: "app"}}
		}
		source := &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secret.Name}}
		pods.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: source}}
		pods.Spec.Containers[0].Image = app.Spec.Image
		_, err := secret.Stamp(ctx, pods, "database")
		return err
	})
	return err
}
