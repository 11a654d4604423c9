package driver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// reconcileTimeout cancels a reconcile that would otherwise block forever.
const reconcileTimeout = time.Minute

// A Reconciler drives one reconciler directly. There is no work queue, so any owner
// can be reconciled at any time.
type Reconciler struct {
	World  World
	New    func(Env) reconcile.Reconciler
	Owners []state.ID

	running reconcile.Reconciler
}

// Start builds the reconciler.
func (d *Reconciler) Start() (Env, error) {
	env := Env{World: d.World, Client: d.World.Cluster.Client(), Live: d.World.Cluster.Live()}
	if err := Try(func() error { d.running = d.New(env); return nil }); err != nil {
		return env, fmt.Errorf("calling Subject.New: %w", err)
	}
	if d.running == nil {
		return env, errors.New("calling Subject.New: it returned nil")
	}
	return env, nil
}

// Stop does nothing.
func (d *Reconciler) Stop() error { return nil }

// Tasks returns one task for each owner.
func (d *Reconciler) Tasks() []Task {
	tasks := make([]Task, len(d.Owners))
	for i, id := range d.Owners {
		tasks[i].Request.Namespace = id.Namespace
		tasks[i].Request.Name = id.Name
	}
	return tasks
}

// Queued returns nil, because there is no work queue.
func (d *Reconciler) Queued(time.Duration) []Task { return nil }

// Run calls the reconciler.
func (d *Reconciler) Run(ctx context.Context, task Task) (Result, error) {
	ctx, cancel := context.WithTimeout(logr.NewContext(ctx, d.World.Log), reconcileTimeout)
	defer cancel()
	return Call(func() (reconcile.Result, error) { return d.running.Reconcile(ctx, task.Request) }), nil
}

// Pass advances the clock, and always returns true.
func (d *Reconciler) Pass(span time.Duration) bool {
	d.World.Clock.Advance(span)
	return true
}
