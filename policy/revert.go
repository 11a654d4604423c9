package policy

import (
	"bytes"
	"context"
	"time"

	"github.com/secretkit/secretkit/internal/staging"
)

// A history is what is recorded about the previous values of a Published rotation.
type history struct {
	// left is why they stopped being current. If it is empty, they may be values that a server
	// has refused, and are never published.
	left Reason
	// since is when the present wait for the stage's end began, in Unix seconds, and waits counts
	// the earlier ones. Both are zero unless the user wants a third value.
	since int64
	waits uint8
}

func (s *step) history() history {
	state := s.stored.State[s.anchor+staging.Previous]
	return history{Reason(state.Left), state.WaitingSince, state.Waits}
}

// continuePublished follows a correction. Clients may have the current values or the previous
// ones, so neither can be dropped, and there is no room for a third. The two can change places,
// because every server accepts both.
func (s *step) continuePublished(ctx context.Context, wanted Data) (err error) {
	h := history{left: s.history().left}
	switch {
	case wanted != nil && s.storedEquals(wanted, ""):
		s.origin.supplied, s.origin.retired = s.entry.supplied(), false
		s.keep(Unchanged, nil)
	case wanted != nil && s.storedEquals(wanted, staging.Previous) && h.left != "" && s.previousIsFit():
		s.revert(h, s.entry.supplied())
		return nil
	case wanted != nil && s.inPlace(wanted):
		err = s.replace(ctx, ReasonSourceChanged, wanted, s.newOrigin(), false)
	case h.left != "" && (s.origin.supplied || s.origin.retired || s.entry.tracksSource()):
		return s.makeRoom(ctx, wanted)
	default:
		err = s.keepOrRenew(ctx)
	}
	s.recordPrevious(Unchanged, "", s.originOfPrevious(), h)
	return err
}

// firstWait is how long makeRoom first waits for a stage to end.
const firstWait = 15 * time.Minute

// makeRoom is for a user who wants neither the current values nor the previous ones. The stage
// has to end first, which it does only on values that clients can start with. Those are usually
// the previous ones, so it goes back at once. If the stage does not end, it tries the two in
// turn, each for twice as long as the last.
//
// A turn takes two waits, so that a controller that was down gets to end the stage first.
func (s *step) makeRoom(ctx context.Context, wanted Data) error {
	previous, inPlace := s.storedValues(staging.Previous), s.entry.Group.InPlace
	if !s.previousIsFit() && inPlace != nil && inPlace(previous, s.entryValues(s.stored.Data)) { // They have expired.
		err := s.keepOrRenew(ctx)
		s.removeStageKeys(staging.Previous, ReasonFinished)
		return err
	}
	h := s.history()
	turns := h.since == 0 && h.left == ReasonPublished && s.previousIsFit() && !s.clashesWithPrevious(wanted)
	switch waited := s.now().Sub(time.Unix(h.since, 0)); {
	case h.since == 0 || waited < -maxSkew:
		h.since = s.now().Unix()
	case s.stored.Orders[s.anchor].OnSchedule: // The clients have the current values.
	case waited >= firstWait<<min(h.waits/2, 16):
		h.since = s.now().Unix()
		h.waits++
		turns = h.waits%2 == 0
	}
	if turns {
		s.revert(h, false)
		return nil
	}
	err := s.keepOrRenew(ctx)
	s.recordPrevious(Unchanged, "", s.originOfPrevious(), h)
	return err
}

func (s *step) previousIsFit() bool {
	return s.check(s.storedValues(staging.Previous), origin{}) == nil
}

// clashesWithPrevious reports whether wanted returns to a part of the previous values, such as
// their user name. A server may be unable to accept the two together.
func (s *step) clashesWithPrevious(wanted Data) bool {
	previous := s.storedValues(staging.Previous)
	if inPlace := s.entry.Group.InPlace; wanted == nil || inPlace != nil && inPlace(s.entryValues(previous), s.entryValues(wanted)) {
		return false
	}
	for key, value := range wanted {
		if bytes.Equal(value, previous[key]) && !bytes.Equal(value, s.stored.Data[key]) {
			return true
		}
	}
	return false
}

// revert makes the current and the previous values change places. supplied is true if the user
// now supplies the previous ones.
func (s *step) revert(h history, supplied bool) {
	leaving := s.origin
	s.origin = s.originOf(staging.Previous)
	s.origin.supplied = s.origin.supplied || supplied
	s.origin.retired = !s.entry.tracksSource()
	s.inputs = "" // Their fingerprint covers the values that leave.
	s.copyKeys("", staging.Previous)
	s.copyKeys(staging.Previous, "")
	s.recordWritten(ReasonReverted)
	if h.left == ReasonReverted { // The rotation goes forward again.
		h.left = ReasonPublished
	} else {
		h.left = ReasonReverted
	}
	s.recordPrevious(Replaced, ReasonReverted, leaving, h)
}

// originOfPrevious is zero for values that can never be current again.
func (s *step) originOfPrevious() origin {
	if s.history().left == "" {
		return origin{}
	}
	return s.originOf(staging.Previous)
}
