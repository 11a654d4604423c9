package main

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/snapshot"
)

// The operator never deletes an object. A cluster that enforces owner reference permissions
// still requires update on apps/finalizers to set a reference, and delete to put a reference
// back after a restore. Ensure patches an App to remember that it has a key.
//
// +kubebuilder:rbac:groups=settings.example.com,resources=apps,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=settings.example.com,resources=apps/status;apps/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets;services,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=batch,resources=jobs,verbs=create
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Reconciler reconciles Apps. It keeps no state in memory, so restarting it changes nothing.
//
// +kubebuilder:object:generate=false
type Reconciler struct{ *secretkit.Writer }

// Reconcile brings an App's objects and status up to date. It writes only what differs.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &App{} // The cached App may be stale. The Writer checks that before it writes.
	if err := r.Client.Get(ctx, req.NamespacedName, app); err != nil || !app.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	settings, err := r.ensureSettings(ctx, app)
	if err == nil {
		err = r.migrate(ctx, app, settings)
	}
	if err == nil {
		err = r.ensureWorkloads(ctx, app, settings)
	}
	end := outcome.Of(ctx, err, outcome.Options{})
	if end.Record(&app.Status.Conditions, app.Generation) {
		if err := r.Client.Status().Update(ctx, app); client.IgnoreNotFound(err) != nil {
			end = outcome.Of(ctx, fmt.Errorf("writing the status: %w", err), outcome.Options{})
		}
	}
	return end.Result, end.Err
}

// cacheOptions caches only the objects that the operator owns. An empty namespace means all
// namespaces.
func cacheOptions(namespace string) cache.Options {
	options := ownership.CacheOptions()
	owned := cache.ByObject{Label: labels.SelectorFromSet(labels.Set{managedByLabel: operatorName})}
	options.ByObject[&appsv1.Deployment{}] = owned
	options.ByObject[&corev1.Service{}] = owned
	if namespace != "" {
		options.DefaultNamespaces = map[string]cache.Config{namespace: {}}
	}
	return options
}

// setup adds the controller to mgr. An App is enqueued when it, its database Secret or an
// object that it owns changes.
func setup(ctx context.Context, mgr ctrl.Manager, namespace string, metrics *secretkit.Metrics) error {
	r := &Reconciler{secretkit.NewWriter(mgr)}
	r.Recorder = mgr.GetEventRecorder(operatorName)
	r.Metrics = metrics
	watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{Namespaces: strings.Fields(namespace)})
	if err != nil {
		return err
	}
	databases, err := watcher.Source(ctx, &App{}, func(app client.Object) []client.ObjectKey {
		return []client.ObjectKey{{Name: app.(*App).Spec.DatabaseSecret}}
	})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&App{}).WatchesRawSource(databases).
		Owns(&corev1.Secret{}).Owns(&appsv1.Deployment{}).Owns(&corev1.Service{}).Complete(r)
}
