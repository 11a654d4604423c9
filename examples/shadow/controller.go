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

// The Secret of an App in the operator's own namespace gets an owner reference, which requires
// update on apps/finalizers.
//
// +kubebuilder:rbac:groups=shadow.example.com,resources=apps,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=shadow.example.com,resources=apps/status;apps/finalizers,verbs=update
// +kubebuilder:rbac:groups="",namespace=shadow-system,resources=secrets,verbs=get;list;watch;create;update;delete

// Reconciler maintains a shadow Secret for each App: a Secret that belongs to the App but is
// stored in the operator's namespace.
//
// +kubebuilder:object:generate=false
type Reconciler struct {
	*secretkit.Writer
	// Namespace is the operator's own namespace, which holds the shadow Secrets.
	Namespace string
}

// SetupWithManager adds the controller to mgr. An App is enqueued when it or its shadow Secret
// changes.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	// Owns would miss these Secrets, because an owner reference cannot cross namespaces.
	toApp, err := ownership.EnqueueOwner(mgr.GetScheme(), &App{})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&App{}).Watches(&corev1.Secret{}, toApp).Complete(r)
}

// Reconcile writes an App's shadow Secret, or deletes it if the App is being deleted.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &App{}
	if err := r.Client.Get(ctx, req.NamespacedName, app); err != nil {
		// If a deleted App left a Secret behind, the sweeper deletes it.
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
		app.Status.SecretName = name
		changed = true
	}
	if changed {
		if err := r.Client.Status().Update(ctx, app); err != nil {
			end = outcome.Of(ctx, client.IgnoreNotFound(err), outcome.Options{})
		}
	}
	return end.Result, end.Err
}

// ensure writes the App's shadow Secret and returns its name.
func (r *Reconciler) ensure(ctx context.Context, app *App) (string, error) {
	// Add the finalizer first, so that the App has it whenever the Secret exists.
	if err := r.patchFinalizer(ctx, app, controllerutil.AddFinalizer); err != nil {
		return "", err
	}
	res, err := r.Ensure(ctx, app, secretkit.Secret{
		Namespace: r.Namespace,
		// Put the UID in the name. An App that is recreated under the same name then neither
		// gets the old App's credential nor has to wait until that Secret is swept.
		Name: metadata.Name(app.Namespace + "-" + app.Name + "-" + string(app.UID)),
		Ownership: ownership.Options{
			Fixed: metadata.Set{Labels: map[string]string{"app.kubernetes.io/managed-by": "shadow-operator"}},
		},
		// The token is only cached here, so deleting the Secret is the way to get a new one.
		Regenerate: true,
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

// sweeper returns a Sweeper for the Secrets that r writes.
func (r *Reconciler) sweeper() *ownership.Sweeper {
	sweeper := r.Sweeper(&App{})
	sweeper.Namespaces = []string{r.Namespace}
	// The finalizer does not need the credential, so an App that is stuck in deletion loses it too.
	sweeper.DeletingOwners = true
	return sweeper
}
