package policy

import (
	"bytes"
	"context"
	"fmt"
	"slices"
)

// A step decides one entry.
type step struct {
	*decider
	entry  *Entry
	frozen bool // the policy is None
	// anchor is the key that the fingerprints are kept with: in a group, the first in bytewise order.
	anchor string
	// The triggers' fingerprints: as recorded, and then as they are to be.
	token, inputs string
	origin        origin // of the values: as stored, and then as they are to be
}

func newStep(d *decider, e *Entry) step {
	update, _ := ParseUpdate(string(e.Update)) // Keys has checked it
	s := step{decider: d, entry: e, frozen: update == None, anchor: e.Key}
	if e.grouped() {
		s.anchor = slices.Min(e.Group.Keys)
	}
	if e.When.Token != nil {
		s.token = d.stored.State[s.anchor].Token
	}
	if e.When.Inputs != nil {
		s.inputs = d.stored.State[s.anchor].Inputs
	}
	s.origin = s.originOf("")
	return s
}

func (s *step) size() int { return max(1, len(s.entry.Group.Keys)) }

func (s *step) key(i int) string {
	if s.entry.Key != "" {
		return s.entry.Key
	}
	return s.entry.Group.Keys[i]
}

// absent returns those of the entry's keys, with an ending, that are not stored.
func (s *step) absent(ending string) (keys []string) {
	for i := range s.size() {
		if _, ok := s.stored.Data[s.key(i)+ending]; !ok {
			keys = append(keys, s.key(i)+ending)
		}
	}
	return keys
}

func (s *step) decide(ctx context.Context) error {
	e, absent := s.entry, s.absent("")
	stage, err := s.readStage(absent)
	switch {
	case err != nil:
		return err
	case s.move.isFor(e):
		return s.endStage(ctx, stage)
	case stage != "":
		return s.wait(ctx, stage)
	case len(absent) == s.size():
		return s.write(ctx, ReasonAbsent)
	case len(absent) > 0 && s.frozen:
		return fmt.Errorf("%w: %q absent; restore what is absent, or remove the rest", ErrPartialGroup, absent)
	case len(absent) > 0 && s.renews() && !e.supplied():
		return s.renew(ctx, ReasonPartialGroup)
	case len(absent) > 0 && e.Staged && !e.supplied():
		return s.errStagedInPart()
	case len(absent) > 0:
		return s.write(ctx, ReasonPartialGroup)
	case s.blind && s.frozen:
		s.keep(Kept, nil)
		return nil
	case s.blind && (e.repeatable() || e.When.any()):
		s.keep(Undecided, nil)
		return nil
	case s.frozen:
		err := s.recordTriggers(ctx, s.stored.Data)
		s.keep(Kept, nil)
		return err
	// Where the user has ceased to supply a value, that one must not stay.
	case e.supplied() || s.origin.supplied || e.Value != nil && !e.When.any():
		return s.write(ctx, ReasonSourceChanged)
	}
	return s.followOrKeep(ctx)
}

// followOrKeep replaces the stored values if a trigger is due.
func (s *step) followOrKeep(ctx context.Context) error {
	reason, err := s.request(ctx)
	if err != nil {
		return err
	}
	if reason != "" {
		return s.write(ctx, reason)
	}
	switch due, err := s.readDue(ctx, s.stored.Data); {
	case err != nil:
		return err
	case due && s.renews():
		return s.renew(ctx, ReasonDue)
	case due:
		return s.write(ctx, ReasonDue)
	}
	s.keep(Unchanged, nil)
	return nil
}

// write makes the entry's values, and stores or proposes those that differ.
func (s *step) write(ctx context.Context, reason Reason) error {
	e := s.entry
	whole := reason != ReasonAbsent && reason != ReasonPartialGroup
	from := origin{made: s.date(), supplied: e.supplied()}
	if s.preview && (!e.repeatable() || !whole) {
		s.blind = true
		return s.replace(ctx, reason, nil, from, whole && e.Staged)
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
		if whole && bytes.Equal(value, s.stored.Data[e.Key]) {
			return s.keepEqual(ctx, reason, from, value)
		}
		values = Data{e.Key: value}
	} else if values, err = s.makeValues(ctx); err == nil && whole && e.supplied() && s.holds(values, "") {
		return s.keepEqual(ctx, reason, from, nil)
	} else if err == nil && reason == ReasonPartialGroup && e.Staged && !s.holds(values, "") {
		err = s.errStagedInPart()
	}
	if err == nil {
		err = s.followTriggers(ctx, values, from)
	}
	if err != nil {
		s.storeAll(values) // so that they can be cut from the error's text
		return err
	}
	return s.replace(ctx, reason, values, from, whole && e.Staged && !s.inPlace(values))
}

// errStagedInPart is for a group that could not be staged, and whose stored part may be in use.
func (s *step) errStagedInPart() error {
	return fmt.Errorf("%w: %q absent, and it is Staged; add what is absent, or remove the rest to have all of it replaced at once", ErrPartialGroup, s.absent(""))
}

func (s *step) inPlace(values Data) bool {
	inPlace := s.entry.Group.InPlace
	return inPlace != nil && inPlace(s.own(s.stored.Data), s.own(values))
}

func (s *step) replace(ctx context.Context, reason Reason, values Data, from origin, staged bool) error {
	if staged {
		return s.propose(ctx, reason, values, from)
	}
	s.origin = from
	s.storeAll(values)
	s.finish(reason)
	return nil
}

// keepEqual keeps values that the source or the user has given again.
func (s *step) keepEqual(ctx context.Context, reason Reason, from origin, same []byte) error {
	s.origin.supplied = from.supplied
	if reason != ReasonSourceChanged { // A trigger was carried out, so the age counts from now.
		s.origin.made = from.made
	}
	err := s.followTriggers(ctx, s.stored.Data, s.origin)
	s.keep(Unchanged, same)
	return err
}

// renews reports whether the stored values are ours to renew.
func (s *step) renews() bool { return s.entry.Group.Renew != nil && !s.origin.supplied }

// renew stores renewed values at once. Their age stays, and so does a request for new ones.
func (s *step) renew(ctx context.Context, reason Reason) error {
	if s.preview {
		s.blind = true
		s.finish(reason)
		return nil
	}
	values, err := s.generateGroup(ctx, s.entry.Group.Renew)
	if err == nil {
		err = s.recordTriggers(ctx, values)
	}
	if err == nil {
		err = s.refuseIfDue(ctx, values)
	}
	s.storeAll(values)
	s.finish(reason)
	return err
}

func (s *step) storeAll(values Data) {
	for key, value := range values {
		s.store(key, value)
	}
}

// holds reports whether no stored key with the ending differs from values.
func (s *step) holds(values Data, ending string) bool {
	for key, value := range values {
		if stored, ok := s.stored.Data[key+ending]; ok && !bytes.Equal(value, stored) {
			return false
		}
	}
	return true
}

// own returns a copy of the entry's keys in data.
func (s *step) own(data Data) Data {
	own := Data{}
	for i := range s.size() {
		if v, ok := data[s.key(i)]; ok {
			own[s.key(i)] = bytes.Clone(v)
		}
	}
	return own
}
