package rotation

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/stamp"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/policy"
)

// A stage is what gates see of a rotation during one call to Drive.
type stage struct {
	write.Progress
	content stamp.Content
	values  values
	gates   []Gate
	now     time.Time

	// wait starts as the stored one, and becomes the one to store.
	wait record.Wait
	// timers counts the After gates that have been asked, and passed the gates with a known time
	// that are open.
	timers, passed int
}

// maxSkew is how far the clock that stored a time may have been ahead.
const maxSkew = 5 * time.Minute

func (s *stage) isOf(c stamp.Content) bool { return isSameSecret(s.content, c) }

// askGates returns the answer of the first gate that is not open.
func (s *stage) askGates(ctx context.Context) (hold, error) {
	for _, gate := range s.gates {
		if h, err := gate.ask(ctx, s); err != nil {
			return hold{why: "a gate cannot be checked"}, err
		} else if h.why != "" {
			return h, nil
		}
	}
	return hold{}, nil
}

// checkGates returns an error if the stage would end without waiting for anyone, or if the
// revocation waits for pods that no stage has rolled. One list of gates may serve both stages, so a
// single gate need not say something about each.
func (s *stage) checkGates(accepted bool) error {
	const advice = "name the keys that its pods use in both Stamp and RolledOut"
	waits := accepted && s.Stage == string(policy.Proposed)
	began := s.Began
	if began.After(s.Written) { // One of the two comes from a wrong clock.
		began = time.Time{}
	}
	for _, gate := range s.gates {
		switch g := gate.(type) {
		case Window, *Window, windowGate:
		case *rolledOut:
			if s.Stage == string(policy.Published) && g.isUnchangedSince(s, began) {
				return fault.Invalid.Errorf("the rotation has changed no key of the stamp %q of %s; %s", g.name, g.workload.GetName(), advice)
			}
			waits = waits || !g.isUnchangedSince(s, s.Written)
		default:
			waits = true
		}
	}
	if !waits {
		return fault.Invalid.Errorf("the stage %s has changed no key that a RolledOut gate covers; for each workload, %s", s.Stage, advice)
	}
	return nil
}

// nextTimer returns when the next After gate was first reached.
func (s *stage) nextTimer() time.Time {
	if s.timers < len(s.wait.Timers) && s.wait.Timers[s.timers].Sub(s.now) > maxSkew {
		s.wait.Timers = s.wait.Timers[:s.timers]
	}
	if s.timers == len(s.wait.Timers) {
		s.wait.Timers = append(slices.Clip(s.wait.Timers), s.now)
	}
	s.timers++
	return s.wait.Timers[s.timers-1]
}

// holdUntil is the answer of a gate that opens at a known time.
func (s *stage) holdUntil(until time.Time, why string) hold {
	if until.After(s.now) {
		return hold{why: why, until: until.UTC()}
	}
	s.passed++
	return hold{}
}

// A wait with no known end is rechecked after half of the time that it has lasted, within these
// limits. Most such waits end with an event anyway.
const (
	shortestPoll = 2 * time.Second
	longestPoll  = 5 * time.Minute
)

// maxRestarts is how often a timer may start again before its end no longer counts as known.
const maxRestarts = 3

// note updates the wait for a hold. It returns when to look again, and whether the stage has stalled.
func (s *stage) note(h hold, stallAfter time.Duration) (recheckAt time.Time, stalled bool) {
	w := &s.wait
	if h.inUse && len(w.Timers) > s.timers {
		w.Timers = w.Timers[:s.timers]
		w.Restarts++
	}
	if !h.until.IsZero() && w.Restarts >= maxRestarts {
		w.Deadline = s.Since
		return h.until, true
	}
	if !h.until.IsZero() {
		// A window that closes again must not hide that a later gate has been stuck all along.
		if w.Passed <= s.passed {
			w.Held, w.Passed = time.Time{}, 0
		}
		w.Deadline = h.until.Add(stallAfter)
		return h.until, false
	}
	if w.Held.IsZero() || w.Passed < s.passed || w.Held.Sub(s.now) > maxSkew {
		w.Held, w.Passed = s.now, s.passed
	}
	w.Deadline = w.Held.Add(stallAfter)
	recheckAt = s.now.Add(min(max(s.now.Sub(w.Held)/2, shortestPoll), longestPoll))
	if s.now.Before(w.Deadline) {
		return slices.MinFunc([]time.Time{recheckAt, w.Deadline}, time.Time.Compare), false
	}
	return recheckAt, true
}

// begin prepares the wait of a stage that has none yet.
func (s *stage) begin() {
	s.wait = s.Wait
	if s.wait.Stored.IsZero() {
		s.wait.Stored = cmp.Or(s.content.Stored.WrittenBy(), time.Now().UTC())
	}
}
