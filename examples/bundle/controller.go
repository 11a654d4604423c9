package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/snapshot"
)

const finalizer = "bundle.example.com/objects"

// +kubebuilder:rbac:groups=bundle.example.com,resources=revisions,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=bundle.example.com,resources=revisions/status;revisions/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch;create;update;delete

// Reconciler applies Revisions.
//
// +kubebuilder:object:generate=false
type Reconciler struct {
	Client client.Client
	Live   client.Reader
	// Secrets writes each Revision's digest key.
	Secrets *secretkit.Writer
	// SharedNamespaces lists the namespaces whose Secrets any Revision may use.
	SharedNamespaces []string
	// RetryAfter is how soon a blocked Revision is retried if no event enqueues it first. Zero
	// means 10 seconds.
	RetryAfter time.Duration
}

// SetupWithManager adds the controller to mgr. A Revision is enqueued when its spec, its
// digest key or one of its source Secrets changes.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{})
	if err != nil {
		return err
	}
	sources, err := watcher.Source(ctx, &Revision{}, sourceKeys)
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&Revision{}, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Owns(&corev1.Secret{}).
		WatchesRawSource(sources).
		Complete(r)
}

// Reconcile verifies the source Secrets and applies their manifests. It verifies them every
// time, even if the Revision is Ready.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	// Read from the API server. The predicate filters out status updates, so a wrong condition
	// based on a stale cache would never be corrected.
	rev := &Revision{}
	if err := r.Live.Get(ctx, req.NamespacedName, rev); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	options := outcome.Options{RetryAfter: r.RetryAfter}
	if !rev.DeletionTimestamp.IsZero() {
		end := outcome.Of(ctx, r.finalize(ctx, rev), options)
		return end.Result, end.Err
	}

	end := outcome.Of(ctx, r.rollOut(ctx, rev), options)
	if end.Record(&rev.Status.Conditions, rev.Generation) {
		if err := r.Client.Status().Update(ctx, rev); err != nil {
			end = outcome.Of(ctx, client.IgnoreNotFound(err), options)
		}
	}
	return end.Result, end.Err
}

func (r *Reconciler) rollOut(ctx context.Context, rev *Revision) error {
	// Add the finalizer first. The response to the patch overwrites rev, which would discard a
	// baseline that had not been stored yet.
	if err := r.patchFinalizer(ctx, rev, controllerutil.AddFinalizer); err != nil {
		return err
	}
	key, err := r.digestKey(ctx, rev)
	if err != nil {
		return err
	}
	manifests, digests, err := r.load(ctx, rev, key)
	if err != nil {
		return err
	}
	pinned := rev.DeepCopy()
	recorded, err := pinned.Status.Baselines.Pin(digests)
	if err != nil {
		return err
	}
	if recorded {
		// A baseline is permanent, so use a dry run to check that the API server accepts the
		// manifests before storing it.
		if err := r.apply(ctx, client.NewDryRunClient(r.Client), rev, manifests); err != nil {
			return err
		}
		if err := r.Client.Status().Update(ctx, pinned); err != nil {
			return fmt.Errorf("recording the baselines: %w", err)
		}
		*rev = *pinned
	}
	return r.apply(ctx, r.Client, rev, manifests)
}

func (r *Reconciler) finalize(ctx context.Context, rev *Revision) error {
	// With --cascade=orphan, leave the objects in place.
	if !controllerutil.ContainsFinalizer(rev, metav1.FinalizerOrphanDependents) {
		if err := r.removeObjects(ctx, rev); err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(r.patchFinalizer(ctx, rev, controllerutil.RemoveFinalizer))
}

func (r *Reconciler) patchFinalizer(ctx context.Context, rev *Revision, edit func(client.Object, string) bool) error {
	patch := client.MergeFromWithOptions(rev.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !edit(rev, finalizer) {
		return nil
	}
	return r.Client.Patch(ctx, rev, patch)
}
