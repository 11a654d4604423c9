package stamp

import (
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/names"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// reasonElsewhere is for a stamp that changes although no Writer has changed one of its keys.
const reasonElsewhere = "ChangedElsewhere"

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
	if len(last) == 0 || !s.isNews(last[0], record.ParseChanges(shown)) {
		last = record.Changes{{Time: time.Now().UTC().Truncate(time.Millisecond), Reason: reasonElsewhere}}
	}
	return last.String()
}

// lastChange returns what the latest write of a stamped key did to the stamped keys.
func (s Stamp) lastChange() (last record.Changes) {
	for _, change := range record.ParseChanges(s.of.Stored.Secret().Annotations[record.ChangesAnnotation]) {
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

// isNews reports whether a change came after the template's stamp. A template that shows no change
// does not say when it was stamped. A stamp follows a write within moments, so it goes by that.
func (s Stamp) isNews(change record.Change, shown record.Changes) bool {
	isThisCall := func(v policy.Verdict) bool { return v.Action.Writes() && slices.Contains(change.Keys, v.Key) }
	switch {
	case slices.ContainsFunc(s.of.Verdicts, isThisCall):
		return true
	case len(shown) > 0:
		return change.Time.After(shown[0].Time)
	}
	return change.Reason != string(policy.ReasonAbsent) && time.Since(change.Time) < time.Hour
}
