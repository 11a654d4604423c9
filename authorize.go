package secretkit

import (
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// authorize checks the owner against the API server before a write. The check depends on
// what the draft changes. Only adding keys and setting labels are exempt, so any new kind
// of change is checked by default.
func authorize(ctx context.Context, d *draft) error {
	switch {
	case !d.needsWrite || d.owner.cleaningUp:
		return nil
	// These need the latest owner, including its status. A token may come from the status,
	// and ending Retain while the owner is being deleted would get the Secret deleted too.
	case hasNewToken(d.storedRec.Managers, d.rec.Managers), hasNewToken(d.storedRec.KeysOnly, d.rec.KeysOnly), endsRetain(d):
		return d.owner.requireSameVersion(ctx)
	case onlyAddsKeysAndSetsLabels(d):
		return nil
	}
	return d.owner.requireSameSpec(ctx)
}

// endsRetain reports whether the draft stops retaining the Secret. It is false when the
// last manager releases a version.
func endsRetain(d *draft) bool {
	return d.storedRec.Retained() && !d.rec.Retained() && len(d.rec.Managers) > 0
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

// onlyAddsKeysAndSetsLabels undoes those two kinds of change on a copy of the draft, and
// reports whether the copy then equals the stored Secret.
func onlyAddsKeysAndSetsLabels(d *draft) bool {
	// Check the verdicts too, because a preview's changes do not appear in its data.
	if d.notFound != nil || slices.ContainsFunc(d.decision.Verdicts, func(v policy.Verdict) bool {
		return v.Action == policy.Replaced || v.Action == policy.Removed || isProposal(v, d.decision.Stages)
	}) {
		return false
	}
	rest := d.next
	rest.Data = maps.Clone(rest.Data)
	rest.Labels = maps.Clone(rest.Labels)
	isNewKey := func(key string) bool { _, had := d.stored.Data[key]; return !had }
	maps.DeleteFunc(rest.Data, func(key string, _ []byte) bool { return isNewKey(key) })
	for key := range rest.Labels {
		if old, had := d.stored.Labels[key]; had {
			rest.Labels[key] = old
		} else {
			delete(rest.Labels, key)
		}
	}
	rec := d.rec
	rec.Managers = withoutAdditions(rec.Managers, d.storedRec.Managers, isNewKey)
	rec.KeysOnly = withoutAdditions(rec.KeysOnly, d.storedRec.KeysOnly, isNewKey)
	if len(d.storedRec.Salt) == 0 {
		rec.Salt = nil
	}
	return equality.Semantic.DeepEqual(rec, d.storedRec) && equality.Semantic.DeepEqual(withoutRecord(rest), withoutRecord(*d.stored))
}

func withoutAdditions(shares, before map[string]record.Share, isNewKey func(string) bool) (rest map[string]record.Share) {
	for name, share := range shares {
		old := before[name]
		share.Labels = slices.DeleteFunc(slices.Clone(share.Labels), func(key string) bool { return !slices.Contains(old.Labels, key) })
		share.Keys = maps.Clone(share.Keys)
		maps.DeleteFunc(share.Keys, func(key string, _ record.Key) bool { _, listed := old.Keys[key]; return !listed && isNewKey(key) })
		rest = record.With(rest, name, share)
	}
	return rest
}

func withoutRecord(s corev1.Secret) corev1.Secret {
	s.Annotations = maps.Clone(s.Annotations)
	delete(s.Annotations, record.Annotation)
	return s
}
