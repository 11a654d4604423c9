package actor

import (
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/workload"
)

// RollOut finishes the rollouts of workloads and completes Jobs, and reports whether
// anything changed. A workload that the test provided with a status keeps that status
// until its spec changes. RollOut may be called during a reconcile.
func (a *Actors) RollOut(now time.Time) (changed bool, err error) {
	before := a.Cluster.Changes()
	err = a.Cluster.Act(func(admin client.Client, objects []client.Object) error {
		objects = slices.DeleteFunc(objects, func(obj client.Object) bool { return a.providedStatus[state.IDOf(obj)] && obj.GetGeneration() == 1 })
		events, err := workload.RollOut(a.Ctx, admin, objects, now)
		for _, event := range events {
			a.Record.Note(event)
		}
		return err
	})
	// A real server's garbage collector may have changed the object first.
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return false, fmt.Errorf("rolling out workloads: %w", err)
	}
	return a.Cluster.Changes() != before, nil
}
