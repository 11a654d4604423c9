package rotation

import (
	"context"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/policy"
)

// A Plan says how servers learn a new value, and what each stage has to wait for. It needs a gate
// in Revoke, and either Accept or a gate in Publish. A [Window] counts for neither.
//
// The entry's own window (see [policy.Triggers]) needs no gate. It holds the publication. It also
// holds the revocation if that rolls pods, which is taken to be so if Accept is nil, or if Publish
// has a [RolledOut] gate.
type Plan struct {
	// Accept makes every server accept exactly these values of the entry's keys, the current
	// ones first. Drive calls it between rotations too, and never with values from a stale cache.
	//
	// It must return nil only once all servers do. If one is not ready, wrap the error in
	// outcome.PreconditionsNotMet.
	Accept func(context.Context, []policy.Data) error
	// Publish has to open, in this order, before clients get the new value.
	Publish []Gate
	// Revoke has to open, in this order, before the old value is dropped.
	Revoke []Gate
	// Now is the time to decide for. Zero means the current time.
	Now time.Time
	// StallAfter is how long a stage may wait for something whose time is not known. Zero means an
	// hour.
	StallAfter time.Duration
}

func (p *Plan) validate() error {
	for _, gate := range slices.Concat(p.Publish, p.Revoke) {
		if gate == nil {
			return fault.Invalid.Errorf("its plan has a nil gate")
		}
		if err := gate.validate(); err != nil {
			return err
		}
	}
	switch {
	case !slices.ContainsFunc(p.Revoke, isNoWindow):
		return fault.Invalid.Errorf("its plan has no Revoke gate that waits for the clients, so the old value would be dropped while they use it; add RolledOut, NoOlderPods, After or a GateFunc")
	case p.Accept == nil && !slices.ContainsFunc(p.Publish, isNoWindow):
		return fault.Invalid.Errorf("its plan has neither Accept nor a Publish gate that waits for the servers, so clients would get a value that is refused")
	case p.StallAfter != 0 && p.StallAfter < time.Millisecond:
		return fault.Invalid.Errorf("its plan's StallAfter is %s; give a positive duration with its unit, such as 2 * time.Hour", p.StallAfter)
	}
	return nil
}

func isNoWindow(g Gate) bool {
	switch g.(type) {
	case Window, *Window:
		return false
	}
	return true
}

// gatesOf returns the gates of a stage. window is the entry's, and may be nil.
func (p *Plan) gatesOf(stage policy.Stage, window policy.Window) []Gate {
	gates, rollsPods := p.Publish, true
	if stage == policy.Published {
		gates = p.Revoke
		rollsPods = p.Accept == nil || slices.ContainsFunc(p.Publish, func(g Gate) bool { _, ok := g.(*rolledOut); return ok })
	}
	if window == nil || !rollsPods {
		return gates
	}
	return append(slices.Clip(gates), windowGate{window})
}
