package policy

import "time"

// An origin records when an entry's values were created and whether the user supplied them,
// as far as that is known.
type origin struct {
	made     time.Time
	supplied bool
}

// originOf returns the recorded origin of the entry's keys with the suffix. It ignores the
// origin of a value that has changed since. A value of unknown age gets the current time.
func (s *step) originOf(suffix string) (o origin) {
	dated := true
	for i := range s.size() {
		key := s.key(i) + suffix
		state := s.stored.State[key]
		if state.Fingerprint == "" || !s.describes(state, key) {
			dated = false
			continue
		}
		o.supplied = o.supplied || state.Supplied
		dated = dated && !state.Made.IsZero()
		if i == 0 || state.Made.Before(o.made) {
			o.made = state.Made
		}
	}
	if !dated {
		o.made = s.creationTime()
	}
	return o
}

func (s *step) describes(state KeyState, key string) bool {
	_, present := s.stored.Data[key]
	return present && state.Fingerprint == s.fingerprintOf(key, s.stored.Data)
}

// creationTime returns the time to record for a new value. It is zero unless the entry has
// a MaxAge.
func (s *step) creationTime() time.Time {
	if s.entry.When.MaxAge == 0 {
		return time.Time{}
	}
	return s.entry.When.Now.UTC().Round(0)
}

func (d *decider) fingerprintOf(key string, data Data) string {
	return fingerprint(d.stored.Salt, "value", key, data[key])
}
