package main

import (
	"context"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/snapshot"
)

// The operator only reads the shared namespace, and the copies go into its own.
//
// +kubebuilder:rbac:groups="",namespace=shadow-shared,resources=secrets,verbs=get;list;watch

// pullFamily tells Prune the copy from the App's credential.
const pullFamily = "pull"

// ensurePullSecret copies the pull secret that the App names, or deletes the copy if it names none.
func (r *Reconciler) ensurePullSecret(ctx context.Context, app *App) error {
	if app.Spec.PullSecret == "" {
		_, err := r.Cleaner(r.Namespace).Prune(ctx, app, ownership.PruneOptions{Family: pullFamily})
		return err
	}
	_, err := r.EnsureCopy(ctx, app, secretkit.Copy{
		Namespace: r.Namespace, Name: secretName(app, "-pull"),
		From: r.sourceOf(app), Consent: snapshot.ByAnnotation,
		Ownership: ownership.Options{Fixed: managedBy, Family: pullFamily},
	})
	return err
}

// watchPullSecrets enqueues an App when the data or the consent of its source changes.
func (r *Reconciler) watchPullSecrets(ctx context.Context, mgr ctrl.Manager) (source.Source, error) {
	watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{Namespaces: []string{r.SharedNamespace}})
	if err != nil {
		return nil, err
	}
	return watcher.Source(ctx, &App{}, func(app client.Object) []client.ObjectKey {
		return []client.ObjectKey{r.sourceOf(app.(*App))}
	})
}

func (r *Reconciler) sourceOf(app *App) client.ObjectKey {
	return client.ObjectKey{Namespace: r.SharedNamespace, Name: app.Spec.PullSecret}
}
