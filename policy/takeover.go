package policy

import (
	"bytes"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
)

// isOthers reports whether a stored key would stay if no entry declared it.
func (s *step) isOthers(key string) bool {
	state, known := s.stored.State[key]
	return !known || state.Found || state.Keep
}

// leaveToOthers records no claim to key. A Writer takes any key with a state for its own.
func (s *step) leaveToOthers(key string) {
	s.unlisted = true
	if s.states[key].Found {
		delete(s.writableState(), key)
	}
}

// takeOverIfEqual decides an entry with NoTakeover whose key is someone else's. A value that was
// kept under None is not compared, since the outcome would confirm a guess at it.
func (s *step) takeOverIfEqual(value []byte) error {
	key := s.entry.Key
	if s.stored.State[key].Keep || !bytes.Equal(value, s.stored.Data[key]) {
		return staging.StandaloneError{Err: fault.Preconditions.Errorf("something else has stored a value under this key; choose another key, or remove that one")}
	}
	s.keep(Unchanged, value)
	s.writableState()[key] = s.state(key)
	return nil
}
