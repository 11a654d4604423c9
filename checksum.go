package secretkit

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// ReplacingChecksum returns a copy of r that migrates from your own checksum annotation
// without restarting the pods. Pass the annotation's key, and the value that your earlier
// code would compute for the current content.
//
// A template that has this value counts as stamped, and is left unchanged. When the value
// changes, a Writer changes a stamped key or an included digest changes, the stamp replaces
// the annotation and the pods roll. The value only has to cover what you pass to
// [Result.Including].
//
// The first call that finds the checksum on a template updates the Secret once, to note that.
// If one of the owner's Secrets is being rotated at that time, the pods may be behind already.
// They then roll once [Result.RolledOut] is asked about them.
func (r Result) ReplacingChecksum(annotation, value string) Result {
	r.extras = r.extras.with(func(e *stampExtras) { e.checksum = checksum{annotation, value} })
	return r
}

// A checksum is the caller's own rollout annotation.
type checksum struct{ key, value string }

// A checksumNote is an annotation on the Secret that says whether the content of a stamp has
// changed since a checksum was first seen. The pod template cannot hold it, because any change
// there rolls the pods. It does not depend on a value or on the checksum, so it confirms no guess.
type checksumNote struct {
	key string
	// value is the stamped keys, a slash, and a digest of the included digests.
	value string
}

const (
	notePrefix = record.Prefix + "checksum."
	// unsure precedes the value of a note that was made during a rotation.
	unsure = "unsure:"
	// outdated replaces the value of a note when one of its keys is written.
	outdated = "outdated"
)

// noteFor returns the note for s as it is now. named holds the keys that the caller named.
func (s stamp) noteFor(named []string) checksumNote {
	short := func(parts map[string][]byte) string {
		sum := digest.Keyed(s.from.stored.salt, parts)
		return hex.EncodeToString(sum[:8])
	}
	join := func(keys []string) string { return strings.Join(slices.Sorted(slices.Values(keys)), ",") }
	included := map[string][]byte{}
	for i, d := range s.from.extras.get().digests {
		included[strconv.Itoa(i)] = d[:]
	}
	id := short(map[string][]byte{"annotation": []byte(s.checksum.key), "keys": []byte(join(named)), "name": []byte(s.name)})
	return checksumNote{notePrefix + id, join(s.keys) + "/" + short(included)}
}

// outdateNotes marks the notes that list a key which the draft writes.
func (d *draft) outdateNotes() {
	for annotation, value := range d.stored.Annotations {
		if !strings.HasPrefix(annotation, notePrefix) || value == outdated {
			continue
		}
		list, _, _ := strings.Cut(strings.TrimPrefix(value, unsure), "/")
		keys := strings.Split(list, ",")
		if slices.ContainsFunc(d.decision.Verdicts, func(v policy.Verdict) bool { return v.Action.Writes() && slices.Contains(keys, v.Key) }) {
			d.next.Annotations = labels.Merge(d.next.Annotations, labels.Set{annotation: outdated})
		}
	}
}

func (s stamp) hasChecksum(annotations map[string]string) bool {
	return s.checksum.value != "" && annotations[s.checksum.key] == s.checksum.value
}

// forTemplate returns s for a stored pod template with these annotations. It accepts the
// checksum only if the template has it, and its note shows no change. With mustKnow, as before
// a revocation, a note that is unsure becomes outdated.
func (s stamp) forTemplate(ctx context.Context, annotations map[string]string, mustKnow bool) (_ stamp, err error) {
	if !s.hasChecksum(annotations) {
		s.checksum.value = ""
		return s, nil
	}
	noted := s.from.stored.secret.Annotations[s.note.key]
	if isUnsettled(noted, mustKnow) {
		if noted, err = s.storeNote(ctx, mustKnow); err != nil {
			return stamp{}, wrapSecretError(s.from.stored.key(), fmt.Errorf("noting what annotation %.320q stands for: %w", s.checksum.key, err))
		}
	}
	if strings.TrimPrefix(noted, unsure) != s.note.value {
		s.checksum.value = ""
	}
	return s, nil
}

func isUnsettled(note string, mustKnow bool) bool {
	return note == "" || mustKnow && strings.HasPrefix(note, unsure)
}

// storeNote writes the note to the Secret if it needs that, and returns the stored value.
func (s stamp) storeNote(ctx context.Context, mustKnow bool) (string, error) {
	stored := s.from.stored
	secrets := live.Secrets{Client: stored.writer.Client, Live: stored.writer.Live}
	for range maxAttempts {
		now, err := secrets.Get(ctx, stored.key())
		if apierrors.IsNotFound(err) {
			return "", ErrStale
		} else if err != nil {
			return "", err
		}
		value := now.Annotations[s.note.key]
		if !isUnsettled(value, mustKnow) {
			return value, nil
		}
		if err := s.from.Confirm(ctx); err != nil {
			return "", err
		}
		if value == "" {
			if value, err = s.firstNote(ctx, secrets); err != nil {
				return "", err
			}
		}
		if isUnsettled(value, mustKnow) {
			value = outdated
		}
		next := now.DeepCopy()
		metav1.SetMetaDataAnnotation(&next.ObjectMeta, s.note.key, value)
		if _, err := secrets.Update(ctx, now, next); lostRace(err, true) {
			continue
		} else if err != nil {
			return "", err
		}
		logr.FromContextOrDiscard(ctx).V(1).Info("Wrote a Secret", "secret", stored.key().String(), "change", "updated: annotations "+s.note.key)
		return value, nil
	}
	return "", ErrStale
}

// firstNote looks for signs that the content changed before the checksum was first seen.
func (s stamp) firstNote(ctx context.Context, secrets live.Secrets) (string, error) {
	stored := s.from.stored
	if slices.ContainsFunc(s.from.Change.Keys, func(v policy.Verdict) bool { return v.Action == policy.Replaced && slices.Contains(s.keys, v.Key) }) {
		return outdated, nil
	}
	if slices.ContainsFunc(stored.keys, func(key string) bool { return s.from.Rotation(key).Stage == policy.Published }) {
		return unsure + s.note.value, nil
	}
	// The content may follow another Secret. A trust bundle does so from the stage Proposed on.
	owner, err := live.Identify(stored.owner, secrets.Client.Scheme())
	if err != nil {
		return "", err
	}
	others, err := secrets.CachedOf(ctx, owner, stored.secret.Namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return "", fmt.Errorf("listing the owner's Secrets: %w", err)
	}
	if slices.ContainsFunc(others, func(other corev1.Secret) bool { return other.Name != stored.secret.Name && hasStageKey(&other) }) {
		return unsure + s.note.value, nil
	}
	return s.note.value, nil
}

func hasStageKey(s *corev1.Secret) bool {
	for key, origin := range record.Origins(s) {
		if _, stored := s.Data[key]; stored && origin.StageKey {
			return true
		}
	}
	return false
}
