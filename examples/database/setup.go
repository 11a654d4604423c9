package main

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/snapshot"
)

// +kubebuilder:rbac:groups=database.example.com,resources=databases,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=database.example.com,resources=databases/status;databases/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets;services,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=apps,resources=deployments,verbs=get;list;watch;update
// +kubebuilder:rbac:groups="",resources=pods,verbs=list
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// managerOptions caches only the objects that the operator owns, and the client Deployments.
func managerOptions() ctrl.Options {
	withLabel := func(label string) cache.ByObject {
		exists, err := labels.NewRequirement(label, selection.Exists, nil)
		utilruntime.Must(err)
		return cache.ByObject{Label: labels.NewSelector().Add(*exists)}
	}
	options := ctrl.Options{
		Scheme: newScheme(), Cache: ownership.CacheOptions(),
		LeaderElectionID: "database.example.com", LeaderElectionReleaseOnCancel: true,
	}
	options.Cache.ByObject[&appsv1.StatefulSet{}] = withLabel(ownership.Label)
	options.Cache.ByObject[&corev1.Service{}] = withLabel(ownership.Label)
	options.Cache.ByObject[&appsv1.Deployment{}] = withLabel(clientLabel)
	return options
}

func newReconciler(mgr ctrl.Manager, server Server) *Reconciler {
	secrets := secretkit.NewWriter(mgr)
	secrets.Recorder = mgr.GetEventRecorder("database-operator")
	return &Reconciler{Secrets: secrets, Server: server}
}

// SetupWithManager adds the controller to mgr. A Database is enqueued when it, an object that
// it owns, one of its clients or a Secret that it names changes.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{})
	if err != nil {
		return err
	}
	supplied, err := watcher.Source(ctx, &Database{}, func(obj client.Object) []client.ObjectKey {
		spec := obj.(*Database).Spec
		return []client.ObjectKey{{Name: spec.PasswordSecretName}, {Name: spec.CASecretName}}
	})
	if err != nil {
		return err
	}
	toDatabase := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, obj client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: obj.GetNamespace(), Name: obj.GetLabels()[clientLabel]}}}
	})
	return ctrl.NewControllerManagedBy(mgr).For(&Database{}).
		Owns(&corev1.Secret{}).Owns(&corev1.Service{}).Owns(&appsv1.StatefulSet{}).
		Watches(&appsv1.Deployment{}, toDatabase).WatchesRawSource(supplied).Complete(r)
}
