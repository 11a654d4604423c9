package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

const finalizer = "push.example.com/pushed-values"

// +kubebuilder:rbac:groups=push.example.com,resources=pushes,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=push.example.com,resources=pushes/status,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets,verbs=get;list;watch

// Reconciler reconciles Pushes.
//
// +kubebuilder:object:generate=false
type Reconciler struct {
	Client client.Client
	Live   client.Reader
	Store  Store
	// Resync is how often a Ready Push is checked against the store, which cannot be watched.
	// Zero means never.
	Resync time.Duration
}

// SetupWithManager adds the controller to mgr. A Push is enqueued when its spec, its
// annotations or its Secret change.
func (r *Reconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	watcher, err := snapshot.NewWatcher(mgr, snapshot.WatchOptions{})
	if err != nil {
		return err
	}
	sources, err := watcher.Source(ctx, &Push{}, sourceKeys)
	if err != nil {
		return err
	}
	edited := predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})
	return ctrl.NewControllerManagedBy(mgr).
		For(&Push{}, builder.WithPredicates(edited)).
		WatchesRawSource(sources).
		Complete(r)
}

// Reconcile brings the store up to date, and reports the result in the Ready condition.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	// Read from the API server. The predicates filter out status updates, so a wrong condition
	// based on a stale cache would not be corrected.
	push := &Push{}
	if err := r.Live.Get(ctx, req.NamespacedName, push); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	var err error
	if push.DeletionTimestamp.IsZero() {
		err = r.push(ctx, push)
	} else if err = r.finalize(ctx, push); err == nil {
		return ctrl.Result{}, nil
	}

	end := outcome.Of(ctx, err, outcome.Options{})
	if err == nil {
		end.Result.RequeueAfter = r.Resync
	}
	if end.Record(&push.Status.Conditions, push.Generation) {
		if err := r.Client.Status().Update(ctx, push); err != nil {
			end = outcome.Of(ctx, client.IgnoreNotFound(err), outcome.Options{})
		}
	}
	return end.Result, end.Err
}

func (r *Reconciler) push(ctx context.Context, push *Push) error {
	path, pathErr := push.storePath()
	update, updateErr := policy.ParseUpdate(string(push.Spec.UpdatePolicy))
	deletes, deletesErr := push.deletes()
	if err := errors.Join(pathErr, updateErr, deletesErr); err != nil {
		return err
	}
	// Set the finalizer first, so that no value is pushed without it.
	if err := r.setFinalizer(ctx, push, deletes); err != nil {
		return err
	}
	if err := r.sync(ctx, push, path, update); err != nil {
		return fmt.Errorf("path %s: %w", path, err)
	}
	return nil
}

func (r *Reconciler) finalize(ctx context.Context, push *Push) error {
	if !controllerutil.ContainsFinalizer(push, finalizer) {
		return nil
	}
	deletes, err := push.deletes()
	if err != nil {
		return err
	}
	// There is nothing to remove if the path is invalid, because nothing was pushed there, or
	// if its latest version is already deleted.
	if path, err := push.storePath(); deletes && err == nil {
		if err := r.sync(ctx, push, path, policy.Replace); err != nil && !errors.Is(err, ErrDeleted) {
			return fmt.Errorf("path %s: %w; to leave the values there, set deletionPolicy to Retain", path, err)
		}
	}
	return client.IgnoreNotFound(r.setFinalizer(ctx, push, false))
}

func (r *Reconciler) setFinalizer(ctx context.Context, push *Push, want bool) error {
	edit := controllerutil.RemoveFinalizer
	if want {
		edit = controllerutil.AddFinalizer
	}
	patch := client.MergeFromWithOptions(push.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !edit(push, finalizer) {
		return nil
	}
	return r.Client.Patch(ctx, push, patch)
}
