package main

import (
	"context"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/snapshot"
)

// +kubebuilder:rbac:groups=apply.example.com,resources=sites,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=apply.example.com,resources=sites/status,verbs=patch
// +kubebuilder:rbac:groups=apply.example.com,resources=sites/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;create;patch;delete

// fieldOwner is the field manager that the operator's earlier release used too. Under another
// name, the API server would never remove fields that the earlier release applied.
const fieldOwner = client.FieldOwner("site-operator")

// inherited holds the metadata options for every object that a Site owns.
var inherited = ownership.Options{Inherit: metadata.Filter{Labels: []string{"example.com/*"}}}

// Reconciler reconciles Sites.
type Reconciler struct{ *secretkit.Writer }

func managerOptions() ctrl.Options {
	return ctrl.Options{
		Scheme: newScheme(), Cache: ownership.CacheOptions(),
		LeaderElectionID: "apply.example.com", LeaderElectionReleaseOnCancel: true,
	}
}

// setup adds the controller to mgr. A Site is enqueued when it, its token Secret or an object
// that it owns changes.
func setup(ctx context.Context, mgr ctrl.Manager) error {
	watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{})
	if err != nil {
		return err
	}
	tokens, err := watcher.Source(ctx, &Site{}, func(site client.Object) []client.ObjectKey {
		return []client.ObjectKey{{Name: site.(*Site).Spec.TokenSecretName}}
	})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).For(&Site{}).WatchesRawSource(tokens).
		Owns(&corev1.Secret{}).Owns(&corev1.ConfigMap{}).Owns(&appsv1.Deployment{}).
		Complete(&Reconciler{secretkit.NewWriter(mgr)})
}

// Reconcile applies a Site's objects, and then its status.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	site := &Site{}
	if err := r.Client.Get(ctx, req.NamespacedName, site); err != nil || site.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	end := outcome.Of(ctx, errors.Join(r.applyPods(ctx, site), r.ensureUsers(ctx, site)), outcome.Options{})
	if end.Record(&site.Status.Conditions, site.Generation) {
		if err := r.applyStatus(ctx, site); client.IgnoreNotFound(err) != nil {
			end = outcome.Of(ctx, fmt.Errorf("applying the status: %w", err), outcome.Options{})
		}
	}
	return end.Result, end.Err
}

func (r *Reconciler) applyStatus(ctx context.Context, site *Site) error {
	status, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&site.Status)
	if err != nil {
		return err
	}
	config := &unstructured.Unstructured{Object: map[string]any{"status": status}}
	config.SetGroupVersionKind(groupVersion.WithKind("Site"))
	config.SetNamespace(site.Namespace)
	config.SetName(site.Name)
	config.SetResourceVersion(site.ResourceVersion) // A stale Site must not overwrite a newer status.
	return r.Client.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(config), fieldOwner, client.ForceOwnership)
}
