package main

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

const finalizer = "shadow.example.com/secrets"

// An App in the operator's own namespace gets an owner reference, which takes
// the right to apps/finalizers.
//
// +kubebuilder:rbac:groups=shadow.example.com,resources=apps,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=shadow.example.com,resources=apps/status;apps/finalizers,verbs=update
// +kubebuilder:rbac:groups="",namespace=shadow-system,resources=secrets,verbs=get;list;watch;create;update;delete

// Reconciler keeps a shadow Secret for each App.
//
// +kubebuilder:object:generate=false
type Reconciler struct {
	*secretkit.Writer
	// Namespace is the operator's own, where the shadow Secrets are.
	Namespace string
}

// SetupWithManager reconciles an App when it or its shadow Secret changes.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	// Owns would miss these Secrets: they have no owner reference.
	toApp, err := ownership.EnqueueOwner(mgr.GetScheme(), &App{})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&App{}).Watches(&corev1.Secret{}, toApp).Complete(r)
}

// Reconcile writes an App's shadow Secret, or deletes it if the App is going.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &App{}
	if err := r.Client.Get(ctx, req.NamespacedName, app); err != nil {
		// What an App that is gone has left behind is the sweeper's.
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !app.DeletionTimestamp.IsZero() {
		end := outcome.Of(ctx, r.finalize(ctx, app), outcome.Options{})
		return end.Result, end.Err
	}

	name, err := r.ensure(ctx, app)
	end := outcome.Of(ctx, err, outcome.Options{})
	changed := end.Record(&app.Status.Conditions, app.Generation)
	if err == nil && app.Status.SecretName != name {
		app.Status.SecretName, changed = name, true
	}
	if changed {
		if err := r.Client.Status().Update(ctx, app); err != nil {
			end = outcome.Of(ctx, client.IgnoreNotFound(err), outcome.Options{})
		}
	}
	return end.Result, end.Err
}

// ensure returns the name of the App's shadow Secret.
func (r *Reconciler) ensure(ctx context.Context, app *App) (string, error) {
	// The finalizer comes first, so that no Secret is ever without it.
	if err := r.patchFinalizer(ctx, app, controllerutil.AddFinalizer); err != nil {
		return "", err
	}
	res, err := r.Ensure(ctx, app, secretkit.Secret{
		Namespace: r.Namespace,
		// With the UID in the name, an App created again under an old name neither
		// gets its predecessor's credential nor waits for that to be swept.
		Name: metadata.Name(app.Namespace + "-" + app.Name + "-" + string(app.UID)),
		Ownership: ownership.Options{
			Fixed: metadata.Set{Labels: map[string]string{"app.kubernetes.io/managed-by": "shadow-operator"}},
		},
		Data: []policy.Entry{
			policy.Always("username", policy.Text(app.Spec.Username)),
			policy.Once("token", policy.Password(40)),
		},
	})
	return res.Name, err
}

func (r *Reconciler) finalize(ctx context.Context, app *App) error {
	if !controllerutil.ContainsFinalizer(app, finalizer) {
		return nil
	}
	report, err := r.Cleaner(r.Namespace).DeleteAll(ctx, app)
	if err != nil {
		return err
	}
	for _, kept := range report.Kept {
		ctrl.LoggerFrom(ctx).Info("A Secret outlives its App", "secret", kept.Secret, "reason", kept.Reason)
	}
	return client.IgnoreNotFound(r.patchFinalizer(ctx, app, controllerutil.RemoveFinalizer))
}

func (r *Reconciler) patchFinalizer(ctx context.Context, app *App, edit func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(app.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !edit(app, finalizer) {
		return nil
	}
	return r.Client.Patch(ctx, app, patch)
}

// sweeper returns one for the Secrets that r writes.
func (r *Reconciler) sweeper() *ownership.Sweeper {
	sweeper := r.Sweeper(&App{})
	sweeper.Namespaces = []string{r.Namespace}
	return sweeper
}
