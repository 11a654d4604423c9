package actor

import (
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// Restore simulates restoring a backup to a new cluster before the operator starts.
// The owners and their objects are recreated with new UIDs, and without owner
// references or status. Jobs and Pods are not restored. It returns the restored
// objects other than the owners.
func (a *Actors) Restore() (restored []state.ID, err error) {
	var all, backup []client.Object
	for _, stored := range a.Cluster.All() {
		id, obj := stored.Flat.ID, stored.Object
		if slices.Contains(a.Owners, id) || id.Kind == "Namespace" || a.Cluster.Claimed(id) || !stored.Made && len(obj.GetOwnerReferences()) == 0 {
			continue
		}
		all = append(all, obj)
		if id.Kind != "Job" && id.Kind != "Pod" && obj.GetDeletionTimestamp() == nil {
			backup = append(backup, obj)
			restored = append(restored, id)
		}
	}
	for i := range a.Owners {
		all = append(all, a.Owner(i))
		backup = append(backup, a.Owner(i))
	}
	defer a.Record.Add(trace.Restored{})
	return restored, a.act("restoring", func(admin client.Client) error {
		for _, obj := range all {
			if err := cluster.Remove(a.Ctx, admin, obj); err != nil {
				return err
			}
		}
		for _, obj := range backup {
			obj = cluster.Unsaved(obj)
			obj.SetOwnerReferences(nil)
			// Keep a sample's status, which represents a controller that is not under
			// test.
			var sample client.Object
			if i := slices.Index(a.Owners, state.IDOf(obj)); i >= 0 {
				sample = a.sample(i)
			}
			if err := create(a.Ctx, admin, obj, sample); err != nil {
				return err
			}
		}
		return nil
	})
}
