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

// authorize checks the live owner before a write. It goes by what the draft changes, and
// lets only two things through unchecked, so a new kind of change is guarded from the start.
func authorize(ctx context.Context, d *draft) error {
	switch {
	case !d.writes || d.owner.departed:
		return nil
	// A token may come from the status, and the end of Retain dooms the Secret of an owner that is going.
	case hasNewToken(d.before.Managers, d.rec.Managers), hasNewToken(d.before.Guests, d.rec.Guests), endsRetain(d):
		return d.owner.latest(ctx)
	case onlyAddsKeysAndSetsLabels(d):
		return nil
	}
	return d.owner.current(ctx)
}

// endsRetain does not count a version that its last manager lets go.
func endsRetain(d *draft) bool {
	return d.before.Retained() && !d.rec.Retained() && len(d.rec.Managers) > 0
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

// onlyAddsKeysAndSetsLabels takes those changes back, and reports whether none is left.
func onlyAddsKeysAndSetsLabels(d *draft) bool {
	// The verdicts of a preview are not in its data.
	if d.absent != nil || slices.ContainsFunc(d.decision.Verdicts, func(v policy.Verdict) bool {
		return v.Action == policy.Replaced || v.Action == policy.Removed || isProposal(v, d.decision.Stages)
	}) {
		return false
	}
	rest := d.next
	rest.Data, rest.Labels = maps.Clone(rest.Data), maps.Clone(rest.Labels)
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
	rec.Managers, rec.Guests = withoutAdditions(rec.Managers, d.before.Managers, isNewKey), withoutAdditions(rec.Guests, d.before.Guests, isNewKey)
	if len(d.before.Salt) == 0 {
		rec.Salt = nil
	}
	return equality.Semantic.DeepEqual(rec, d.before) && equality.Semantic.DeepEqual(withoutRecord(rest), withoutRecord(*d.stored))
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
