package secretkit

import (
	"maps"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// When and by whom a value was made is stored once for each key, and not in each share.

// readOrigins completes a share's state.
func (d *draft) readOrigins(state policy.State, want values) {
	if len(d.origins) == 0 {
		return
	}
	for _, key := range want.allKeys() {
		_, listed := state[key]
		_, present := d.stored.Data[key]
		if _, described := d.origins[key]; described && present && !listed {
			state[key] = policy.KeyState{Found: true}
		}
	}
	for key, s := range state {
		o := d.origins[key]
		s.Fingerprint, s.Made, s.Supplied, s.StageKey = o.Fingerprint, o.Made, o.Supplied, o.StageKey
		state[key] = s
	}
}

// setOrigins records what a decision's state says of the values, unless it is recorded so already.
func (d *draft) setOrigins(state policy.State) {
	copied := false
	for key, s := range state {
		o := record.Origin{Fingerprint: s.Fingerprint, Made: s.Made, Supplied: s.Supplied, StageKey: s.StageKey}
		if o == d.origins[key] {
			continue
		}
		if !copied {
			before := d.origins
			d.origins = map[string]record.Origin{}
			maps.Copy(d.origins, before)
			copied, d.dirty = true, true
		}
		d.origins[key] = o
		if s.Fingerprint == "" {
			delete(d.origins, key)
		}
	}
}
