package policy

import "time"

// An origin says when and by whom an entry's values were made, as far as that is known.
type origin struct {
	made     time.Time
	supplied bool
}

// originOf returns what is recorded of the entry's keys with an ending. A value that has
// changed since has no record, and one of unknown age is dated now.
func (s *step) originOf(ending string) (o origin) {
	dated := true
	for i := range s.size() {
		key := s.key(i) + ending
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
		o.made = s.date()
	}
	return o
}

func (s *step) describes(state KeyState, key string) bool {
	_, present := s.stored.Data[key]
	return present && state.Fingerprint == s.fingerprintOf(key, s.stored.Data)
}

// date is the time to record for a new value. Only MaxAge needs one.
func (s *step) date() time.Time {
	if s.entry.When.MaxAge == 0 {
		return time.Time{}
	}
	return s.entry.When.Now.UTC().Round(0)
}

func (d *decider) fingerprintOf(key string, data Data) string {
	return fingerprint(d.stored.Salt, "value", key, data[key])
}
