package policy

import (
	"bytes"
	"context"
	"slices"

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
// this even under [None]. It returns an error if no rotation is in progress.
//
// Pass the same Stored in which you saw the stage that you acted on, and make the write
// conditional on that read. Otherwise a retry could end two stages.
func Advance(ctx context.Context, stored Stored, entries []Entry, key string) (Decision, error) {
	return (&decider{stored: stored, stageEnd: &stageEnd{key: key}}).decide(ctx, entries)
}

// Abandon is like [Advance], but cancels a rotation in the stage Proposed. The next value
// becomes the previous one and the stage becomes Published, so that the value is revoked in
// the usual way.
//
// The change of token or inputs that started the rotation does not fire again. If the
// current value is still due, or still differs from its source, a new rotation starts
// afterwards.
func Abandon(ctx context.Context, stored Stored, entries []Entry, key string) (Decision, error) {
	return (&decider{stored: stored, stageEnd: &stageEnd{key: key, abandon: true}}).decide(ctx, entries)
}

// A stageEnd is a request to end a stage.
type stageEnd struct {
	key     string
	abandon bool
}

func (m *stageEnd) isFor(e *Entry) bool {
	return m != nil && e.Staged && (slices.Contains(e.Group.Keys, m.key) || e.Key == m.key && m.key != "")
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
	for key, value := range values {
		s.store(key+staging.Next, value)
	}
	inputsOfNext := s.inputs
	// Record the current value as up to date, so that a release without staged rotation
	// does not replace it.
	if values != nil {
		if _, err := s.readInputs(ctx, s.stored.Data); err != nil {
			return err
		}
	}
	s.keep(Unchanged, nil)
	s.recordStageKeys(staging.Next, Created, reason, from, inputsOfNext)
	s.setStage(Proposed)
	return nil
}

// continueRotation keeps a rotation in its stage, and leaves new triggers pending. A stage
// can last a long time, so renewals still happen. The next value also still tracks what the
// user supplies, because no client has it yet.
func (s *step) continueRotation(ctx context.Context, stage Stage) (err error) {
	action := Unchanged
	mayWrite := !s.skippedValue && !s.underNone
	if s.underNone {
		action = Kept
	}
	if !s.skippedValue {
		err = s.recordTriggers(ctx, s.stored.Data)
	}
	var supplied Data
	var renew bool
	switch {
	case err != nil || !mayWrite:
	case s.entry.supplied():
		supplied, err = s.readSupplied(ctx)
	case s.renews():
		renew, err = s.readDue(ctx, s.stored.Data)
	}
	switch {
	case err != nil:
		s.storeAll(supplied) // so that they are redacted from the error
	case renew:
		err = s.renew(ctx, ReasonDue)
	case supplied != nil && !s.storedEquals(supplied, "") && s.inPlace(supplied):
		err = s.replace(ctx, ReasonSourceChanged, supplied, origin{made: s.creationTime(), supplied: true}, false)
	default:
		s.keep(action, nil)
	}
	if err != nil {
		return err
	}
	s.setStage(stage)
	if stage == Published {
		s.recordStageKeys(staging.Previous, action, "", origin{}, "")
		return nil
	}
	from := s.originOf(staging.Next)
	if mayWrite && (supplied != nil && !s.storedEquals(supplied, staging.Next) || supplied == nil && from.supplied) {
		return s.proposeAgain(ctx, supplied)
	}
	from.supplied = from.supplied || supplied != nil
	s.recordStageKeys(staging.Next, action, "", from, s.inputsOfNext())
	return nil
}

// proposeAgain replaces the next values with the supplied ones, or with the entry's own if
// supplied is nil.
func (s *step) proposeAgain(ctx context.Context, supplied Data) (err error) {
	values := supplied
	if supplied == nil && s.preview && s.entry.Value == nil {
		s.skippedValue = true
	} else if supplied == nil {
		values, err = s.makeValues(ctx)
	}
	for key, value := range values {
		s.store(key+staging.Next, value)
	}
	s.recordStageKeys(staging.Next, Replaced, ReasonSourceChanged, origin{made: s.creationTime(), supplied: supplied != nil}, "")
	return err
}

func (s *step) endStage(ctx context.Context, stage Stage) error {
	switch {
	case stage == "":
		return fault.Invalid.Errorf("no rotation of it is under way")
	case stage == Published && s.stageEnd.abandon:
		return fault.Invalid.Errorf("its rotation is %s, so clients may have the new value and it cannot be abandoned; finish it", stage)
	case stage == Published:
		s.keep(Unchanged, nil)
		s.removeStageKeys(staging.Previous, ReasonFinished)
		s.poll() // The previous value has yet to be revoked.
		return nil
	}
	reason := ReasonPublished
	if s.stageEnd.abandon {
		reason = ReasonAbandoned
		s.copyKeys(staging.Next, staging.Previous)
		s.keep(Unchanged, nil)
	} else if err := s.publish(ctx); err != nil {
		return err
	}
	s.removeStageKeys(staging.Next, reason)
	s.recordStageKeys(staging.Previous, Created, reason, origin{}, "")
	s.setStage(Published)
	return nil
}

func (s *step) publish(ctx context.Context) error {
	s.origin = s.originOf(staging.Next)
	s.inputs = s.inputsOfNext()
	if err := s.recordTriggers(ctx, s.storedValues(staging.Next)); err != nil {
		return err
	}
	s.copyKeys("", staging.Previous)
	s.copyKeys(staging.Next, "")
	s.recordWritten(ReasonPublished)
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

// recordStageKeys records the verdicts and state of the stage keys that will be stored. It
// marks them Keep, so that a release without staged rotation does not remove them.
func (s *step) recordStageKeys(suffix string, action Action, reason Reason, from origin, inputs string) {
	for i := range s.size() {
		key := s.key(i) + suffix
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

func (s *step) removeStageKeys(suffix string, reason Reason) {
	for i := range s.size() {
		s.remove(s.key(i)+suffix, reason)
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

// isLeftOver reports whether key is a stage key whose base key has been removed, or
// replaced without staging.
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
