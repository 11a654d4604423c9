package stamp

import (
	"context"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/policy"
)

// A Checksum is the caller's own rollout annotation.
type Checksum struct{ Key, Value string }

// A checksumNote is an annotation on the Secret that says whether the content of a stamp has
// changed since a checksum was first seen. The pod template cannot hold it, because any change
// there rolls the pods. It does not depend on a value or on the checksum, so it confirms no guess.
type checksumNote struct {
	key string
	// value is the stamped keys, a slash, and a digest of the included digests.
	value string
}

// noteFor returns the note for s as it is now. named holds the keys that the caller named.
func (s Stamp) noteFor(named []string) checksumNote {
	short := func(parts map[string][]byte) string {
		sum := digest.Keyed(s.of.Stored.Salt(), parts)
		return hex.EncodeToString(sum[:8])
	}
	join := func(keys []string) string { return strings.Join(slices.Sorted(slices.Values(keys)), ",") }
	included := map[string][]byte{}
	for i, d := range s.of.Digests {
		included[strconv.Itoa(i)] = d[:]
	}
	id := short(map[string][]byte{"annotation": []byte(s.checksum.Key), "keys": []byte(join(named)), "name": []byte(s.name)})
	return checksumNote{plan.NotePrefix + id, join(s.keys) + "/" + short(included)}
}

func (s Stamp) hasChecksum(annotations map[string]string) bool {
	return s.checksum.Value != "" && annotations[s.checksum.Key] == s.checksum.Value
}

// ForTemplate returns s for a stored pod template with these annotations. It accepts the
// checksum only if the template has it, and its note shows no change. With mustKnow, as before
// a revocation, a note that is unsure becomes outdated.
func (s Stamp) ForTemplate(ctx context.Context, annotations map[string]string, mustKnow bool) (_ Stamp, err error) {
	if !s.hasChecksum(annotations) {
		s.checksum.Value = ""
		return s, nil
	}
	noted := s.of.Stored.Secret().Annotations[s.note.key]
	if isUnsettled(noted, mustKnow) {
		if noted, err = s.storeNote(ctx, mustKnow); err != nil {
			return Stamp{}, s.of.Stored.Wrap(fmt.Errorf("noting what annotation %.320q stands for: %w", s.checksum.Key, err))
		}
	}
	if strings.TrimPrefix(noted, plan.NoteUnsure) != s.note.value {
		s.checksum.Value = ""
	}
	return s, nil
}

func isUnsettled(note string, mustKnow bool) bool {
	return note == "" || mustKnow && strings.HasPrefix(note, plan.NoteUnsure)
}

// storeNote writes the note to the Secret if it needs that, and returns the stored value.
func (s Stamp) storeNote(ctx context.Context, mustKnow bool) (string, error) {
	return s.of.Stored.Annotate(ctx, s.note.key, func(value string) (_ string, err error) {
		if !isUnsettled(value, mustKnow) {
			return value, nil
		}
		if err := s.of.Confirm(ctx); err != nil {
			return "", err
		}
		if value == "" {
			value, err = s.firstNote(ctx)
		}
		if isUnsettled(value, mustKnow) {
			value = plan.NoteOutdated
		}
		return value, err
	})
}

// firstNote looks for signs that the content changed before the checksum was first seen.
func (s Stamp) firstNote(ctx context.Context) (string, error) {
	stored := s.of.Stored
	if slices.ContainsFunc(s.of.Verdicts, func(v policy.Verdict) bool { return v.Action == policy.Replaced && slices.Contains(s.keys, v.Key) }) {
		return plan.NoteOutdated, nil
	}
	for _, key := range stored.Declared().Keys {
		if stage, _ := stored.Rotation(key); stage == policy.Published {
			return plan.NoteUnsure + s.note.value, nil
		}
	}
	// The content may follow another Secret. A trust bundle does so from the stage Proposed on.
	others, err := stored.OwnersSecrets(ctx)
	if slices.ContainsFunc(others, func(other corev1.Secret) bool { return other.Name != stored.Secret().Name && hasStageKey(&other) }) {
		return plan.NoteUnsure + s.note.value, nil
	}
	return s.note.value, err
}

func hasStageKey(s *corev1.Secret) bool {
	for key, origin := range record.Origins(s) {
		if _, stored := s.Data[key]; stored && origin.StageKey {
			return true
		}
	}
	return false
}
