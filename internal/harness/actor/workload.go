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

// RollOut lets the workloads finish their rollouts and the Jobs complete, and
// reports whether anything changed. One that the author gave a status keeps it
// until its spec changes. RollOut may be called during a reconcile.
func (a *Actors) RollOut(now time.Time) (changed bool, err error) {
	before := a.Cluster.Changes()
	err = a.Cluster.Act(func(admin client.Client, objects []client.Object) error {
		objects = slices.DeleteFunc(objects, func(obj client.Object) bool { return a.standing[state.IDOf(obj)] && obj.GetGeneration() == 1 })
		events, err := workload.RollOut(a.Ctx, admin, objects, now)
		for _, event := range events {
			a.Record.Note(event)
		}
		return err
	})
	// A real server's collector may have come first.
	if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
		return false, fmt.Errorf("rolling out workloads: %w", err)
	}
	return a.Cluster.Changes() != before, nil
}
