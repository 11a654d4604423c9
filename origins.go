package secretkit

import (
	"maps"
	"slices"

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
		s.WaitingSince, s.Waits = o.WaitingSince, o.Waits
		s.AbandonedHash = o.AbandonedHash
		state[key] = s
	}
}

// setOrigins records the origins from the decision, if they have changed.
func (d *draft) setOrigins(want declaredData) {
	copied, returning := false, d.returningKeys()
	for key, s := range d.decision.State {
		o := record.Origin{
			Fingerprint: s.Fingerprint, Made: s.Made, Supplied: s.Supplied, Retired: s.Retired, StageKey: s.StageKey,
			Left: string(s.Left), WaitingSince: s.WaitingSince, Waits: s.Waits, AbandonedHash: s.AbandonedHash,
			Returns: d.origins[key].Returns,
			// checkLost has let no other blank of such an entry pass.
			Blank: isBlank(d.decision.Data[key]) && (d.origins[key].Blank || want.refusesBlank(key)),
		}
		if returning[key] {
			o.Returns++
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

// returningKeys returns the keys that the decision may take back to an earlier value, because a
// rotation goes back here or has done so in a Secret that it copies from. Their stamp must not
// go back with them: a pod under the earlier stamp may have restarted with the value between.
func (d *draft) returningKeys() (keys map[string]bool) {
	returns := slices.ContainsFunc(d.decision.Verdicts, func(v policy.Verdict) bool { return v.Reason == policy.ReasonReverted })
	for id := range d.reads.IDs() {
		if source, ok := id.(*storedSecret); ok {
			for _, o := range record.Origins(source.secret) {
				returns = returns || o.Returns > 0
			}
		}
	}
	if !returns {
		return nil
	}
	keys = map[string]bool{}
	for _, v := range d.decision.Verdicts {
		keys[v.Key] = v.Action == policy.Replaced
	}
	return keys
}
