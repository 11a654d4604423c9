package plan

import (
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// An origin records when a value was created and whether the user supplied it. It is stored
// once per key, outside the shares.

// addOrigins adds the stored origins to a share's state.
func (v *Values) addOrigins(state decide.State, stored *Secret) {
	for _, key := range v.Declared.All() {
		_, listed := state[key]
		if _, described := stored.Origins[key]; described && stored.has(key) && !listed {
			state[key] = decide.KeyState{Declared: decide.Declared{Found: true}}
		}
	}
	for key, s := range state {
		s.Origin = stored.Origins[key].Origin
		state[key] = s
	}
}

// setOrigins records the origins from the decision, if they have changed.
func (v *Values) setOrigins(d *draft, c *decision) {
	stored, returning := d.origins, c.returningKeys()
	copied := false
	for key, s := range c.Outcome.State {
		was := stored[key]
		// checkLost has let no other blank of such an entry pass.
		is := record.Origin{Origin: s.Origin, Returns: was.Returns, Blank: isBlank(c.Data[key]) && (was.Blank || v.refusesBlank(key))}
		if returning[key] {
			is.Returns++
		}
		if is == was {
			continue
		}
		if !copied {
			d.origins = map[string]record.Origin{}
			maps.Copy(d.origins, stored)
			d.changed = true
			copied = true
		}
		d.origins[key] = is
		if is == (record.Origin{}) {
			delete(d.origins, key)
		}
	}
}

// returningKeys returns the keys that the decision may take back to an earlier value, because a
// rotation goes back here or has done so in a Secret that it copies from. Their stamp must not
// go back with them: a pod under the earlier stamp may have restarted with the value between.
func (c *decision) returningKeys() map[string]bool {
	reverts := slices.ContainsFunc(c.Verdicts, func(v policy.Verdict) bool { return v.Reason == policy.ReasonReverted })
	if !reverts && !slices.ContainsFunc(c.reads, func(read decide.Read) bool { return read.Returned }) {
		return nil
	}
	keys := map[string]bool{}
	for _, v := range c.Verdicts {
		keys[v.Key] = v.Action == policy.Replaced
	}
	return keys
}
