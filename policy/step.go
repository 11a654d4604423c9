package policy

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
)

// A step decides one entry.
type step struct {
	*decider
	entry     *Entry
	underNone bool // the policy is None
	// anchor is the key whose state holds the trigger fingerprints. In a group, it is the
	// first key in bytewise order.
	anchor string
	// token, inputs and origin start with the recorded state, and are updated to the state
	// that will be stored.
	token, inputs string
	origin        origin
	abandoned     abandonment
}

func newStep(d *decider, e *Entry) step {
	update, _ := ParseUpdate(string(e.Update)) // declaredKeys has validated it.
	s := step{decider: d, entry: e, underNone: update == None, anchor: e.Key}
	if e.grouped() {
		s.anchor = slices.Min(e.Group.Keys)
	}
	s.readState()
	return s
}

// readState sets the step's state to the recorded one.
func (s *step) readState() {
	state := s.stored.State[s.anchor]
	s.token, s.inputs, s.abandoned = "", "", abandonment{}
	if s.entry.When.Token != nil {
		s.token = state.Token
	}
	if s.entry.When.Inputs != nil {
		s.inputs = state.Inputs
	}
	if s.entry.Staged {
		s.abandoned = abandonment{state.WaitingSince, state.AbandonedHash, state.ByPerson}
	}
	s.origin = s.originOf("")
}

func (s *step) size() int { return max(1, len(s.entry.Group.Keys)) }

func (s *step) key(i int) string {
	if s.entry.Key != "" {
		return s.entry.Key
	}
	return s.entry.Group.Keys[i]
}

// absent returns the entry's keys, with the suffix appended, that are not stored.
func (s *step) absent(suffix string) (keys []string) {
	for i := range s.size() {
		if _, ok := s.stored.Data[s.key(i)+suffix]; !ok {
			keys = append(keys, s.key(i)+suffix)
		}
	}
	return keys
}

func (s *step) decide(ctx context.Context) error {
	e := s.entry
	absent := s.absent("")
	stage, err := s.readStage(absent)
	switch {
	case err != nil:
		return err
	case s.endsStageOf(e):
		return s.endStage(ctx, stage)
	case stage == Proposed && s.stored.Orders[s.anchor].Abandon:
		return s.abandon(ctx, true)
	case stage != "":
		return s.continueRotation(ctx, stage)
	case len(absent) == s.size():
		return s.write(ctx, ReasonAbsent)
	case len(absent) > 0 && s.underNone:
		return fmt.Errorf("%w: %q absent; restore what is absent, or remove the rest", ErrPartialGroup, absent)
	case len(absent) > 0 && s.renews() && !e.supplied():
		return s.renew(ctx, ReasonPartialGroup)
	case len(absent) > 0 && e.Staged && !e.supplied():
		return s.errStagedInPart()
	case len(absent) > 0:
		return s.write(ctx, ReasonPartialGroup)
	case s.skippedValue && s.underNone:
		s.keep(Kept, nil)
		return nil
	case s.skippedValue && (e.repeatable() || e.When.any()):
		s.keep(Undecided, nil)
		return nil
	case s.underNone:
		err := s.recordTriggers(ctx, s.stored.Data)
		s.keep(Kept, nil)
		return err
	// If the user has stopped supplying a value, the supplied value must be replaced.
	case e.supplied() || s.origin.supplied || s.origin.retired || e.tracksSource():
		return s.write(ctx, ReasonSourceChanged)
	}
	return s.replaceIfTriggered(ctx)
}

// replaceIfTriggered replaces the stored values if a trigger fires, and keeps them
// otherwise.
func (s *step) replaceIfTriggered(ctx context.Context) error {
	reason, err := s.firedTrigger(ctx)
	if err != nil {
		return err
	}
	if reason == ReasonInputsChanged { // An edit of the value counts as that too, and Due may know more.
		if due := s.dueReason(s.stored.Data); due != ReasonDue {
			reason = due
		}
	}
	if reason != "" {
		return s.write(ctx, reason)
	}
	if s.renews() {
		return s.keepOrRenew(ctx)
	}
	if due, err := s.readDue(ctx, s.stored.Data); err != nil {
		return err
	} else if due {
		return s.write(ctx, s.dueReason(s.stored.Data))
	}
	s.keep(Unchanged, nil)
	return nil
}

