package secretkit

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// Rotation is how far a staged entry has come, and what it stores beside its
// current values. It prints key names, and no value.
type Rotation struct {
	Stage policy.Stage
	// Next is set while Proposed, and Previous while Published. Both have the
	// entry's keys under their own names, and are the caller's own copies.
	Next, Previous policy.Data
}

// Format prints the stage and the key names, whatever the verb.
func (r Rotation) Format(f fmt.State, _ rune) {
	_, _ = fmt.Fprintf(f, "{%s %v %v}", r.Stage, r.Next, r.Previous)
}

// Rotation returns the rotation of the staged entry that has the key, which may be
// any key of a group. It is zero at rest, and for any other key.
//
// A Result that shows a rotation under way is never from the cache.
func (r Result) Rotation(key string) Rotation {
	if r.stored == nil {
		return Rotation{}
	}
	keys := r.stored.staged.entryOf(key)
	if next := r.stored.withEnding(keys, staging.Next); next != nil {
		return Rotation{Stage: policy.Proposed, Next: next}
	}
	if previous := r.stored.withEnding(keys, staging.Previous); previous != nil {
		return Rotation{Stage: policy.Published, Previous: previous}
	}
	return Rotation{}
}

// Values returns copies of all that a server has to accept for a declared key: the
// current value, and after it, during a rotation, the next or the previous one. The
// keys of a group have theirs in the same order. For any other key it returns nil.
func (r Result) Values(key string) [][]byte {
	if r.stored == nil || !slices.Contains(r.stored.keys, key) {
		return nil
	}
	keys := []string{key}
	if r.stored.staged.entryOf(key) != nil {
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

// Advance ends the stage that r shows for the key's entry, and returns what is then stored.
//
//   - End Proposed once every server accepts the next value. It becomes the current one.
//   - End Published once no client has the previous value: see RolledOut. That value
//     is removed, and the next reconcile has to revoke it.
//
// It makes one locked write, after a check of the live owner. That write also brings
// the Secret's other entries up to date. The error is ErrStale if the Secret's values
// or the owner have changed since r, so a second call never ends a second stage.
// If r shows no rotation, that is an error too.
func (r Result) Advance(ctx context.Context, key string) (Result, error) {
	return r.endStage(ctx, key, policy.Advance)
}

// Abandon is like Advance, and ends a Proposed rotation without publishing it: the next
// value becomes the previous one, so that it is revoked. See policy.Abandon.
func (r Result) Abandon(ctx context.Context, key string) (Result, error) {
	return r.endStage(ctx, key, policy.Abandon)
}

// A transition is policy.Advance or policy.Abandon.
type transition func(context.Context, policy.Stored, []policy.Entry, string) (policy.Decision, error)

// A move asks a planner to end the stage that a Result shows.
type move struct {
	from *storedSecret
	key  string
	by   transition
}

func (r Result) endStage(ctx context.Context, key string, by transition) (Result, error) {
	switch {
	case r.stored == nil:
		return Result{}, errEmptyResult
	case r.stored.staged.entryOf(key) == nil:
		return Result{}, about(r.stored.key(), fault.Invalid.Errorf("key %.260q is not that of a Staged entry", key))
	case r.Rotation(key).Stage == "" || r.stored.repeat == nil:
		return Result{}, about(r.stored.key(), fault.Invalid.Errorf("key %q: no rotation of it is under way; check Result.Rotation first", key))
	}
	next, err := r.stored.repeat(ctx, &move{r.stored, key, by})
	if err == nil && r.extras != nil {
		next.extras = r.extras
		if next.Digest() != r.Digest() { // The checksum was of the earlier content.
			next.extras = r.extras.with(func(e *extras) { e.checksum.value = "" })
		}
	}
	return next, err
}

// applyOrMove is apply if m is nil.
func (t *target) applyOrMove(ctx context.Context, m *move, plan planner) (Result, error) {
	if m == nil {
		return t.apply(ctx, plan)
	}
	return t.applyLive(ctx, m.wrap(plan))
}

// wrap has plan make the move, if there is one. So a lost race is tried again only while the values are the same.
func (m *move) wrap(plan planner) planner {
	if m == nil {
		return plan
	}
	return func(ctx context.Context, d *draft) error {
		if d.absent != nil || !m.from.isStill(d.stored, d.before) {
			return fmt.Errorf("it has %w", ErrStale)
		}
		d.move = m
		return plan(ctx, d)
	}
}

// withEnding returns nil unless those stage keys are stored.
func (s *storedSecret) withEnding(keys []string, ending string) (values policy.Data) {
	for _, key := range keys {
		if value, ok := s.secret.Data[key+ending]; ok {
			if values == nil {
				values = policy.Data{}
			}
			values[key] = bytes.Clone(value)
		}
	}
	return values
}

// stagedKeys has the keys of each staged entry.
type stagedKeys [][]string

func findStaged(entries []policy.Entry) (staged stagedKeys, err error) {
	for i := range entries {
		if !entries[i].Staged {
			continue
		}
		keys := slices.Clone(entries[i].Group.Keys)
		if len(keys) == 0 {
			keys = []string{entries[i].Key}
		}
		const longest = validation.DNS1123SubdomainMaxLength - len(staging.Previous)
		if j := slices.IndexFunc(keys, func(key string) bool { return len(key) > longest }); j >= 0 {
			return nil, fault.Invalid.Errorf("key %.260q is Staged, and so can have at most %d characters", keys[j], longest)
		}
		staged = append(staged, keys)
	}
	return staged, nil
}

func (s stagedKeys) entryOf(key string) []string {
	for _, keys := range s {
		if slices.Contains(keys, key) {
			return keys
		}
	}
	return nil
}

// plus returns keys with every stage key added, be it stored or not.
func (s stagedKeys) plus(keys []string) []string {
	keys = slices.Clip(keys)
	for _, entry := range s {
		for _, key := range entry {
			keys = append(keys, key+staging.Next, key+staging.Previous)
		}
	}
	return keys
}

// refuse is for the Secrets that cannot hold a staged entry.
func (s stagedKeys) refuse(why string) error {
	if len(s) == 0 {
		return nil
	}
	return fault.Invalid.Errorf("key %q is Staged, which needs a Secret that changes in place; %s", s[0][0], why)
}

// rotates reports whether a rotation is under way, or has just ended.
func (d *draft) rotates() bool { return len(d.decision.Stages) > 0 || d.move != nil }

// pollRotations is for entries with no clock, for which the decision has no time.
func (d *draft) pollRotations(entries []policy.Entry) {
	for i := range entries {
		if e := &entries[i]; e.Staged && e.When.Now.IsZero() {
			if at := time.Now().Add(staging.Poll); d.decision.RecheckAt.IsZero() || at.Before(d.decision.RecheckAt) {
				d.decision.RecheckAt = at
			}
		}
	}
}

// isProposal reports whether a verdict is that of a next value which has just been made.
func isProposal(v policy.Verdict, stages map[string]policy.Stage) bool {
	return v.Action == policy.Created && staging.Base(v.Key)+staging.Next == v.Key && stages[staging.Base(v.Key)] == policy.Proposed
}
