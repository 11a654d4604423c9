package secretkit

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// A shareID names the part of a record that one manager or one guest looks after.
type shareID struct {
	guest bool
	name  string
}

// guestShare includes the owner, since several owners can write keys into one Secret.
func guestShare(owner record.Owner, manager string) shareID {
	return shareID{guest: true, name: guestPrefix(owner) + manager}
}

func guestPrefix(o record.Owner) string {
	return strings.Join([]string{o.Group, o.Kind, o.Namespace, o.Name, ""}, "/")
}

func (id shareID) in(rec *record.Record) *map[string]record.Share {
	if id.guest {
		return &rec.Guests
	}
	return &rec.Managers
}

func (d *draft) share(id shareID) record.Share { return (*id.in(&d.rec))[id.name] }

func (d *draft) setShare(id shareID, share record.Share) {
	shares := id.in(&d.rec)
	*shares = record.With(*shares, id.name, share)
	d.dirty = true
}

// others goes through the shares beside id, in a fixed order.
func (d *draft) others(id shareID) iter.Seq2[shareID, record.Share] {
	return func(yield func(shareID, record.Share) bool) {
		for _, other := range []shareID{{guest: false}, {guest: true}} {
			shares := *other.in(&d.rec)
			for _, other.name = range slices.Sorted(maps.Keys(shares)) {
				if other != id && !yield(other, shares[other.name]) {
					return
				}
			}
		}
	}
}

// alone reports whether there is no share beside id.
func (d *draft) alone(id shareID) bool {
	n := len(d.rec.Managers) + len(d.rec.Guests)
	_, listed := (*id.in(&d.rec))[id.name]
	return n == 0 || n == 1 && listed
}

// listedByOthers returns the data keys of the shares beside id, and the stage keys of those.
func (d *draft) listedByOthers(id shareID) map[string]bool {
	listed := map[string]bool{}
	for _, share := range d.others(id) {
		for key := range share.Keys {
			listed[key] = true
		}
	}
	for key, origin := range d.origins {
		listed[key] = listed[key] || origin.StageKey && listed[staging.Base(key)]
	}
	return listed
}

// unlistRemoved takes the keys that the decision removes out of the shares beside id.
// Those are stage keys: any other key stays while a share lists it.
func (d *draft) unlistRemoved(id shareID) {
	for _, v := range d.decision.Verdicts {
		if v.Action != policy.Removed {
			continue
		}
		for other, share := range d.others(id) {
			if _, listed := share.Keys[v.Key]; listed {
				share.Keys = maps.Clone(share.Keys)
				delete(share.Keys, v.Key)
				d.setShare(other, share)
			}
		}
	}
}

// state returns the keys of a share, in a map that is good until the next call.
func (d *draft) state(id shareID) policy.State {
	keys := d.share(id).Keys
	clear(d.scratch)
	if d.scratch == nil {
		d.scratch = make(policy.State, len(keys))
	}
	for key, state := range keys {
		d.scratch[key] = policy.KeyState{Keep: state.Keep, Generated: state.Generated, Found: state.Found, Token: state.Token, Inputs: state.Inputs}
	}
	return d.scratch
}

// setState records the keys of a share, unless they are recorded so already.
func (d *draft) setState(id shareID, state policy.State) {
	toRecord := func(s policy.KeyState) record.Key {
		// What an owner declares is the owner's, whoever wrote it. That is what
		// makes an adopted Secret end up like a created one.
		return record.Key{Keep: s.Keep, Generated: s.Generated, Found: s.Found && id.guest, Token: s.Token, Inputs: s.Inputs}
	}
	share := d.share(id)
	if maps.EqualFunc(state, share.Keys, func(s policy.KeyState, old record.Key) bool { return toRecord(s) == old }) {
		return
	}
	share.Keys = make(map[string]record.Key, len(state))
	for key, s := range state {
		share.Keys[key] = toRecord(s)
	}
	d.setShare(id, share)
}
