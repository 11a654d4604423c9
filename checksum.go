package secretkit

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
// or anything that you stamp changes, the stamp replaces the annotation, and the pods roll.
//
// The checksum need not cover all that you stamp. The first call that finds it on a template
// updates the Secret once, to note which content it stands for. That call replaces the
// checksum at once if the pods may already be behind: r shows a stamped value being replaced
// or a rotation in the stage Published, or another of the owner's Secrets is being rotated.
func (r Result) ReplacingChecksum(annotation, value string) Result {
	r.extras = r.extras.with(func(e *stampExtras) { e.checksum = checksum{annotation, value} })
	return r
}

// A checksum is the caller's own rollout annotation.
type checksum struct{ key, value string }

// A checksumNote is an annotation on the Secret that ties a checksum to the content of a
// stamp. The pod template cannot hold it, because any change there rolls the pods.
type checksumNote struct{ key, value string }

// outdated is the value of a note for a checksum that stands for no known content.
const outdated = "outdated"

// noteFor returns the note that ties s's checksum to its present content. keys are those
// that the caller named. Both parts depend on the checksum, which the Secret does not show.
func (s stamp) noteFor(keys []string) checksumNote {
	parts := map[string][]byte{
		"annotation": []byte(s.checksum.key),
		"checksum":   []byte(s.checksum.value),
		"keys":       []byte(strings.Join(slices.Sorted(slices.Values(keys)), "/")),
		"name":       []byte(s.name),
	}
	id := digest.Keyed(s.from.stored.salt, parts)
	parts["digest"] = s.digest[:]
	content := digest.Keyed(s.from.stored.salt, parts)
	return checksumNote{record.Prefix + "checksum." + hex.EncodeToString(id[:8]), hex.EncodeToString(content[:16])}
}

func (s stamp) hasChecksum(annotations map[string]string) bool {
	return s.checksum.value != "" && annotations[s.checksum.key] == s.checksum.value
}

// forTemplate returns s for a stored pod template with these annotations. It accepts the
// checksum only if the template has it, and the content is that of its note.
func (s stamp) forTemplate(ctx context.Context, annotations map[string]string) (_ stamp, err error) {
	if !s.hasChecksum(annotations) {
		s.checksum.value = ""
		return s, nil
	}
	noted, ok := s.from.stored.secret.Annotations[s.note.key]
	if !ok {
		if noted, err = s.storeNote(ctx); err != nil {
			return stamp{}, wrapSecretError(s.from.stored.key(), fmt.Errorf("noting what annotation %.320q stands for: %w", s.checksum.key, err))
		}
	}
	if noted != s.note.value {
		s.checksum.value = ""
	}
	return s, nil
}

// storeNote adds the note to the Secret if it has none, and returns the stored value.
func (s stamp) storeNote(ctx context.Context) (string, error) {
	stored := s.from.stored
	secrets := live.Secrets{Client: stored.writer.Client, Live: stored.writer.Live}
	for range maxAttempts {
		now, err := secrets.Get(ctx, stored.key())
		if apierrors.IsNotFound(err) {
			return "", ErrStale
		} else if err != nil {
			return "", err
		}
		if noted, ok := now.Annotations[s.note.key]; ok {
			return noted, nil
		}
		if err := s.from.Confirm(ctx); err != nil {
			return "", err
		}
		value := s.note.value
		if behind, err := s.podsMayBeBehind(ctx, secrets); err != nil {
			return "", err
		} else if behind {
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

// podsMayBeBehind reports whether there is a sign that the content changed before the
// checksum was first seen.
func (s stamp) podsMayBeBehind(ctx context.Context, secrets live.Secrets) (bool, error) {
	stored := s.from.stored
	replaced := func(v policy.Verdict) bool { return v.Action == policy.Replaced && slices.Contains(s.keys, v.Key) }
	published := func(key string) bool { return s.from.Rotation(key).Stage == policy.Published }
	if slices.ContainsFunc(s.from.Change.Keys, replaced) || slices.ContainsFunc(stored.keys, published) {
		return true, nil
	}
	// The content may follow another Secret. A trust bundle does so from the stage Proposed on.
	owner, err := live.Identify(stored.owner, secrets.Client.Scheme())
	if err != nil {
		return false, err
	}
	others, err := secrets.CachedOf(ctx, owner, stored.secret.Namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return false, fmt.Errorf("listing the owner's Secrets: %w", err)
	}
	return slices.ContainsFunc(others, func(other corev1.Secret) bool { return other.Name != stored.secret.Name && hasStageKey(&other) }), nil
}

func hasStageKey(s *corev1.Secret) bool {
	for key, origin := range record.Origins(s) {
		if _, stored := s.Data[key]; stored && origin.StageKey {
			return true
		}
	}
	return false
}
