package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/snapshot"
)

// Reconciler reconciles Databases. It keeps no state in memory, so it can be killed at any point.
type Reconciler struct {
	// Secrets writes the Secrets. The Reconciler also uses its clients.
	Secrets *secretkit.Writer
	Server  Server
}

// Reconcile advances each rotation by at most one stage, and requeues if there is more to do.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	db := &Database{}
	if err := r.Secrets.Client.Get(ctx, req.NamespacedName, db); err != nil || db.DeletionTimestamp != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	p := &pass{Reconciler: r, db: db, now: time.Now(), sources: snapshot.New(r.Secrets.Live)}
	err := errors.Join(p.ensureServer(ctx), p.ensureTLS(ctx), p.ensurePassword(ctx)) // If one fails, the others still run.
	out := outcome.Of(ctx, err, outcome.Options{}).RequeueBy(p.now, p.recheckAt...)
	if out.Record(&db.Status.Conditions, db.Generation) || p.statusChanged {
		if err := r.Secrets.Client.Status().Update(ctx, db); client.IgnoreNotFound(err) != nil {
			out = outcome.Of(ctx, fmt.Errorf("writing the status: %w", err), outcome.Options{})
		}
	}
	return out.Result, out.Err
}

// A pass holds the state of one reconcile of one Database. It reads the clock only once.
type pass struct {
	*Reconciler
	db      *Database
	now     time.Time
	sources *snapshot.Reader // for the user's Secrets

	serverIsReady, statusChanged bool
	recheckAt                    []time.Time
}

func (p *pass) ensure(ctx context.Context, role string, entries ...policy.Entry) (secretkit.Result, error) {
	return p.Secrets.Ensure(ctx, p.db, secretkit.Secret{Name: p.db.secretName(role), Data: entries})
}

// record puts a rotation's progress into the Database's status.
func (p *pass) record(status rotation.Status, into *rotation.Status) {
	p.statusChanged = status.Record(into) || p.statusChanged
	p.recheckAt = append(p.recheckAt, status.RecheckAt)
}
