package policy

import (
	"encoding/json"

	"github.com/secretkit/secretkit/internal/decide"
)

// State is what the next decision needs to know about each key. It contains no secret
// values. Store it as JSON, in the same write as the data. That form is stable.
type State map[string]KeyState

// KeyState is the State of one key. Its unexported part holds the value's age and the progress
// of a rotation.
type KeyState struct {
	// Keep is true if the key was last declared under None. Such a key is kept when it is
	// no longer declared.
	Keep bool
	// Found is true if the value existed before its entry was declared, and has not been
	// written since. It belongs to someone else, and is never removed.
	Found bool
	// Token is a fingerprint of [Triggers.Token].
	Token string

	rest decide.KeyState // without the fields above
}

// Equal reports whether s == other. Package go-cmp needs it.
func (s KeyState) Equal(other KeyState) bool { return s == other }

// encodedState is the JSON form of a KeyState.
type encodedState struct {
	decide.Declared
	decide.Origin
}

// MarshalJSON encodes the whole state, with its unexported part.
func (s KeyState) MarshalJSON() ([]byte, error) { return json.Marshal(encodedState(s.whole())) }

// UnmarshalJSON is the reverse of MarshalJSON.
func (s *KeyState) UnmarshalJSON(text []byte) error {
	whole := encodedState(s.whole())
	err := json.Unmarshal(text, &whole)
	*s = keyStateOf(decide.KeyState(whole))
	return err
}

func (s KeyState) whole() decide.KeyState {
	whole := s.rest
	whole.Keep, whole.Found, whole.Token = s.Keep, s.Found, s.Token
	return whole
}

func keyStateOf(whole decide.KeyState) KeyState {
	s := KeyState{Keep: whole.Keep, Found: whole.Found, Token: whole.Token, rest: whole}
	s.rest.Keep, s.rest.Found, s.rest.Token = false, false, ""
	return s
}

func mapValues[From, To KeyState | decide.KeyState](from map[string]From, convert func(From) To) map[string]To {
	if from == nil {
		return nil
	}
	to := make(map[string]To, len(from))
	for key, s := range from {
		to[key] = convert(s)
	}
	return to
}