// write computes the entry's values, and stores or proposes them if they differ.
func (s *step) write(ctx context.Context, reason Reason) error {
	e := s.entry
	allStored := reason != ReasonAbsent && reason != ReasonPartialGroup
	from := s.newOrigin()
	if allStored && !e.repeatable() {
		if postponed, err := s.postpone(ctx, reason, nil, e.Staged); postponed || err != nil {
			return err
		}
	}
	isUsers := e.NoTakeover && !s.skippedValue // A dry run should show a mistake in it.
	if s.stored.Preview && !isUsers && (!e.repeatable() || !allStored) {
		s.skippedValue = true
		return s.replace(ctx, reason, nil, from, allStored && e.Staged)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var values Data
	var err error
	if e.Value != nil && !e.supplied() {
		var value []byte
		if value, err = e.Value(ctx, s.settled); err != nil {
			return err
		}
		if allStored && e.NoTakeover && s.isOthers(e.Key) {
			return s.takeOverIfEqual(value)
		}
		if allStored && bytes.Equal(value, s.stored.Data[e.Key]) {
			return s.keepEqual(ctx, reason, from, value)
		}
		values = Data{e.Key: value}
	} else if values, err = s.makeValues(ctx); err == nil && allStored && e.supplied() && s.storedEquals(values, "") {
		return s.keepEqual(ctx, reason, from, nil)
	} else if err == nil && reason == ReasonPartialGroup && e.Staged && !s.storedEquals(values, "") {
		err = s.errStagedInPart()
	}
	staged := err == nil && allStored && e.Staged && !s.inPlace(values)
	if staged {
		err = s.check(values, from)
	}
	if err == nil {
		err = s.recordHandledTriggers(ctx, values, from)
	}
	postponed := false
	if err == nil && allStored && e.repeatable() {
		postponed, err = s.postpone(ctx, reason, values, staged)
	}
	if err != nil {
		s.storeAll(values) // so that they are redacted from the error
		return err
	}
	if postponed {
		return nil
	}
	return s.replace(ctx, reason, values, from, staged)
}

// errStagedInPart returns the error for a staged group that is only partly stored. The
// replacement cannot be staged, and the stored part may be in use.
func (s *step) errStagedInPart() error {
	return fmt.Errorf("%w: %q absent, and it is Staged; add what is absent, or remove the rest to have all of it replaced at once", ErrPartialGroup, s.absent(""))
}

func (s *step) inPlace(values Data) bool {
	inPlace := s.entry.Group.InPlace
	return inPlace != nil && inPlace(s.entryValues(s.stored.Data), s.entryValues(values))
}

func (s *step) replace(ctx context.Context, reason Reason, values Data, from origin, staged bool) error {
	if staged {
		return s.propose(ctx, reason, values, from)
	}
	s.origin = from
	s.storeAll(values)
	s.recordWritten(reason)
	return nil
}

// keepEqual keeps the stored values when the source or the user returned the same ones.
func (s *step) keepEqual(ctx context.Context, reason Reason, from origin, same []byte) error {
	s.origin.supplied, s.origin.retired = from.supplied, false
	s.abandoned = abandonment{}
	if reason != ReasonSourceChanged { // A trigger fired, so reset the age.
		s.origin.made, s.origin.jitter = from.made, from.jitter
	}
	err := s.recordHandledTriggers(ctx, s.stored.Data, s.origin)
	s.keep(Unchanged, same)
	return err
}

// renews reports whether the entry has Renew and its stored values did not come from the
// user.
func (s *step) renews() bool { return s.entry.Group.Renew != nil && !s.origin.supplied }

// keepOrRenew keeps the stored values, unless their renewal is due.
func (s *step) keepOrRenew(ctx context.Context) error {
	if s.renews() {
		if due, err := s.readDue(ctx, s.stored.Data); err != nil {
			return err
		} else if due {
			reason := s.dueReason(s.stored.Data)
			if postponed, err := s.postponeRenewal(ctx, reason); err != nil {
				return err
			} else if !postponed {
				return s.renew(ctx, reason)
			}
		}
	}
	s.keep(Unchanged, nil)
	return nil
}

// renew stores renewed values without staging. It does not reset their age or clear a
// pending trigger.
func (s *step) renew(ctx context.Context, reason Reason) error {
	if s.stored.Preview {
		s.skippedValue = true
		s.recordWritten(reason)
		return nil
	}
	values, err := s.generateGroup(ctx, s.entry.Group.Renew, s.stored.Data)
	if err == nil {
		err = cmp.Or(s.recordTriggers(ctx, values), s.carryInputs(ctx, values))
	}
	if err == nil {
		err = s.errIfDue(ctx, values)
	}
	s.storeAll(values)
	s.recordWritten(reason)
	return err
}

func (s *step) storeAll(values Data) {
	for key, value := range values {
		s.store(key, value)
	}
}

// storedEquals reports whether values match the stored keys with the suffix. It ignores
// keys that are not stored.
func (s *step) storedEquals(values Data, suffix string) bool {
	for key, value := range values {
		if stored, ok := s.stored.Data[key+suffix]; ok && !bytes.Equal(value, stored) {
			return false
		}
	}
	return true
}

// entryValues returns a copy of the entry's keys in data.
func (s *step) entryValues(data Data) Data {
	own := Data{}
	for i := range s.size() {
		if v, ok := data[s.key(i)]; ok {
			own[s.key(i)] = bytes.Clone(v)
		}
	}
	return own
}
