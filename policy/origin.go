package policy

import (
	"strconv"
	"time"

	"github.com/secretkit/secretkit/internal/decide"
)

// maxSkew is how far the clocks of two replicas may differ.
const maxSkew = 5 * time.Minute

// An origin records when an entry's values were created and by whom, as far as that is
// known.
type origin struct {
	made     time.Time
	jitter   uint32
	supplied bool
	// random is true if the entry's generator made them, so that nobody can guess them.
	random bool
	// retired is true if a rotation went back to them only because its new values were withdrawn.
	retired bool
}

// newOrigin returns the origin of values that the entry computes now.
func (s *step) newOrigin() origin {
	return origin{made: s.creationTime(), jitter: s.newJitter(), supplied: s.entry.supplied(), random: !s.entry.repeatable()}
}

// maxJitter is a tenth, in millionths.
const maxJitter = 100_000

// newJitter returns the jitter to record for a value whose age starts now.
func (s *step) newJitter() uint32 {
	if s.entry.When.MaxAge == 0 || s.entry.When.NoJitter {
		return 0
	}
	seed := s.stored.Salt
	if s.stored.Name != "" {
		seed = []byte(s.stored.Namespace + "/" + s.stored.Name)
	}
	n, _ := strconv.ParseUint(fingerprint(seed, "jitter", s.anchor)[:8], 16, 32)
	return uint32(n % maxJitter)
}

// originOf returns the recorded origin of the entry's keys with the suffix. A value that has
// been edited, or whose age is unknown or negative, gets the current time.
func (s *step) originOf(suffix string) (o origin) {
	dated := true
	o.random = s.entry.Value == nil
	for i := range s.size() {
		key := s.key(i) + suffix
		state := s.stored.State[key]
		if state.Fingerprint != "" && state.Fingerprint != s.fingerprintOf(key, s.stored.Data) {
			state = decide.KeyState{}
		}
		o.supplied = o.supplied || state.Supplied
		o.random = o.random && state.Fingerprint != "" && !state.Supplied
		o.retired = o.retired || state.Retired
		o.jitter = max(o.jitter, min(state.Jitter, maxJitter))
		dated = dated && !state.Made.IsZero()
		if i == 0 || state.Made.Before(o.made) {
			o.made = state.Made
		}
	}
	if now := s.creationTime(); !dated || !now.IsZero() && o.made.Sub(now) > maxSkew {
		o.made = now
		o.jitter = s.newJitter()
	}
	return o
}

// describe returns the state of a key whose value has this origin.
func (s *step) describe(key string, from origin) decide.KeyState {
	state := decide.KeyState{Origin: decide.Origin{Made: from.made, Jitter: from.jitter, Supplied: from.supplied, Retired: from.retired && !from.supplied}}
	if from.random && !from.supplied && !from.made.IsZero() {
		state.Fingerprint = s.fingerprintOf(key, s.Data)
	}
	return state
}

// creationTime returns the time to record for a new value. It is zero unless the entry has
// a MaxAge.
func (s *step) creationTime() time.Time {
	if s.entry.When.MaxAge == 0 {
		return time.Time{}
	}
	return s.now().UTC().Round(0)
}

func (s *step) now() time.Time {
	if now := s.entry.When.Now; !now.IsZero() {
		return now
	}
	return time.Now() // Read it each time, since Due may return a later reading to mean now.
}

func (d *decider) fingerprintOf(key string, data Data) string {
	return fingerprint(d.stored.Salt, "value", key, data[key])
}
