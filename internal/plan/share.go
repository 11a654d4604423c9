package plan

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// A shareID identifies a share, which is the part of a record that belongs to one manager.
// keysOnly is true for an owner that only writes keys into another's Secret.
type shareID struct {
	keysOnly bool
	name     string
}

// keysOnlyShare returns the ID of a share for EnsureKeys. The ID includes the owner,
// because several owners can write keys into one Secret.
func keysOnlyShare(owner record.Owner, manager string) shareID {
	return shareID{keysOnly: true, name: keysOnlyPrefix(owner) + manager}
}

func keysOnlyPrefix(o record.Owner) string {
	return strings.Join([]string{o.Group, o.Kind, o.Namespace, o.Name, ""}, "/")
}

func (id shareID) in(rec *record.Record) *map[string]record.Share {
	if id.keysOnly {
		return &rec.KeysOnly
	}
	return &rec.Managers
}

func (id shareID) of(rec *record.Record) record.Share { return (*id.in(rec))[id.name] }

func (d *draft) share(id shareID) record.Share { return id.of(&d.Record) }

func (d *draft) setShare(id shareID, share record.Share) {
	shares := id.in(&d.Record)
	*shares = record.With(*shares, id.name, share)
	d.changed = true
}

// otherShares iterates over all shares except id, in a fixed order.
func (d *draft) otherShares(id shareID) iter.Seq2[shareID, record.Share] {
	return func(yield func(shareID, record.Share) bool) {
		for _, other := range []shareID{{keysOnly: false}, {keysOnly: true}} {
			shares := *other.in(&d.Record)
			for _, other.name = range slices.Sorted(maps.Keys(shares)) {
				if other != id && !yield(other, shares[other.name]) {
					return
				}
			}
		}
	}
}

// isOnlyShare reports whether the record has no share other than id.
func (d *draft) isOnlyShare(id shareID) bool {
	n := len(d.Record.Managers) + len(d.Record.KeysOnly)
	_, listed := (*id.in(&d.Record))[id.name]
	return n == 0 || n == 1 && listed
}

// listedByOthers returns the data keys that shares other than id list, and their stage
// keys.
func (d *draft) listedByOthers(id shareID) map[string]bool {
	listed := map[string]bool{}
	for _, share := range d.otherShares(id) {
		for key := range share.Keys {
			listed[key] = true
		}
	}
	for key, origin := range d.origins {
		listed[key] = listed[key] || origin.StageKey && listed[staging.Base(key)]
	}
	return listed
}

// unlistRemoved removes the keys that the verdicts delete from the other shares. These can
// only be stage keys, because any other key is kept while a share lists it.
func (d *draft) unlistRemoved(id shareID, verdicts []policy.Verdict) {
	for _, v := range verdicts {
		if v.Action != policy.Removed {
			continue
		}
		for other, share := range d.otherShares(id) {
			if _, listed := share.Keys[v.Key]; listed {
				share.Keys = maps.Clone(share.Keys)
				delete(share.Keys, v.Key)
				d.setShare(other, share)
			}
		}
	}
}

// stateOf returns a copy of the state of a share's keys.
func stateOf(share record.Share) decide.State {
	state := make(decide.State, len(share.Keys))
	maps.Copy(state, share.Keys)
	return state
}

// setState records the state of a share's keys, if it has changed.
func (d *draft) setState(id shareID, state decide.State) {
	recorded := func(s decide.Declared) decide.Declared {
		// A key that the Secret's owner declares belongs to the owner, whoever wrote the
		// value. This makes an adopted Secret end up the same as a created one.
		s.Found = s.Found && id.keysOnly
		return s
	}
	share := d.share(id)
	if maps.EqualFunc(state, share.Keys, func(s, old decide.KeyState) bool { return recorded(s.Declared) == old.Declared }) {
		return
	}
	keys := make(decide.State, len(state))
	for key, s := range state {
		keys[key] = decide.KeyState{Declared: recorded(s.Declared)}
	}
	share.Keys = keys
	if id.keysOnly && len(keys) == 0 {
		share = record.Share{} // Its unknown fields must not keep the Secret from being pruned.
	}
	d.setShare(id, share)
}
