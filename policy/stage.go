package policy

import (
	"bytes"
	"context"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
)

// Stage is how far the rotation of a staged entry has come. It is empty at rest.
// It follows from the stored keys alone, so it survives a crash and a restore.
type Stage string

// The stages.
const (
	Proposed  Stage = "Proposed"  // the next value is stored, as KEY.next; clients still get the current one
	Published Stage = "Published" // clients get the new value; the previous one is still stored, as KEY.previous
)

// Advance is Decide, and also ends the stage of the entry that has the key: Proposed
// becomes Published, and Published ends the rotation. It does so under None too.
// It is an error if no rotation is under way.
//
// Pass the very stored that showed the stage which you have acted on, and lock the
// write to it. Otherwise a retry could end two stages.
func Advance(ctx context.Context, stored Stored, entries []Entry, key string) (Decision, error) {
	return (&decider{stored: stored, move: &move{key: key}}).decide(ctx, entries)
}

// Abandon is like Advance, for a Proposed rotation that is not to go ahead. The next
// value becomes the previous one and the stage Published, so that it is revoked in the
// usual way. The token or inputs that asked for it are used up. A value that is still
// due, or still differs from its source, is proposed again afterwards.
func Abandon(ctx context.Context, stored Stored, entries []Entry, key string) (Decision, error) {
	return (&decider{stored: stored, move: &move{key: key, abandon: true}}).decide(ctx, entries)
}

// A move is a request to end a stage.
type move struct {
	key     string
	abandon bool
}

func (m *move) isFor(e *Entry) bool {
	return m != nil && e.Staged && (slices.Contains(e.Group.Keys, m.key) || e.Key == m.key && m.key != "")
}

// readStage refuses stage keys that no rotation leaves behind, since a guess could revoke a value in use.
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
		stage, absent = Published, append(absent, noPrevious...)
	default:
		return "", nil
	}
	if len(absent) > 0 {
		return "", fault.Preconditions.Errorf("its rotation is %s, with %q absent; restore what is absent, or remove the rotation's other keys", stage, absent)
	}
	return stage, nil
}

// propose stores values as the next ones. In a preview that has not made them, they are nil.
func (s *step) propose(ctx context.Context, reason Reason, values Data, from origin) error {
	for key, value := range values {
		s.store(key+staging.Next, value)
	}
	inputsOfNext := s.inputs
	// The current value is recorded as up to date, so that a release that knows no stages leaves it alone.
	if values != nil {
		if _, err := s.readInputs(ctx, s.stored.Data); err != nil {
			return err
		}
	}
	s.keep(Unchanged, nil)
	s.stageKeys(staging.Next, Created, reason, from, inputsOfNext)
	s.setStage(Proposed)
	return nil
}

// wait leaves a rotation in its stage, and any request for another waiting. It may take
// long, so renewals go on, and a next value still follows the user: no client has it yet.
func (s *step) wait(ctx context.Context, stage Stage) (err error) {
	action, free := Unchanged, !s.blind && !s.frozen
	if s.frozen {
		action = Kept
	}
	if !s.blind {
		err = s.recordTriggers(ctx, s.stored.Data)
	}
	var users Data
	var renew bool
	switch {
	case err != nil || !free:
	case s.entry.supplied():
		users, err = s.askUser(ctx)
	case s.renews():
		renew, err = s.readDue(ctx, s.stored.Data)
	}
	switch {
	case err != nil:
		s.storeAll(users) // so that they can be cut from the error's text
	case renew:
		err = s.renew(ctx, ReasonDue)
	case users != nil && !s.holds(users, "") && s.inPlace(users):
		err = s.replace(ctx, ReasonSourceChanged, users, origin{made: s.date(), supplied: true}, false)
	default:
		s.keep(action, nil)
	}
	if err != nil {
		return err
	}
	s.setStage(stage)
	if stage == Published {
		s.stageKeys(staging.Previous, action, "", origin{}, "")
		return nil
	}
	from := s.originOf(staging.Next)
	if free && (users != nil && !s.holds(users, staging.Next) || users == nil && from.supplied) {
		return s.proposeAgain(ctx, users)
	}
	from.supplied = from.supplied || users != nil
	s.stageKeys(staging.Next, action, "", from, s.inputsOfNext())
	return nil
}

