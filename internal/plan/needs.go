package plan

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/conversion"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// needsOfWrite returns what a write needs of the owner, from the planned change alone. Only adding
// keys and setting labels are exempt, so any new kind of change is checked by default.
func needsOfWrite(in *Input, next *Secret, change Change) own.Need {
	was, is := in.Stored.object(), next.object()
	switch {
	case own.EndsRetain(&was, &is):
		return own.SameVersion
	// A token may come from the owner's status.
	case hasNewToken(was.Record.Managers, is.Record.Managers), hasNewToken(was.Record.KeysOnly, is.Record.KeysOnly):
		return own.SameVersion
	// Check the verdicts too, because a preview's changes do not appear in its data.
	case in.NotFound == nil && !change.touchesValuesInUse() && onlyAddsKeysAndSetsLabels(&in.Stored, next):
		return 0
	}
	return own.SameSpec
}

func hasNewToken(before, after map[string]record.Share) bool {
	for name, share := range after {
		for key, state := range share.Keys {
			if state.Token != "" && state.Token != before[name].Keys[key].Token {
				return true
			}
		}
	}
	return false
}

func (c *Change) touchesValuesInUse() bool {
	return slices.ContainsFunc(c.Keys, func(v policy.Verdict) bool {
		return v.Action == policy.Replaced || v.Action == policy.Removed || IsProposal(v, c.Stages)
	})
}

// onlyAddsKeysAndSetsLabels undoes those two kinds of change on a copy of next, and reports
// whether the copy then equals the stored Secret.
func onlyAddsKeysAndSetsLabels(stored, next *Secret) bool {
	rest := *next.Secret
	rest.Data = maps.Clone(rest.Data)
	rest.Labels = maps.Clone(rest.Labels)
	isNewKey := func(key string) bool { return !stored.has(key) }
	maps.DeleteFunc(rest.Data, func(key string, _ []byte) bool { return isNewKey(key) })
	for key := range rest.Labels {
		if old, had := stored.Labels[key]; had {
			rest.Labels[key] = old
		} else {
			delete(rest.Labels, key)
		}
	}
	rec := next.Record
	rec.Managers = withoutAdditions(rec.Managers, stored.Record.Managers, isNewKey)
	rec.KeysOnly = withoutAdditions(rec.KeysOnly, stored.Record.KeysOnly, isNewKey)
	if len(stored.Record.Salt) == 0 {
		rec.Salt = nil
	}
	return recordEquality.DeepEqual(rec, stored.Record) && equality.Semantic.DeepEqual(withoutRecord(rest), withoutRecord(*stored.Secret))
}

// recordEquality does not tell an empty list from none.
var recordEquality = conversion.EqualitiesOrDie(func(a, b decide.KeyState) bool { return a == b })

func withoutAdditions(shares, before map[string]record.Share, isNewKey func(string) bool) (rest map[string]record.Share) {
	for name, share := range shares {
		old := before[name]
		share.Labels = slices.DeleteFunc(slices.Clone(share.Labels), func(key string) bool { return !slices.Contains(old.Labels, key) })
		share.Keys = maps.Clone(share.Keys)
		maps.DeleteFunc(share.Keys, func(key string, _ decide.KeyState) bool { _, listed := old.Keys[key]; return !listed && isNewKey(key) })
		rest = record.With(rest, name, share)
	}
	return rest
}

func withoutRecord(s corev1.Secret) corev1.Secret {
	s.Annotations = maps.Clone(s.Annotations)
	delete(s.Annotations, record.Annotation)
	delete(s.Annotations, record.ChangesAnnotation)
	return s
}
