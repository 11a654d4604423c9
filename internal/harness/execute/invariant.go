package execute

import (
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A broken settled invariant waits for this many requeues of up to this length. That covers a
// monthly window at each stage of a rotation.
const maxAwaited, longestAwaited = 8, 35 * 24 * time.Hour

// A Reader is what an invariant gets.
type Reader struct {
	client.Reader
	World   *trace.World
	Settled bool
}

// violations checks the invariants. awaited is true if one that has to hold only in a settled
// state is broken.
func (r *run) violations(reader client.Reader, settled bool) (all []trace.Violation, awaited bool) {
	for _, w := range trace.Since[trace.Write](r.Record, r.worldAt) {
		r.world.Apply(w)
	}
	r.worldAt = r.Record.Mark()
	for _, invariant := range r.Invariants {
		if invariant.Settled && !settled {
			continue
		}
		r.Record.Count(func(s *trace.Stats) { s.Invariants[invariant.Name]++ })
		var broken error
		if err := driver.Try(func() error { broken = invariant.Check(r.ctx, Reader{reader, &r.world, settled}); return nil }); err != nil {
			r.must(fmt.Errorf("checking the invariant %q: %w", invariant.Name, err))
		}
		if broken != nil {
			all = append(all, trace.Violation{Invariant: invariant.Name, Err: broken.Error()})
			awaited = awaited || invariant.Settled
		}
	}
	return all, awaited
}

func (r *run) checkInvariants(reader client.Reader, settled bool) {
	all, _ := r.violations(reader, settled)
	for _, v := range all {
		r.Record.Add(v)
	}
}

// awaits reports whether to wait for a requeue, because a settled invariant is still broken.
func (r *run) awaits(s *settling, requeue time.Duration) (awaited bool) {
	if r.checksInvariants() && !s.stalled && !s.keepMissing && requeue > 0 && requeue <= longestAwaited && s.awaited < maxAwaited {
		r.Cluster.Inspect(func(reader client.Reader) { _, awaited = r.violations(reader, true) })
	}
	return awaited
}
