package rotation

import (
	"context"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
)

// A Gate is something that a stage waits for: [RolledOut], [NoOlderPods], [After], a [Window], or
// your own [GateFunc]. A gate is asked only while those before it are open, and the stage ends when
// all are open at once.
type Gate interface {
	validate() error
	ask(context.Context, *stage) (hold, error)
}

// A hold is the answer of a gate. The zero hold means that it is open.
type hold struct {
	why string
	// until is zero if nobody knows when the gate will open.
	until time.Time
	// inUse is true if the old values may be in use again, so that later timers have to restart.
	inUse bool
}

// GateFunc is a gate of your own. It returns what it waits for, such as "replica db-2 has not
// reloaded", or "" if it is open. Keep that text the same while nothing changes, since it goes into
// a status.
type GateFunc func(context.Context) (waitingFor string, err error)

func (f GateFunc) validate() error {
	if f == nil {
		return fault.Invalid.Errorf("its plan has a nil GateFunc")
	}
	return nil
}

func (f GateFunc) ask(ctx context.Context, s *stage) (hold, error) {
	why, err := f(ctx)
	return hold{why: s.values.redact(why), inUse: why != ""}, s.values.redactError(err)
}

// After returns a gate that opens d after the gates before it did. That time is stored on the
// Secret. Use it to outlast the tokens that an old key has signed, or a cache of public keys.
//
// The time starts again if an earlier gate finds a pod with the old values, or if an earlier
// [GateFunc] closes. A pod that is merely not ready does not restart it. The third restart is
// reported as a stall.
func After(d time.Duration) Gate { return after(d) }

type after time.Duration

func (a after) validate() error {
	if a < 0 {
		return fault.Invalid.Errorf("its plan has After(%s), which is negative", time.Duration(a))
	}
	return nil
}

func (a after) ask(_ context.Context, s *stage) (hold, error) {
	until := s.nextTimer().Add(time.Duration(a))
	return s.holdUntil(until, "a timer runs until "+until.Format(time.RFC3339)), nil
}
