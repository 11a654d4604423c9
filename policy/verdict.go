package policy

import (
	"bytes"

	"github.com/secretkit/secretkit/internal/decide"
)

// recordWritten records the verdicts and state of the entry's keys after new values were
// stored.
func (s *step) recordWritten(reason Reason) {
	for i := range s.size() {
		key := s.key(i)
		if old, had := s.stored.Data[key]; had && s.entry.grouped() && !s.skippedValue && bytes.Equal(old, s.Data[key]) {
			s.keepKey(key, Unchanged, nil) // for example, the private key of a renewed certificate
		} else {
			s.recordWrittenKey(key, reason, s.state(key))
		}
	}
	old, replaced := s.stored.Data[s.entry.Key]
	if previous := s.entry.Previous; previous != "" && replaced {
		s.store(previous, old)
		s.recordWrittenKey(previous, reason, s.state(previous))
	} else {
		s.keepPrevious(Unchanged)
	}
}

func (s *step) recordWrittenKey(key string, reason Reason, state decide.KeyState) {
	action := Created
	if _, ok := s.stored.Data[key]; ok {
		action = Replaced
	}
	s.Verdicts = append(s.Verdicts, Verdict{key, action, reason})
	s.writableState()[key] = state
}

// keep leaves the entry's keys as they are stored. same is nil, or an equal value from the
// source, which saves a copy.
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
	if s.entry.NoTakeover && s.isOthers(key) {
		s.leaveToOthers(key)
		return
	}
	state := s.state(key)
	state.Found = old.Found || !known
	state.Generated = state.Generated || old.Generated && s.underNone
	if !known || state != old {
		s.writableState()[key] = state
	}
}

func (s *step) state(key string) (state decide.KeyState) {
	if key != s.entry.Previous {
		state = s.describe(key, s.origin)
	}
	state.Keep = s.underNone
	state.Generated = s.entry.Value == nil && !s.entry.Derived
	if key == s.anchor {
		state.Token = s.token
		state.AbandonedHash, state.WaitingSince, state.ByPerson = s.abandoned.mark, s.abandoned.at, s.abandoned.byPerson
		if !s.origin.supplied { // This fingerprint covers the value.
			state.Inputs = s.inputs
		}
	}
	return state
}
