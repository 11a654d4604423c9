package secretkit

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Whether a trigger has been carried out is a fact about a value. The record has a place for it
// in each share, so this file has the shares of one owner read and write it together.

func (d *draft) isOwners(id shareID) bool {
	if id.guest {
		return strings.HasPrefix(id.name, guestPrefix(d.owner.Owner.Owner))
	}
	return d.rec.Owner.Named() == d.owner.Named()
}

// learnTriggers gives stored.State the fingerprints that it lacks, and that another share has.
func (d *draft) learnTriggers(id shareID, stored policy.Stored, want values) {
	for other, share := range d.others(id) {
		for _, key := range want.allKeys() {
			theirs := share.Keys[key]
			if _, present := stored.Data[key]; !present || !d.isOwners(other) || theirs.Token == "" && theirs.Inputs == "" {
				continue
			}
			own, listed := stored.State[key]
			own.Found = own.Found || !listed
			own.Token = cmp.Or(own.Token, theirs.Token)
			own.Inputs = cmp.Or(own.Inputs, theirs.Inputs)
			stored.State[key] = own
		}
	}
}

// recallTokens puts back each token that another share has overwritten, if the caller still has
// that one. The two then answer to different requests, and would else rotate in turn without end.
func (d *draft) recallTokens(ctx context.Context, id shareID, stored policy.Stored, want values) {
	for _, note := range record.Overwritten(d.stored, d.before) {
		if (shareID{note.Guest, note.Share}) != id || !seesNewToken(ctx, stored, want, note.Key) {
			continue
		}
		state := stored.State[note.Key]
		recalled := state
		recalled.Token = note.Was
		stored.State[note.Key] = recalled
		if seesNewToken(ctx, stored, want, note.Key) {
			stored.State[note.Key] = state
		}
	}
}

func seesNewToken(ctx context.Context, stored policy.Stored, want values, key string) bool {
	decision, err := policy.Preview(ctx, stored, want.entries)
	return err != nil || slices.ContainsFunc(decision.Verdicts, func(v policy.Verdict) bool {
		return (v.Key == key || v.Key == key+staging.Next) && (v.Reason == policy.ReasonTokenChanged || v.Action == policy.Undecided)
	})
}

// tellTriggers passes new fingerprints on. A token goes only to the owner's shares that had the
// old one. Inputs go to all, since their fingerprint covers the value, which has changed.
func (d *draft) tellTriggers(id shareID, before, after policy.State) {
	for other, share := range d.others(id) {
		keys := maps.Clone(share.Keys)
		for key, theirs := range share.Keys {
			was, is := before[key], after[key]
			if d.isOwners(other) && theirs.Token != "" && theirs.Token == was.Token && is.Token != "" && is.Token != was.Token {
				d.overwritten = append(d.overwritten, record.Overwrite{Guest: other.guest, Share: other.name, Key: key, Was: was.Token, Is: is.Token})
				theirs.Token = is.Token
			}
			if theirs.Inputs != "" && was.Inputs != "" && is.Inputs != "" && is.Inputs != was.Inputs {
				theirs.Inputs = is.Inputs
			}
			keys[key] = theirs
		}
		if !maps.Equal(keys, share.Keys) {
			share.Keys = keys
			d.setShare(other, share)
		}
	}
}
