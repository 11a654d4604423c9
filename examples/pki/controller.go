package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/rotation"
)

// +kubebuilder:rbac:groups=pki.example.com,resources=clusters,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=pki.example.com,resources=clusters/status;clusters/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=secrets;services,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups=apps,resources=statefulsets,verbs=get;list;watch;create;update;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=list
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// tokenLifetime is how long the servers' tokens last. An old signing key verifies for that long.
const tokenLifetime = time.Hour

// Reconciler reconciles Clusters. It keeps no state in memory, so it can be killed at any point.
type Reconciler struct {
	*secretkit.Writer
	Now func() time.Time
}

// SetupWithManager adds the controller to mgr.
func (r *Reconciler) SetupWithManager(mgr ctrl.Manager) error {
	return ctrl.NewControllerManagedBy(mgr).For(&Cluster{}).
		Owns(&corev1.Secret{}).Owns(&corev1.Service{}).Owns(&appsv1.StatefulSet{}).Complete(r)
}

// Reconcile brings a Cluster up to date, and requeues for its next renewal or stage.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	c := &Cluster{}
	if err := r.Client.Get(ctx, req.NamespacedName, c); err != nil || c.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	now, before := r.Now(), c.Status.DeepCopy()
	recheckAt, err := r.reconcile(ctx, c, now)
	out := outcome.Of(ctx, err, outcome.Options{}).RequeueBy(now, recheckAt...)
	out.Record(&c.Status.Conditions, c.Generation)
	if !equality.Semantic.DeepEqual(before, &c.Status) {
		if err := r.Client.Status().Update(ctx, c); client.IgnoreNotFound(err) != nil {
			out = outcome.Of(ctx, fmt.Errorf("writing the status: %w", err), outcome.Options{})
		}
	}
	return out.Result, out.Err
}

func (r *Reconciler) reconcile(ctx context.Context, c *Cluster, now time.Time) (recheckAt []time.Time, _ error) {
	ca, caErr := r.Ensure(ctx, c, caSecret(c, now))
	auth, authErr := r.Ensure(ctx, c, authSecret(c, now))
	pods, podsErr := r.podNames(ctx, c)
	if err := errors.Join(caErr, authErr, podsErr); err != nil {
		return nil, err // Roll no pod, since it may hold the last copy of a lost key.
	}

	// A mistake in a template holds the rotations, but no renewal.
	issuer := pki.Issuer{CA: ca, Now: now}
	clients, clientsErr := r.Ensure(ctx, c, clientSecret(c, auth.Source(passwordKey), issuer.Bundle(pki.CACert)))
	tls, tlsErr := r.Ensure(ctx, c, tlsSecret(c, issuer, pods))
	if tls.Data == nil {
		return nil, errors.Join(clientsErr, tlsErr)
	}
	servers, serversErr := r.ensureServers(ctx, c, tls, auth)
	if err := errors.Join(clientsErr, tlsErr, serversErr); err != nil {
		return []time.Time{tls.RecheckAt}, err
	}

	// The new CA signs once the servers and the clients trust it. The old one goes once no server uses it.
	hasTLS := rotation.RolledOut(tls, servers, "tls", stampedKeys(c)...)
	caStatus, caErr := rotation.Drive(ctx, ca, pki.CACert, rotation.Plan{
		Publish: []rotation.Gate{hasTLS, rotation.NoOlderPods(clients)}, Revoke: []rotation.Gate{hasTLS}, Now: now,
	})
	caStatus.Record(&c.Status.CA)

	hasAuth := rotation.RolledOut(auth, servers, "auth")
	keyStatus, keyErr := rotation.Drive(ctx, auth, signingKey, rotation.Plan{
		Publish: []rotation.Gate{hasAuth}, Revoke: []rotation.Gate{hasAuth, rotation.After(tokenLifetime)}, Now: now,
	})
	keyStatus.Record(&c.Status.SigningKey)
	return []time.Time{tls.RecheckAt, caStatus.RecheckAt, keyStatus.RecheckAt}, errors.Join(caErr, keyErr)
}
