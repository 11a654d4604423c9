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

// Whether a trigger has been handled is a property of the value, but the record stores
// trigger fingerprints per share. The functions in this file keep the shares of one owner
// consistent.

func (d *draft) belongsToOwner(id shareID) bool {
	if id.keysOnly {
		return strings.HasPrefix(id.name, keysOnlyPrefix(d.owner.Owner.Owner))
	}
	return d.rec.Owner.Named() == d.owner.Named()
}

// importTriggers copies missing fingerprints into stored.State from the owner's other
// shares.
func (d *draft) importTriggers(id shareID, stored policy.Stored, want declaredData) {
	for other, share := range d.otherShares(id) {
		for _, key := range want.allKeys() {
			theirs := share.Keys[key]
			if _, present := stored.Data[key]; !present || !d.belongsToOwner(other) || theirs.Token == "" && theirs.Inputs == "" {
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

// restoreOverwrittenTokens restores each token fingerprint that another share overwrote, if
// the caller still passes the old token. In that case the two managers use different
// tokens, and would otherwise take turns rotating the value forever.
func (d *draft) restoreOverwrittenTokens(ctx context.Context, id shareID, stored policy.Stored, want declaredData) {
	for _, note := range record.Overwritten(d.stored, d.storedRec) {
		if (shareID{note.KeysOnly, note.Share}) != id || !seesNewToken(ctx, stored, want, note.Key) {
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

func seesNewToken(ctx context.Context, stored policy.Stored, want declaredData, key string) bool {
	decision, err := policy.Preview(ctx, stored, want.entries)
	return err != nil || slices.ContainsFunc(decision.Verdicts, func(v policy.Verdict) bool {
		return (v.Key == key || v.Key == key+staging.Next) && (v.Reason == policy.ReasonTokenChanged || v.Action == policy.Undecided)
	})
}

// propagateTriggers copies new fingerprints to the other shares. A token's fingerprint is
// copied only to the owner's shares that had the old one. The fingerprint of the inputs is
// copied to all shares that have one, because it also covers the value, which has changed.
func (d *draft) propagateTriggers(id shareID, before, after policy.State) {
	for other, share := range d.otherShares(id) {
		keys := maps.Clone(share.Keys)
		for key, theirs := range share.Keys {
			was, is := before[key], after[key]
			// A token rotates nothing while the user supplies the value, so each share uses up its own.
			rotated := is.Token != "" && is.Token != was.Token && !is.Supplied
			if rotated && d.belongsToOwner(other) && theirs.Token != "" && theirs.Token == was.Token {
				d.overwritten = append(d.overwritten, record.Overwrite{KeysOnly: other.keysOnly, Share: other.name, Key: key, Was: was.Token, Is: is.Token})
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
