package main

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

const finalizer = "shadow.example.com/secrets"

var managedBy = metadata.Set{Labels: map[string]string{"app.kubernetes.io/managed-by": "shadow-operator"}}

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
	// SharedNamespace holds the pull secrets that Apps may name.
	SharedNamespace string
	// Target is a second cluster that gets the credentials too, or nil. TargetName names it, and
	// HomeName names the cluster of the Apps.
	Target               cluster.Cluster
	HomeName, TargetName string
}

// SetupWithManager adds the controller to mgr. An App is enqueued when it, one of its Secrets or
// the source of its pull secret changes.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	// Owns would miss these Secrets, because an owner reference cannot cross namespaces.
	toApp, err := ownership.EnqueueOwner(mgr.GetScheme(), &App{})
	if err != nil {
		return err
	}
	sources, err := r.watchPullSecrets(ctx, mgr)
	if err != nil {
		return err
	}
	b := ctrl.NewControllerManagedBy(mgr).For(&App{}).Watches(&corev1.Secret{}, toApp).WatchesRawSource(sources)
	if r.Target != nil {
		b = b.WatchesRawSource(ownership.WatchIn(r.Target, &corev1.Secret{}, toApp))
	}
	return b.Complete(r)
}

// Reconcile writes an App's Secrets, or deletes them if the App is being deleted.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &App{}
	if err := r.Client.Get(ctx, req.NamespacedName, app); err != nil {
		// If a deleted App left a Secret behind, the sweeper deletes it.
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if app.DeletionTimestamp.IsZero() {
		name, err := r.ensure(ctx, app)
		return r.report(ctx, app, name, err)
	}
	err := r.finalize(ctx, app)
	if errors.Is(err, secretkit.ErrUnreachable) { // The App stays until the target is back, so say why.
		return r.report(ctx, app, "", err)
	}
	end := outcome.Of(ctx, err, outcome.Options{})
	return end.Result, end.Err
}

// report puts err into the App's status, and the name of the shadow Secret unless that is empty.
func (r *Reconciler) report(ctx context.Context, app *App, name string, err error) (ctrl.Result, error) {
	end := outcome.Of(ctx, err, outcome.Options{})
	changed := end.Record(&app.Status.Conditions, app.Generation)
	if name != "" && app.Status.SecretName != name {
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

// ensure writes the App's Secrets. If the shadow Secret is right, it returns its name, even with an
// error. No other Secret's failure keeps a withdrawn pull secret from being deleted.
func (r *Reconciler) ensure(ctx context.Context, app *App) (string, error) {
	// Add the finalizer first, so that the App has it whenever the Secret exists.
	if err := r.patchFinalizer(ctx, app, controllerutil.AddFinalizer); err != nil {
		return "", err
	}
	res, err := r.Ensure(ctx, app, secretkit.Secret{
		Namespace: r.Namespace,
		Name:      secretName(app, ""),
		Ownership: ownership.Options{Fixed: managedBy},
		// The token is only cached here, so deleting the Secret is the way to get a new one.
		Regenerate: true,
		Data: []policy.Entry{
			policy.Always("username", policy.Text(app.Spec.Username)),
			policy.Once("token", policy.Password(40)),
		},
	})
	if err == nil && r.Target != nil {
		err = r.deliver(ctx, app, res)
	}
	return res.Name, errors.Join(err, r.ensurePullSecret(ctx, app))
}

// secretName puts the UID in the name. An App that is recreated under the same name then neither
// gets the old App's Secrets nor has to wait until they are swept.
func secretName(app *App, suffix string) string {
	return metadata.Name(app.Namespace + "-" + app.Name + "-" + string(app.UID) + suffix)
}

func (r *Reconciler) finalize(ctx context.Context, app *App) error {
	if !controllerutil.ContainsFinalizer(app, finalizer) {
		return nil
	}
	for _, w := range r.writers() {
		report, err := w.Cleaner(r.Namespace).DeleteAll(ctx, app)
		if err != nil {
			return err
		}
		for _, kept := range report.Kept {
			ctrl.LoggerFrom(ctx).Info("A Secret outlives its App", "secret", kept.Secret, "reason", kept.Reason)
		}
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

// writers returns a Writer for each cluster, the home one first.
func (r *Reconciler) writers() []*secretkit.Writer {
	if r.Target == nil {
		return []*secretkit.Writer{r.Writer}
	}
	return []*secretkit.Writer{r.Writer, r.In(r.Target, r.HomeName, r.TargetName)}
}

// sweeper returns a Sweeper for the Secrets that r writes through w.
func (r *Reconciler) sweeper(w *secretkit.Writer) *ownership.Sweeper {
	sweeper := w.Sweeper(&App{})
	sweeper.Namespaces = []string{r.Namespace}
	// The finalizer does not need the credential, so an App that is stuck in deletion loses it too.
	sweeper.DeletingOwners = true
	return sweeper
}
