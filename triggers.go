package secretkit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// Whether a trigger has been carried out is a fact about a value. The record has a place for it
// in each share, so this file has the shares read and write it together. A token is one owner's
// request, and so is common only to that owner's shares.

func (d *draft) isOwners(id shareID) bool {
	if id.guest {
		return strings.HasPrefix(id.name, guestPrefix(d.owner.Owner.Owner))
	}
	return d.rec.Owner.Named() == d.owner.Named()
}

// learnTriggers gives stored.State the fingerprints that other shares have for the declared keys.
func (d *draft) learnTriggers(ctx context.Context, id shareID, stored policy.Stored, want values) {
	for other, share := range d.others(id) {
		for _, key := range want.keys {
			theirs := share.Keys[key]
			if !d.isOwners(other) {
				theirs.Token = ""
			}
			if _, present := stored.Data[key]; !present || theirs.Token == "" && theirs.Inputs == "" {
				continue
			}
			own, listed := stored.State[key]
			own.Found = own.Found || !listed
			own.Token, own.Inputs = cmp.Or(own.Token, theirs.Token), cmp.Or(own.Inputs, theirs.Inputs)
			stored.State[key] = own

			// Earlier releases let shares disagree. The value was made for either.
			instead := own
			instead.Token, instead.Inputs = cmp.Or(theirs.Token, own.Token), cmp.Or(theirs.Inputs, own.Inputs)
			if instead != own && wouldReplace(ctx, stored, want, key) {
				stored.State[key] = instead
				if wouldReplace(ctx, stored, want, key) {
					stored.State[key] = own
				}
			}
		}
	}
}

func wouldReplace(ctx context.Context, stored policy.Stored, want values, key string) bool {
	decision, err := policy.Preview(ctx, stored, want.entries)
	return err != nil || slices.ContainsFunc(decision.Verdicts, func(v policy.Verdict) bool {
		return v.Key == key && (v.Action.Writes() || v.Action == policy.Undecided)
	})
}

// tellTriggers passes new fingerprints on to the shares that had the old ones. A share that had
// another token answers to another request.
func (d *draft) tellTriggers(id shareID, before, after policy.State) {
	for other, share := range d.others(id) {
		keys := maps.Clone(share.Keys)
		for key, theirs := range share.Keys {
			keys[key] = withTriggers(theirs, before[key], after[key], d.isOwners(other))
		}
		if !maps.Equal(keys, share.Keys) {
			share.Keys = keys
			d.setShare(other, share)
		}
	}
}

func withTriggers(theirs record.Key, before, after policy.KeyState, sameOwner bool) record.Key {
	if sameOwner && theirs.Token != "" && theirs.Token == before.Token {
		theirs.Token = cmp.Or(after.Token, theirs.Token)
	}
	if theirs.Inputs != "" && after.Inputs != before.Inputs {
		theirs.Inputs = cmp.Or(after.Inputs, theirs.Inputs)
	}
	return theirs
}
