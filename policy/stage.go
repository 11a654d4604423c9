package policy

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
)

// Stage is the current step in the rotation of a staged entry. It is empty if no rotation
// is in progress. It is derived only from the stored keys, so it survives a crash or a
// restore.
type Stage string

// The stages.
const (
	Proposed  Stage = "Proposed"  // the new value is in KEY.next, and clients still get the old one
	Published Stage = "Published" // clients get the new value, and the old one is in KEY.previous
)

// Advance is like [Decide], and also ends the current stage of the entry that declares key.
// Proposed becomes Published, and ending Published completes the rotation. Advance does
// this even under [None]. It returns an error if no rotation is in progress, or if the next
// value has become due or fails [Group.Check] while it waited.
//
// Pass the same Stored in which you saw the stage that you acted on, and make the write
// conditional on that read. Otherwise a retry could end two stages.
func Advance(ctx context.Context, stored Stored, entries []Entry, key string) (Decision, error) {
	return decidePublic(ctx, stored, entries, decide.Request{End: &decide.StageEnd{Key: key}})
}

// Abandon is like [Advance], but cancels a rotation in the stage Proposed. It removes the next
// value, which no client has had, and the rotation is over.
//
// The change of token or inputs that started the rotation does not fire again. If the
// current value is still due, or still differs from its source, a new rotation starts: at
// once for a corrected value, and otherwise a minute later.
func Abandon(ctx context.Context, stored Stored, entries []Entry, key string) (Decision, error) {
	return decidePublic(ctx, stored, entries, decide.Request{End: &decide.StageEnd{Key: key, Abandon: true}})
}

func (d *decider) endsStageOf(e *Entry) bool {
	end := d.stored.End
	return end != nil && e.Staged && (slices.Contains(e.Group.Keys, end.Key) || e.Key == end.Key && end.Key != "")
}

// readStage derives the stage from the stored keys. It returns an error for a combination
// that no rotation produces, because a wrong guess could revoke a value that is in use.
func (s *step) readStage(absent []string) (Stage, error) {
	if !s.entry.Staged {
		return "", nil
	}
	noNext, noPrevious := s.absent(staging.Next), s.absent(staging.Previous)
	hasNext, hasPrevious := len(noNext) < s.size(), len(noPrevious) < s.size()
	stage := Proposed
	switch {
	case hasNext && hasPrevious:
		return "", fault.Preconditions.Errorf("it has both a %s and a %s value stored; remove the one that no client uses", staging.Next, staging.Previous)
	case hasNext:
		absent = append(absent, noNext...)
	case hasPrevious:
		stage = Published
		absent = append(absent, noPrevious...)
	default:
		return "", nil
	}
	if len(absent) > 0 {
		return "", fault.Preconditions.Errorf("its rotation is %s, with %q absent; restore what is absent, or remove the rotation's other keys", stage, absent)
	}
	return stage, nil
}

// propose stores values under the KEY.next keys. values is nil in a preview that did not
// generate them.
func (s *step) propose(ctx context.Context, reason Reason, values Data, from origin) error {
	s.storeNext(values)
	inputsOfNext := s.inputs
	// The change of inputs is handled, even if this rotation is abandoned.
	if values != nil {
		if _, err := s.readInputs(ctx, s.stored.Data); err != nil {
			return err
		}
	}
	s.abandoned = abandonment{}
	s.rotating += s.size()
	s.keep(Unchanged, nil)
	s.recordNext(Created, reason, from, inputsOfNext)
	return nil
}

// check returns an error if values must not replace the current ones.
func (s *step) check(values Data, from origin) error {
	if s.entry.Group.Check == nil {
		return nil
	}
	err := s.entry.Group.Check(s.entryValues(s.stored.Data), s.entryValues(values))
	if err != nil && from.supplied {
		return staging.SupplyError{Err: err}
	}
	return err
}

func (s *step) endStage(ctx context.Context, stage Stage) error {
	switch {
	case stage == "":
		return fault.Invalid.Errorf("no rotation of it is under way")
	case stage == Published && s.stored.End.Abandon:
		return fault.Invalid.Errorf("its rotation is %s, so clients may have the new value and it cannot be abandoned; finish it", stage)
	case stage == Published:
		s.keep(Unchanged, nil)
		s.removeStageKeys(staging.Previous, ReasonFinished)
	case s.stored.End.Abandon:
		return s.abandon(ctx, false)
	default:
		return s.publish(ctx)
	}
	return nil
}

