package secretkit

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Rotation describes the rotation of an entry that has [policy.Entry.Staged] set. During a
// rotation, the Secret holds a second value for each key of the entry, under a stage key:
// KEY.next or KEY.previous. Printing a Rotation shows key names and no values.
type Rotation struct {
	// Stage is empty if no rotation is in progress.
	Stage policy.Stage
	// Next is set in the stage Proposed, and Previous in the stage Published. Both are
	// copies, and use the entry's key names without a suffix.
	Next, Previous policy.Data
}

// Format implements [fmt.Formatter]. For every verb it prints the stage and the key names.
func (r Rotation) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{%s %v %v}", r.Stage, r.Next, r.Previous)
}

// Rotation returns the rotation of the staged entry that declares key. For a group, pass
// any of its keys. The result is zero if no rotation is in progress, or if key does not
// belong to a staged entry.
//
// A Result that shows a rotation in progress never comes from the cache.
func (r Result) Rotation(key string) Rotation {
	if r.stored == nil {
		return Rotation{}
	}
	keys := r.stored.staged.keysOfEntry(key)
	if next := r.stored.stageValues(keys, staging.Next); next != nil {
		return Rotation{Stage: policy.Proposed, Next: next}
	}
	if previous := r.stored.stageValues(keys, staging.Previous); previous != nil {
		return Rotation{Stage: policy.Published, Previous: previous}
	}
	return Rotation{}
}

// Values returns copies of all values that a server has to accept for a declared key. The
// current value comes first. During a rotation, the next or previous value follows it. The
// order is the same for every key of a group. For a stage key, Values returns its value if it
// is stored. It returns nil for an undeclared key.
func (r Result) Values(key string) [][]byte {
	if r.stored == nil || !slices.Contains(r.stored.keys, key) && r.stored.staged.keysOfEntry(staging.Base(key)) == nil {
		return nil
	}
	keys := []string{key}
	if r.stored.staged.keysOfEntry(key) != nil {
		keys = append(keys, key+staging.Next, key+staging.Previous)
	}
	var values [][]byte
	for _, k := range keys {
		if value, ok := r.stored.secret.Data[k]; ok {
			values = append(values, bytes.Clone(value))
		}
	}
	return values
}

// Advance ends the rotation stage that r shows for the entry that declares key, and returns
// what is stored afterwards.
//
//   - In the stage Proposed, call it once every server accepts the next value. That value
//     becomes the current one.
//   - In the stage Published, call it once no client uses the previous value (see
//     [Result.RolledOut]). That value is removed from the Secret, and your next reconcile
//     has to revoke it.
//
// Advance checks the owner against the API server, and then makes one conditional write,
// which also updates the Secret's other entries. It returns [ErrStale] if the Secret's
// values or the owner have changed since r was returned, so calling it twice never ends two
// stages. It also returns an error if r shows no rotation, or if the next value is no longer
// fit to be published.
func (r Result) Advance(ctx context.Context, key string) (Result, error) {
	return r.endStage(ctx, key, policy.Advance)
}

// Abandon is like [Result.Advance], but ends a rotation in the stage Proposed by removing the
// next value. Your next reconcile revokes it from any server that took it. See
// [policy.Abandon].
func (r Result) Abandon(ctx context.Context, key string) (Result, error) {
	return r.endStage(ctx, key, policy.Abandon)
}

// A transition is policy.Advance or policy.Abandon.
type transition func(context.Context, policy.Stored, []policy.Entry, string) (policy.Decision, error)

// A stageEnd asks a planner to end the stage that a Result shows.
type stageEnd struct {
	from       *storedSecret
	key        string
	transition transition
}

func (r Result) endStage(ctx context.Context, key string, by transition) (Result, error) {
	switch {
	case r.stored == nil:
		return Result{}, errEmptyResult
	case r.stored.staged.keysOfEntry(key) == nil:
		return Result{}, wrapSecretError(r.stored.key(), fault.Invalid.Errorf("key %.260q is not that of a Staged entry", key))
	case r.Rotation(key).Stage == "" || r.stored.rerun == nil:
		return Result{}, wrapSecretError(r.stored.key(), fault.Invalid.Errorf("key %q: no rotation of it is under way; check Result.Rotation first", key))
	}
	next, err := r.stored.rerun(ctx, &stageEnd{r.stored, key, by})
	if err == nil {
		next.extras = r.extras
	}
	return next, err
}

// applyOrEndStage calls apply if m is nil. Otherwise it ends the stage, starting from a
// live read.
func (t *target) applyOrEndStage(ctx context.Context, m *stageEnd, plan planner) (Result, error) {
	if m == nil {
		return t.apply(ctx, plan)
	}
	return t.applyLive(ctx, m.wrap(plan))
}

// wrap returns a planner that also ends the stage, or plan itself if m is nil. The planner
// returns ErrStale if the values have changed, so a lost race is retried only while they
// are the same.
func (m *stageEnd) wrap(plan planner) planner {
	if m == nil {
		return plan
	}
	return func(ctx context.Context, d *draft) error {
		if d.notFound != nil || !m.from.matches(d.stored, d.storedRec) {
			return fmt.Errorf("it has %w", ErrStale)
		}
		d.stageEnd = m
		return plan(ctx, d)
	}
}

// stageValues returns the values of the stage keys with the suffix, or nil if none is
// stored.
func (s *storedSecret) stageValues(keys []string, suffix string) (values policy.Data) {
	for _, key := range keys {
		if value, ok := s.secret.Data[key+suffix]; ok {
			if values == nil {
				values = policy.Data{}
			}
			values[key] = bytes.Clone(value)
		}
	}
	return values
}

// stagedKeys lists the keys of each staged entry.
type stagedKeys [][]string

func findStaged(entries []policy.Entry) (staged stagedKeys, err error) {
	for i := range entries {
		if !entries[i].Staged {
			continue
		}
		keys := slices.Clone(keysOf(&entries[i]))
		const longest = validation.DNS1123SubdomainMaxLength - len(staging.Previous)
		if j := slices.IndexFunc(keys, func(key string) bool { return len(key) > longest }); j >= 0 {
			return nil, fault.Invalid.Errorf("key %.260q is Staged, and so can have at most %d characters", keys[j], longest)
		}
		staged = append(staged, keys)
	}
	return staged, nil
}

func (s stagedKeys) keysOfEntry(key string) []string {
	for _, keys := range s {
		if slices.Contains(keys, key) {
			return keys
		}
	}
	return nil
}

// appendStageKeys returns keys followed by every possible stage key, whether or not it is
// stored.
func (s stagedKeys) appendStageKeys(keys []string) []string {
	keys = slices.Clip(keys)
	for _, entry := range s {
		for _, key := range entry {
			keys = append(keys, key+staging.Next, key+staging.Previous)
		}
	}
	return keys
}

// errIfAny returns an error if there is a staged entry. It is for Secrets that cannot
// change in place.
func (s stagedKeys) errIfAny(why string) error {
	if len(s) == 0 {
		return nil
	}
	return fault.Invalid.Errorf("key %q is Staged, which needs a Secret that changes in place; %s", s[0][0], why)
}

// rotates reports whether a rotation is in progress.
func (d *draft) rotates() bool { return len(d.decision.Stages) > 0 }

// isProposal reports whether v creates the next value of a rotation.
func isProposal(v policy.Verdict, stages map[string]policy.Stage) bool {
	return v.Action == policy.Created && staging.Base(v.Key)+staging.Next == v.Key && stages[staging.Base(v.Key)] == policy.Proposed
}
