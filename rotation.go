package secretkit

import (
	"context"
	"fmt"

	"github.com/secretkit/secretkit/internal/decide"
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
	stage, values := r.stored.Rotation(key)
	if stage == policy.Proposed {
		return Rotation{Stage: stage, Next: values}
	}
	return Rotation{Stage: stage, Previous: values}
}

// Values returns copies of all values that a server has to accept for a declared key. The
// current value comes first. During a rotation, the next or previous value follows it. The
// order is the same for every key of a group. For a stage key, Values returns its value if it
// is stored. It returns nil for an undeclared key.
func (r Result) Values(key string) [][]byte {
	if r.stored == nil {
		return nil
	}
	return r.stored.Values(key)
}

// Advance ends the rotation stage that r shows for the entry that declares key, and returns
// what is stored afterwards. Most controllers call rotation.Drive instead.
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
//
// If a stage has not ended after an hour, Ensure logs an error and records a Warning event.
func (r Result) Advance(ctx context.Context, key string) (Result, error) {
	return r.endStage(ctx, decide.StageEnd{Key: key})
}

// Abandon is like [Result.Advance], but ends a rotation in the stage Proposed by removing the
// next value. Your next reconcile revokes it from any server that took it. See
// [policy.Abandon].
func (r Result) Abandon(ctx context.Context, key string) (Result, error) {
	return r.endStage(ctx, decide.StageEnd{Key: key, Abandon: true})
}

func (r Result) endStage(ctx context.Context, end decide.StageEnd) (Result, error) {
	if r.stored == nil {
		return Result{}, errEmptyResult
	}
	next, err := resultOf(r.stored.EndStage(ctx, end))
	if err == nil {
		next.extras = r.extras
	}
	return next, err
}
