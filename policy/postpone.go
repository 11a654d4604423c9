package policy

import (
	"context"
	"time"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/staging"
)

// An abandoned rotation does not start again for a while. A controller whose server keeps refusing
// would otherwise propose and abandon as fast as it can, and a person needs time to find the cause.
const (
	pause        = time.Minute
	personsPause = 24 * time.Hour
)

// An abandonment describes the last rotation, if that was abandoned.
type abandonment struct {
	at int64 // in Unix seconds
	// mark is empty for generated values.
	mark     string
	byPerson bool
}

// abandon removes the next values.
func (s *step) abandon(ctx context.Context, byPerson bool) (err error) {
	s.abandoned = abandonment{at: s.now().Unix(), byPerson: byPerson}
	if s.entry.repeatable() {
		s.abandoned.mark = s.markOf(s.storedValues(staging.Next))
	}
	if byPerson { // A request that waited behind the rotation would start the next one at once.
		_, err = s.readToken(ctx)
	}
	s.keep(Unchanged, nil)
	s.removeStageKeys(staging.Next, ReasonAbandoned)
	return err
}

// abandonPending is for a rotation that a person has abandoned while it waited for its window.
func (s *step) abandonPending(ctx context.Context, wait decide.Postponement, values Data) error {
	s.abandoned = abandonment{s.now().Unix(), s.markOf(values), true}
	wait.Until, wait.Paused = s.now().Add(staging.Poll), true // The next call knows whether anything is still due.
	s.notePostponed(wait)
	if _, err := s.readInputs(ctx, s.stored.Data); err != nil {
		return err
	}
	return s.keepOrRenew(ctx)
}

// markOf returns 16 bits that depend on values and on the current values.
func (s *step) markOf(values Data) string {
	if values == nil {
		return ""
	}
	var parts [][]byte
	for _, key := range values.keys() {
		parts = append(parts, s.stored.Data[key], values[key])
	}
	return fingerprint(s.stored.Salt, "abandoned", s.anchor, parts...)[:4]
}

// postpone keeps the stored values and returns true if they may not be replaced yet. Their
// trigger then stays pending. values is nil if they are yet to be generated.
func (s *step) postpone(ctx context.Context, reason Reason, values Data, staged bool) (bool, error) {
	wait := decide.Postponement{Reason: string(reason)}
	if staged && s.stored.Orders[s.anchor].Abandon {
		return true, s.abandonPending(ctx, wait, values)
	}
	if staged {
		wait.Until = s.pausedUntil(reason, values)
		wait.Paused = !wait.Until.IsZero()
	}
	if opens := s.windowOpens(); !wait.Paused && !opens.IsZero() {
		if urgent, err := s.isUrgent(ctx); err != nil {
			return false, err
		} else if !urgent {
			wait.Until = opens
		}
	}
	switch {
	case !wait.Until.IsZero():
		s.notePostponed(wait)
	case staged && s.rotating > 0 && s.rotating+s.size() > staging.MaxRotating:
		s.poll()
	default:
		return false, nil
	}
	s.readState()
	if err := s.recordTriggers(ctx, s.stored.Data); err != nil {
		return true, err
	}
	return true, s.keepOrRenew(ctx)
}

// postponeRenewal is like postpone for values that are due and have a Renew. It keeps nothing.
func (s *step) postponeRenewal(ctx context.Context, reason Reason) (bool, error) {
	opens := s.windowOpens()
	if opens.IsZero() {
		return false, nil
	}
	if urgent, err := s.isUrgentlyDue(ctx); urgent || err != nil {
		return false, err
	}
	s.notePostponed(decide.Postponement{Reason: string(reason), Until: opens})
	return true, nil
}

func (s *step) notePostponed(wait decide.Postponement) {
	s.recheckBy(wait.Until)
	if _, noted := s.postponed[s.anchor]; noted { // A replacement says more than a renewal.
		return
	}
	if s.postponed == nil {
		s.postponed = map[string]decide.Postponement{}
	}
	s.postponed[s.anchor] = wait
}

// pausedUntil returns the end of the pause after an abandoned rotation, or zero if there is none.
func (s *step) pausedUntil(reason Reason, values Data) time.Time {
	requested := reason == ReasonTokenChanged || reason == ReasonInputsChanged
	if s.abandoned.at == 0 || requested || s.abandoned.mark != s.markOf(values) {
		return time.Time{}
	}
	at, length := time.Unix(s.abandoned.at, 0), pause
	if s.abandoned.byPerson && s.canWait(at.Add(personsPause)) {
		length = personsPause
	}
	if s.now().Sub(at).Abs() >= length {
		return time.Time{}
	}
	return at.Add(length)
}

// windowOpens returns the time until which the window holds the entry, or zero.
func (s *step) windowOpens() time.Time {
	if s.entry.When.Window == nil || s.stored.Orders[s.anchor].Force {
		return time.Time{}
	}
	now := s.now()
	if opens := s.entry.When.Window.Opens(now); opens.After(now) && s.canWait(opens) {
		return opens
	}
	return time.Time{}
}

func (s *step) canWait(until time.Time) bool {
	expires := s.entry.When.Expires
	return expires == nil || staging.CanWait(s.now(), until, expires(s.entryValues(s.stored.Data)))
}

// isUrgent reports whether the stored values have stopped working, whichever trigger fired first.
func (s *step) isUrgent(ctx context.Context) (bool, error) {
	if s.entry.supplied() { // Its triggers have no effect.
		return false, nil
	}
	if !s.entry.Staged {
		recorded := *s
		recorded.readState()
		if stale, err := recorded.isStale(ctx); stale || err != nil {
			return true, err
		}
	}
	if s.renews() { // A renewal mends them.
		return false, nil
	}
	return s.isUrgentlyDue(ctx)
}

func (s *step) isUrgentlyDue(ctx context.Context) (bool, error) {
	when := &s.entry.When
	if when.Due == nil {
		return false, nil
	}
	at, err := when.Due(ctx, s.entryValues(s.stored.Data), s.settled)
	if at.After(s.now()) {
		s.recheckBy(at)
		return false, err
	}
	return at.IsZero() || when.Expires == nil, err
}
