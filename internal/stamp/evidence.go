package stamp

import (
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/names"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

const (
	// reasonElsewhere is for a stamp that changes although no Writer has changed one of its keys.
	reasonElsewhere = "ChangedElsewhere"
	reasonUnknown   = "Unknown"
)

// evidenceFor returns the annotation that says why a template with these annotations gets the
// stamp, or "" for none.
//
// Any change of a template rolls its pods, so the result changes only with the stamp. A first stamp
// has none, because the caller may build that template anew in each reconcile.
func (s Stamp) evidenceFor(stored map[string]string) string {
	shown := stored[names.ChangeKey(s.name)]
	if had := stored[names.StampKey(s.name)]; had == s.digest.String() {
		return shown
	} else if had == "" {
		return ""
	}
	last := s.lastChange()
	if reason := s.otherReason(last, record.ParseChanges(shown)); reason != "" {
		last = record.Changes{{Time: time.Now().UTC().Truncate(time.Millisecond), Reason: reason}}
	}
	return last.String()
}

// lastChange returns what the latest write of a stamped key did to the stamped keys.
func (s Stamp) lastChange() (last record.Changes) {
	for _, change := range record.ChangesOf(s.of.Stored.Secret().Annotations) {
		if len(last) > 0 && !change.Time.Equal(last[0].Time) {
			break
		}
		if wasCovered := s.allKeys && change.Reason == string(policy.ReasonUndeclared); !wasCovered {
			change.Keys = slices.DeleteFunc(change.Keys, func(key string) bool { return !slices.Contains(s.keys, key) })
		}
		if len(change.Keys) > 0 {
			last = append(last, change)
		}
	}
	return last
}

// otherReason returns "" if the last change is why the stamp changes.
func (s Stamp) otherReason(last, shown record.Changes) string {
	if len(last) == 0 {
		return reasonElsewhere
	}
	change, all := last[0], record.ChangesOf(s.of.Stored.Secret().Annotations)
	isThisCall := func(v policy.Verdict) bool { return v.Action.Writes() && slices.Contains(change.Keys, v.Key) }
	isCreation := change.Reason == string(policy.ReasonAbsent) && change.Time.Equal(all[len(all)-1].Time)
	stage, _ := s.of.Stored.Rotation(change.Keys[0])
	switch {
	case slices.ContainsFunc(s.of.Verdicts, isThisCall), len(shown) > 0 && change.Time.After(shown[0].Time):
		return ""
	case len(shown) > 0, isCreation:
		return reasonElsewhere
	// The template does not say when it was stamped. A stamp follows a write within moments, and a
	// stage waits for it.
	case stage == policy.Published, time.Since(change.Time) < 5*time.Minute:
		return ""
	}
	return reasonUnknown
}
