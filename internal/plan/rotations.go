package plan

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// ordersOf returns what people and package rotation have settled about the stored rotations.
func ordersOf(stored *Secret) (orders map[string]decide.Order) {
	for anchor, r := range record.RotationsOf(stored.Annotations) {
		if orders == nil {
			orders = map[string]decide.Order{}
		}
		orders[anchor] = OrderOf(stored.Annotations, &r)
	}
	return orders
}

// OrderOf returns the order for a rotation of the Secret with these annotations.
func OrderOf(annotations map[string]string, r *record.Rotation) decide.Order {
	return decide.Order{
		Force:      r.IsNamedIn(annotations[record.ForceAnnotation]),
		Abandon:    r.IsNamedIn(annotations[record.AbandonAnnotation]),
		OnSchedule: !r.Wait.Deadline.IsZero() && r.Wait.Held.IsZero(),
	}
}

// refuseAbandoned keeps a stage from ending after a person has abandoned its rotation.
func (v *Values) refuseAbandoned(in *Input, orders map[string]decide.Order) error {
	if in.End == nil {
		return nil
	}
	switch anchor := slices.Min(v.Declared.OfStagedEntry(in.End.Key)); {
	case !orders[anchor].Abandon:
		return nil
	case in.Stored.has(anchor + staging.Next):
		return fault.ErrStale // The next call to Ensure abandons it.
	}
	return ErrTooLateToAbandon
}

// ErrTooLateToAbandon holds a Published rotation, since ending it could not be undone.
var ErrTooLateToAbandon = fault.Preconditions.Errorf(
	"its rotation is Published, so clients may have the new value and it cannot be abandoned; both values stay valid until the annotation %s is removed", record.AbandonAnnotation)

// trackRotations brings the draft's list of rotations up to date with the decision, and returns
// the list before and after.
func (v *Values) trackRotations(end *decide.StageEnd, d *draft, c *decision) (before, after record.Rotations) {
	before = record.RotationsOf(d.Annotations)
	if len(before)+len(c.Stages)+len(c.Postponed) == 0 {
		return nil, nil
	}
	after = record.Rotations{}
	for anchor, r := range before {
		if v.isOthers(d, anchor, &r) {
			after[anchor] = r
		}
	}
	written := map[string]policy.Verdict{}
	for _, verdict := range c.Verdicts {
		if verdict.Action.Writes() {
			written[verdict.Key] = verdict
		}
	}
	pending := 0
	for i := range v.Entries {
		e := &v.Entries[i]
		anchor := slices.Min(keysOf(e))
		was, wait := before[anchor], c.Postponed[anchor]
		switch stage := c.Stages[anchor]; {
		case stage != "":
			was.Driven = was.Driven || end != nil && end.Driven && slices.Contains(keysOf(e), end.Key)
			after[anchor] = inStage(was, e, stage, written)
		case wait.Until.IsZero() || wait.Paused || pending == staging.MaxRotating:
			if written[anchor].Key != "" {
				delete(after, anchor)
			}
		case was.Stage == record.Pending:
			pending++
			after[anchor] = was
		default:
			pending++
			after[anchor] = record.Rotation{Name: newName(anchor), Stage: record.Pending, Reason: wait.Reason, Since: nowOf(e), Share: v.writer.share.name}
		}
	}
	if len(after) == 0 {
		d.removeAnnotation(record.RotationsAnnotation)
	} else if text := after.String(); text != d.Annotations[record.RotationsAnnotation] {
		d.setAnnotation(record.RotationsAnnotation, text)
	}
	return before, after
}

// isOthers reports whether a stored rotation stays even if this declaration knows nothing of it.
func (v *Values) isOthers(d *draft, anchor string, r *record.Rotation) bool {
	has := func(key string) bool { _, ok := d.data[key]; return ok }
	if r.Stage == record.Pending {
		return has(anchor) && r.Share != v.writer.share.name
	}
	return has(anchor+staging.Next) || has(anchor+staging.Previous)
}

// inStage returns the rotation of an entry that will be in a stage. Its waits begin again whenever
// one of its values changes, and it gets a new name if it is now for other values.
func inStage(r record.Rotation, e *policy.Entry, stage policy.Stage, written map[string]policy.Verdict) record.Rotation {
	keys := keysOf(e)
	anchor := slices.Min(keys)
	next, previous := written[anchor+staging.Next], written[anchor+staging.Previous]
	began := time.Now().UTC().Truncate(time.Millisecond)
	switch {
	case next.Action == policy.Created && r.Stage == record.Pending:
		r.Reason, r.Began = string(next.Reason), began
	case next.Action == policy.Created, next.Action == policy.Replaced && next.Reason == policy.ReasonSourceChanged:
		r = record.Rotation{Name: newName(anchor), Reason: string(next.Reason), Began: began}
	case previous.Reason == policy.ReasonReverted:
		r = record.Rotation{Name: newName(anchor), Reason: string(policy.ReasonSourceChanged)}
	case r.Name == "" || r.Stage == record.Pending:
		r = record.Rotation{Name: newName(anchor)}
	}
	changes := slices.ContainsFunc(keys, func(key string) bool { return written[key].Key != "" || written[key+staging.Next].Key != "" })
	if changes || r.Stage != string(stage) {
		r = record.Rotation{Name: r.Name, Reason: r.Reason, Stage: string(stage), Since: nowOf(e), Began: r.Began, Driven: r.Driven}
	}
	return r
}

// newName returns a name that no other rotation has had, even in a Secret from a backup.
func newName(anchor string) string {
	var random [4]byte
	_, _ = rand.Read(random[:]) // it never fails
	return anchor[:min(len(anchor), 32)] + "-" + hex.EncodeToString(random[:])
}

func nowOf(e *policy.Entry) time.Time {
	return cmp.Or(e.When.Now, time.Now()).UTC().Truncate(time.Second)
}

// unwatched returns an error for each stage that has lasted too long, and that package rotation
// will not report.
func (v *Values) unwatched(rotations record.Rotations) (stalls []error) {
	for i := 0; i < len(v.Entries) && len(rotations) > 0; i++ {
		e := &v.Entries[i]
		r := rotations[slices.Min(keysOf(e))]
		if e.Staged && r.Name != "" && r.Stage != record.Pending && !r.Driven && nowOf(e).Sub(r.Since) > staging.StallAfter {
			stalls = append(stalls, fault.Stalled.Errorf("rotation %s has been %s since %s, and both values are still valid; the controller has not ended the stage",
				r.Name, r.Stage, r.Since.Format(time.RFC3339)))
		}
	}
	return stalls
}
