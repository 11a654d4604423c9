package policy

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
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
	return s
}

func (s *step) size() int { return max(1, len(s.entry.Group.Keys)) }

func (s *step) key(i int) string {
	if s.entry.Key != "" {
		return s.entry.Key
	}
	return s.entry.Group.Keys[i]
}

func (s *step) decide(ctx context.Context) error {
	var absent []string
	for i := range s.size() {
		if _, ok := s.stored.Data[s.key(i)]; !ok {
			absent = append(absent, s.key(i))
		}
	}
	switch {
	case len(absent) == s.size():
		return s.write(ctx, ReasonAbsent)
	case len(absent) > 0 && s.frozen:
		return fmt.Errorf("%w: %q absent; restore what is absent, or remove the rest", ErrPartialGroup, absent)
	case len(absent) > 0:
		return s.write(ctx, ReasonPartialGroup)
	case s.blind && s.frozen:
		s.keep(Kept, nil)
		return nil
	case s.blind && (s.entry.Value != nil || s.entry.When.any()):
		s.keep(Undecided, nil)
		return nil
	case s.frozen:
		err := s.recordTriggers(ctx)
		s.keep(Kept, nil)
		return err
	case s.entry.Value != nil && !s.entry.When.any():
		return s.write(ctx, ReasonSourceChanged)
	}
	reason, err := s.dueTrigger(ctx)
	if err != nil {
		return err
	}
	if reason != "" {
		return s.write(ctx, reason)
	}
	s.keep(Unchanged, nil)
	return nil
}

// write makes the entry's values and stores those that differ.
func (s *step) write(ctx context.Context, reason Reason) error {
	if s.preview && (s.entry.Value == nil || reason == ReasonAbsent) {
		s.blind = true
		s.finish(reason)
		return nil
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	var values Data
	var err error
	switch e := s.entry; {
	case e.Value != nil:
		var value []byte
		if value, err = e.Value(ctx, s.settled); err != nil {
			return err
		}
		if reason != ReasonAbsent && bytes.Equal(value, s.stored.Data[e.Key]) {
			err := s.followTriggers(ctx, s.stored.Data)
			s.keep(Unchanged, value)
			return err
		}
		values = Data{e.Key: value}
	case e.Generate != nil:
		values = Data{}
		values[e.Key], err = e.Generate(ctx, s.settled)
	default:
		values, err = s.generateGroup(ctx)
	}
	if err == nil {
		err = s.followTriggers(ctx, values)
	}
	// Stored even on error, so that they can be cut from its text.
	for k, v := range values {
		s.store(k, v)
	}
	s.finish(reason)
	return err
}

func (s *step) generateGroup(ctx context.Context) (Data, error) {
	group := s.entry.Group
	values, err := group.Generate(ctx, s.own(s.stored.Data), s.settled)
	if err == nil && !slices.Equal(values.keys(), slices.Sorted(slices.Values(group.Keys))) {
		err = fault.Invalid.Errorf("its group's generator returned the keys %v, and not %q", values, group.Keys)
	}
	return values, err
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

// finish gives the verdicts and state of keys that were written.
func (s *step) finish(reason Reason) {
	for i := range s.size() {
		key := s.key(i)
		if old, had := s.stored.Data[key]; had && s.entry.grouped() && !s.preview && bytes.Equal(old, s.Data[key]) {
			s.keepKey(key, Unchanged, nil) // as a private key is, when its certificate is renewed
		} else {
			s.wrote(key, reason, s.state(key))
		}
	}
	old, replaced := s.stored.Data[s.entry.Key]
	if previous := s.entry.Previous; previous != "" && replaced {
		s.store(previous, old)
		s.wrote(previous, reason, s.state(previous))
	} else {
		s.keepPrevious(Unchanged)
	}
}

func (s *step) wrote(key string, reason Reason, state KeyState) {
	action := Created
	if _, ok := s.stored.Data[key]; ok {
		action = Replaced
	}
	s.Verdicts = append(s.Verdicts, Verdict{key, action, reason})
	s.writableState()[key] = state
}

// keep leaves the entry's keys as they are stored. same is nil, or a source's own
// copy of the value.
func (s *step) keep(action Action, same []byte) {
	for i := range s.size() {
		s.keepKey(s.key(i), action, same)
	}
	s.keepPrevious(action)
}

func (s *step) keepPrevious(action Action) {
	if s.entry.Previous == "" {
		return
	}
	if _, ok := s.stored.Data[s.entry.Previous]; ok {
		s.keepKey(s.entry.Previous, action, nil)
	}
}

func (s *step) keepKey(key string, action Action, same []byte) {
	if same == nil {
		same = bytes.Clone(s.stored.Data[key])
	}
	s.settled[key] = same
	s.Verdicts = append(s.Verdicts, Verdict{Key: key, Action: action})
	old, known := s.stored.State[key]
	state := s.state(key)
	state.Found = old.Found || !known
	state.Generated = state.Generated || old.Generated && s.frozen
	if !known || state != old {
		s.writableState()[key] = state
	}
}

func (s *step) state(key string) KeyState {
	state := KeyState{Keep: s.frozen, Generated: s.entry.Value == nil}
	if key == s.anchor {
		state.Token, state.Inputs = s.token, s.inputs
	}
	return state
}
