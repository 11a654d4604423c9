package plan

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// recordChanges notes when and why the decision changes keys. before and after are the rotations.
func (v *Values) recordChanges(stored *Secret, d *draft, c *decision, before, after record.Rotations) {
	evidence := record.ChangesOf(d.Annotations)
	// Stamps tell changes apart by their times, so those have to increase.
	now := time.Now().UTC().Truncate(time.Millisecond)
	if len(evidence) > 0 && now.Sub(evidence[0].Time).Abs() < time.Minute && !now.After(evidence[0].Time) {
		now = evidence[0].Time.Add(time.Millisecond)
	}
	anchors := v.anchors()
	var fresh []record.Change
	changed := map[string]bool{}
	for _, verdict := range c.Verdicts {
		if !verdict.Action.Writes() || verdict.Action == policy.Replaced && bytes.Equal(stored.Data[verdict.Key], d.data[verdict.Key]) {
			continue
		}
		anchor := anchors[verdict.Key]
		change := explain(verdict, c.Stages, c.orders[anchor], cmp.Or(after[anchor].Reason, before[anchor].Reason))
		i := slices.IndexFunc(fresh, func(o record.Change) bool {
			return o.Reason == change.Reason && o.Step == change.Step && o.Forced == change.Forced
		})
		if i < 0 {
			change.Time = now
			i = len(fresh)
			fresh = append(fresh, change)
		}
		fresh[i].Keys = append(fresh[i].Keys, verdict.Key)
		changed[verdict.Key] = true
	}
	if len(fresh) == 0 {
		return
	}
	for _, old := range evidence {
		old.Keys = slices.DeleteFunc(old.Keys, func(key string) bool { return changed[key] })
		fresh = append(fresh, old)
	}
	d.setAnnotation(record.ChangesAnnotation, limited(fresh).String())
}

// forgetRemoved is for a writer that has no key left in someone else's Secret, and so should leave
// no trace there.
func (d *draft) forgetRemoved() {
	text, ok := d.Annotations[record.ChangesAnnotation]
	if !ok {
		return
	}
	evidence := record.ParseChanges(text)
	for i := range evidence {
		evidence[i].Keys = slices.DeleteFunc(evidence[i].Keys, func(key string) bool { return !d.Record.Lists(key) && !d.Record.Lists(staging.Base(key)) })
	}
	if evidence = limited(evidence); len(evidence) == 0 {
		d.removeAnnotation(record.ChangesAnnotation)
	} else {
		d.setAnnotation(record.ChangesAnnotation, evidence.String())
	}
}

// anchors maps each declared key and stage key to the first key of its entry.
func (v *Values) anchors() map[string]string {
	anchors := map[string]string{}
	for i := range v.Entries {
		keys := keysOf(&v.Entries[i])
		anchor := slices.Min(keys)
		for _, key := range keys {
			anchors[key] = anchor
			if v.Entries[i].Staged {
				anchors[key+staging.Next], anchors[key+staging.Previous] = anchor, anchor
			}
		}
	}
	return anchors
}

// explain gives a step of a rotation the reason for which the rotation began.
func explain(v policy.Verdict, stages map[string]policy.Stage, order decide.Order, began string) record.Change {
	change := record.Change{Reason: string(v.Reason), Forced: order.Force}
	switch v.Reason {
	case policy.ReasonPublished, policy.ReasonFinished, policy.ReasonAbandoned, policy.ReasonReverted:
		change.Step = string(v.Reason)
		change.Reason = cmp.Or(began, change.Step)
	default:
		if IsProposal(v, stages) {
			change.Step = string(policy.Proposed)
		}
	}
	return change
}

// limited keeps the keys that changed last.
func limited(all record.Changes) (kept record.Changes) {
	room := record.MaxChangedKeys
	for _, change := range all {
		change.Keys = change.Keys[:min(len(change.Keys), room)]
		if room -= len(change.Keys); len(change.Keys) > 0 {
			kept = append(kept, change)
		}
	}
	return kept
}

// encode returns the annotations to store. Evidence is never the reason why a write fails.
func (d *draft) encode() (map[string]string, error) {
	annotations, err := record.Encode(d.Annotations, d.Record, d.origins, d.overwrites)
	if err == nil || d.Annotations[record.ChangesAnnotation] == "" {
		return annotations, err
	}
	d.removeAnnotation(record.ChangesAnnotation)
	return record.Encode(d.Annotations, d.Record, d.origins, d.overwrites)
}