func (s *step) publish(ctx context.Context) error {
	next := s.storedValues(staging.Next)
	leaving := s.origin
	s.origin = s.originOf(staging.Next)
	s.inputs = s.inputsOfNext()
	err := s.check(next, s.origin)
	if err == nil && !s.origin.supplied {
		var due bool
		if due, err = s.readDue(ctx, next); due && err == nil {
			err = fault.Preconditions.Errorf("it is due for replacement itself")
		}
	}
	if err != nil {
		return fmt.Errorf("its next value cannot be published: %w", err)
	}
	if err := s.recordTriggers(ctx, next); err != nil {
		return err
	}
	s.copyKeys("", staging.Previous)
	s.copyKeys(staging.Next, "")
	s.recordWritten(ReasonPublished)
	s.removeStageKeys(staging.Next, ReasonPublished)
	s.recordPrevious(Created, ReasonPublished, leaving, history{left: ReasonPublished})
	return nil
}

func (s *step) inputsOfNext() string {
	if s.entry.When.Inputs == nil {
		return ""
	}
	return s.stored.State[s.anchor+staging.Next].Inputs
}

// storedValues returns the stored values of the entry's keys with the suffix, under the key
// names without it.
func (s *step) storedValues(suffix string) Data {
	values := Data{}
	for i := range s.size() {
		values[s.key(i)] = s.stored.Data[s.key(i)+suffix]
	}
	return values
}

func (s *step) copyKeys(from, to string) {
	for key, value := range s.storedValues(from) {
		s.store(key+to, value)
	}
}

func (s *step) storeNext(values Data) {
	for key, value := range values {
		s.store(key+staging.Next, value)
	}
}

// keepStage leaves the stage keys, if there are any, as they are stored.
func (s *step) keepStage(stage Stage, action Action) {
	switch stage {
	case Proposed:
		s.recordNext(action, "", s.originOf(staging.Next), s.inputsOfNext())
	case Published:
		s.recordPrevious(action, "", s.originOfPrevious(), s.history())
	}
}

// recordNext records the KEY.next keys that will be stored, and the stage Proposed.
func (s *step) recordNext(action Action, reason Reason, from origin, inputs string) {
	for i := range s.size() {
		key := s.key(i) + staging.Next
		state := s.describe(key, from)
		if s.key(i) == s.anchor && !from.supplied {
			state.Inputs = inputs
		}
		s.recordStageKey(Verdict{key, action, reason}, state)
	}
	s.setStage(Proposed)
}

// recordPrevious records the KEY.previous keys that will be stored, and the stage Published.
func (s *step) recordPrevious(action Action, reason Reason, from origin, h history) {
	for i := range s.size() {
		key := s.key(i) + staging.Previous
		state := s.describe(key, from)
		state.Left, state.WaitingSince, state.Waits = string(h.left), h.since, h.waits
		s.recordStageKey(Verdict{key, action, reason}, state)
	}
	s.setStage(Published)
}

// recordStageKey marks the key Keep, because its value may be in use even if the entry stops
// being Staged.
func (s *step) recordStageKey(v Verdict, state decide.KeyState) {
	state.Keep, state.Generated, state.StageKey = true, true, true
	if state != s.states[v.Key] {
		s.writableState()[v.Key] = state
	}
	s.settled[v.Key] = bytes.Clone(s.Data[v.Key])
	s.Verdicts = append(s.Verdicts, v)
}

func (s *step) removeStageKeys(suffix string, reason Reason) {
	for i := range s.size() {
		s.remove(s.key(i)+suffix, reason)
	}
	s.recheckBy(s.now().Add(staging.Poll)) // The value has yet to be revoked, and the next deadline found.
}

func (s *step) setStage(stage Stage) {
	if s.Stages == nil {
		s.Stages = map[string]Stage{}
	}
	for i := range s.size() {
		s.Stages[s.key(i)] = stage
	}
	s.poll()
}

// isLeftOver reports whether key is a stage key whose base key has been removed, or
// replaced without staging.
func (d *decider) isLeftOver(key string) bool {
	state, base := d.states[key], staging.Base(key)
	if !state.StageKey {
		return false
	}
	_, rotating := d.settled[key]
	_, present := d.Data[base]
	replaced := slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Key == base && v.Action == Replaced })
	return !rotating && (!present || replaced)
}
