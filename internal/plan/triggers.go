package plan

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Whether a trigger has been handled is a property of the value, but the record stores
// trigger fingerprints per share. The functions in this file keep the shares of one owner
// consistent.

func (d *draft) belongsTo(owner record.Owner, id shareID) bool {
	if id.keysOnly {
		return strings.HasPrefix(id.name, keysOnlyPrefix(owner))
	}
	return d.Record.Owner.Named() == owner.Named()
}

// importTriggers copies missing fingerprints into the request's state from the owner's other
// shares.
func (v *Values) importTriggers(request decide.Request, owner record.Owner, d *draft) {
	for other, share := range d.otherShares(v.writer.share) {
		if !d.belongsTo(owner, other) {
			continue
		}
		for _, key := range v.Declared.All() {
			theirs := share.Keys[key]
			if _, present := request.Data[key]; !present || theirs.Token == "" && theirs.Inputs == "" {
				continue
			}
			ours, listed := request.State[key]
			ours.Found = ours.Found || !listed
			ours.Token = cmp.Or(ours.Token, theirs.Token)
			ours.Inputs = cmp.Or(ours.Inputs, theirs.Inputs)
			request.State[key] = ours
		}
	}
}

// restoreOverwrittenTokens restores each token fingerprint that another share overwrote, if
// the caller still passes the old token. In that case the two managers use different
// tokens, and would otherwise take turns rotating the value forever.
func (v *Values) restoreOverwrittenTokens(ctx context.Context, request decide.Request, stored *Secret) {
	for _, note := range record.Overwritten(stored.Annotations, stored.Record) {
		if (shareID{note.KeysOnly, note.Share}) != v.writer.share || !seesNewToken(ctx, request, v.Entries, note.Key) {
			continue
		}
		state := request.State[note.Key]
		recalled := state
		recalled.Token = note.Was
		request.State[note.Key] = recalled
		if seesNewToken(ctx, request, v.Entries, note.Key) {
			request.State[note.Key] = state
		}
	}
}

func seesNewToken(ctx context.Context, request decide.Request, entries []policy.Entry, key string) bool {
	request.Preview = true
	decision, _, err := decider.Decide(ctx, request, entries)
	return err != nil || slices.ContainsFunc(decision.Verdicts, func(v policy.Verdict) bool {
		return (v.Key == key || v.Key == key+staging.Next) && (v.Reason == policy.ReasonTokenChanged || v.Action == policy.Undecided)
	})
}

// propagateTriggers copies new fingerprints to the other shares. A token's fingerprint is
// copied only to the owner's shares that had the old one. The fingerprint of the inputs is
// copied to all shares that have one, because it also covers the value, which has changed.
func (d *draft) propagateTriggers(owner record.Owner, id shareID, before, after decide.State) {
	for other, share := range d.otherShares(id) {
		keys := maps.Clone(share.Keys)
		for key, theirs := range share.Keys {
			was, is := before[key], after[key]
			// A token rotates nothing while the user supplies the value, so each share uses up its own.
			rotated := is.Token != "" && is.Token != was.Token && !is.Supplied
			if rotated && d.belongsTo(owner, other) && theirs.Token != "" && theirs.Token == was.Token {
				d.overwrites = append(d.overwrites, record.Overwrite{KeysOnly: other.keysOnly, Share: other.name, Key: key, Was: was.Token, Is: is.Token})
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
