package secretkit

import (
	"maps"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// An origin records when a value was created and whether the user supplied it. It is stored
// once per key, outside the shares.

// readOrigins adds the stored origins to a share's state.
func (d *draft) readOrigins(state policy.State, want declaredData) {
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
		s.Fingerprint = o.Fingerprint
		s.Made = o.Made
		s.Supplied = o.Supplied
		s.StageKey = o.StageKey
		state[key] = s
	}
}

// setOrigins records the origins from a decision's state, if they have changed.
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
			copied = true
			d.recDirty = true
		}
		d.origins[key] = o
		if s.Fingerprint == "" {
			delete(d.origins, key)
		}
	}
}
