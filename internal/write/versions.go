package write

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/plan"
)

// EnsureVersioned implements secretkit.Writer.EnsureVersioned. inUse may be nil.
func (t *Target) EnsureVersioned(ctx context.Context, want *plan.Versioned, keep int, inUse func(context.Context, string) (bool, error)) (Result, error) {
	// If only an entry has failed, the other entries still get their version.
	res, held := t.apply(ctx, want.Plan, task{values: &want.Values})
	head := res.Stored
	if head == nil {
		return Result{}, held
	}
	names := head.managers[want.Manager()].Versions
	if len(names) == 0 {
		return Result{}, t.Wrap(errAdmission("its list of versions"))
	}
	version := want.Version(res.Data, head.salt, head.confirmValues)
	apply := t.sibling(names[0]).apply
	// If the cache was out of date for the head, it may also hide that this version is being
	// deleted.
	if head.live {
		apply = t.sibling(names[0]).applyLive
	}
	current, err := apply(ctx, version.Plan, task{values: &version.Values})
	if err != nil {
		return Result{}, err
	}
	old := versionPruner{Target: t, want: want, head: head, names: names, inUse: inUse}
	if err := old.run(ctx, keep-1); err != nil {
		return Result{}, err
	}
	res.Name = current.Name
	head.version = current.Stored
	if current.Change.Operation != controllerutil.OperationResultNone {
		res.Change.Operation = current.Change.Operation
	}
	return res, held
}