// proposeAgain replaces the next values by the user's, or if those are nil, by our own.
func (s *step) proposeAgain(ctx context.Context, users Data) (err error) {
	values := users
	if users == nil && s.preview && s.entry.Value == nil {
		s.blind = true
	} else if users == nil {
		values, err = s.makeValues(ctx)
	}
	for key, value := range values {
		s.store(key+staging.Next, value)
	}
	s.stageKeys(staging.Next, Replaced, ReasonSourceChanged, origin{made: s.date(), supplied: users != nil}, "")
	return err
}

func (s *step) endStage(ctx context.Context, stage Stage) error {
	switch {
	case stage == "":
		return fault.Invalid.Errorf("no rotation of it is under way")
	case stage == Published && s.move.abandon:
		return fault.Invalid.Errorf("its rotation is %s, so clients may have the new value and it cannot be abandoned; finish it", stage)
	case stage == Published:
		s.keep(Unchanged, nil)
		s.removeStageKeys(staging.Previous, ReasonFinished)
		s.poll() // The previous value has yet to be revoked.
		return nil
	}
	reason := ReasonPublished
	if s.move.abandon {
		reason = ReasonAbandoned
		s.copyKeys(staging.Next, staging.Previous)
		s.keep(Unchanged, nil)
	} else if err := s.publish(ctx); err != nil {
		return err
	}
	s.removeStageKeys(staging.Next, reason)
	s.stageKeys(staging.Previous, Created, reason, origin{}, "")
	s.setStage(Published)
	return nil
}

func (s *step) publish(ctx context.Context) error {
	s.origin, s.inputs = s.originOf(staging.Next), s.inputsOfNext()
	if err := s.recordTriggers(ctx, s.ownWith(staging.Next)); err != nil {
		return err
	}
	s.copyKeys("", staging.Previous)
	s.copyKeys(staging.Next, "")
	s.finish(ReasonPublished)
	return nil
}

func (s *step) inputsOfNext() string {
	if s.entry.When.Inputs == nil {
		return ""
	}
	return s.stored.State[s.anchor+staging.Next].Inputs
}

// ownWith returns the stored stage keys with an ending, under the entry's own names.
func (s *step) ownWith(ending string) Data {
	values := Data{}
	for i := range s.size() {
		values[s.key(i)] = s.stored.Data[s.key(i)+ending]
	}
	return values
}

func (s *step) copyKeys(from, to string) {
	for key, value := range s.ownWith(from) {
		s.store(key+to, value)
	}
}

// stageKeys gives the verdicts and state of the stage keys that are to be stored.
// They are marked Keep, so that a release that knows no stages does not remove them.
func (s *step) stageKeys(ending string, action Action, reason Reason, from origin, inputs string) {
	for i := range s.size() {
		key := s.key(i) + ending
		state := KeyState{Keep: true, Generated: true, Fingerprint: s.fingerprintOf(key, s.Data), Made: from.made, Supplied: from.supplied, StageKey: true}
		if s.key(i) == s.anchor {
			state.Inputs = inputs
		}
		if state != s.State[key] {
			s.writableState()[key] = state
		}
		s.settled[key] = bytes.Clone(s.Data[key])
		s.Verdicts = append(s.Verdicts, Verdict{key, action, reason})
	}
}

func (s *step) removeStageKeys(ending string, reason Reason) {
	for i := range s.size() {
		s.remove(s.key(i)+ending, reason)
	}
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

func (s *step) poll() {
	if now := s.entry.When.Now; !now.IsZero() {
		s.recheckBy(now.Add(staging.Poll))
	}
}

// isLeftOver reports whether key is a stage key whose own key is gone, or has been replaced with no stages.
func (d *decider) isLeftOver(key string) bool {
	state, base := d.State[key], staging.Base(key)
	if !state.StageKey {
		return false
	}
	_, rotating := d.settled[key]
	_, present := d.Data[base]
	replaced := slices.ContainsFunc(d.Verdicts, func(v Verdict) bool { return v.Key == base && v.Action == Replaced })
	return !rotating && (!present || replaced) && state.Fingerprint == d.fingerprintOf(key, d.Data)
}
