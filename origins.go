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
		s.Retired = o.Retired
		s.StageKey = o.StageKey
		s.Left = policy.Reason(o.Left)
		s.Abandoned, s.AbandonedAt = o.Abandoned, o.AbandonedAt
		state[key] = s
	}
}

// setOrigins records the origins from the decision, if they have changed.
func (d *draft) setOrigins(want declaredData) {
	copied := false
	for key, s := range d.decision.State {
		o := record.Origin{
			Fingerprint: s.Fingerprint, Made: s.Made, Supplied: s.Supplied, Retired: s.Retired, StageKey: s.StageKey,
			Left: string(s.Left), Abandoned: s.Abandoned, AbandonedAt: s.AbandonedAt,
			// checkLost has let no other blank of such an entry pass.
			Blank: isBlank(d.decision.Data[key]) && (d.origins[key].Blank || want.refusesBlank(key)),
		}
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
		if o == (record.Origin{}) {
			delete(d.origins, key)
		}
	}
}
