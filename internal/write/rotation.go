package write

import (
	"bytes"
	"context"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

// A declaration is a copy of what a call was given, from which the end of a stage is planned.
// Either owned or keys is set.
type declaration struct {
	owner    own.Owner
	owned    *plan.Owned
	recreate bool
	keys     *plan.Keys
}

func (d *declaration) values() *plan.Values {
	if d.keys != nil {
		return &d.keys.Values
	}
	return &d.owned.Values
}

// keep returns a declaration for the owner, and gives values their own list of entries. The caller
// may change the originals.
func (t *Target) keep(values *plan.Values) *declaration {
	values.Entries = slices.Clone(values.Entries)
	owner := t.Owner
	owner.Object = owner.Object.DeepCopyObject().(client.Object)
	return &declaration{owner: owner}
}

// A stageEnd asks to end the stage that a Result shows.
type stageEnd struct {
	decide.StageEnd
	from *Stored
}

// stillApplies reports whether now has the values that showed the stage. For package rotation it
// also has to have the same timers, which another writer may have restarted since.
func (e *stageEnd) stillApplies(now *plan.Secret) bool {
	if !e.from.matches(now) {
		return false
	}
	if !e.Driven {
		return true
	}
	anchor := slices.Min(e.from.declared.OfStagedEntry(e.Key))
	was, is := record.RotationsOf(e.from.secret.Annotations)[anchor], record.RotationsOf(now.Annotations)[anchor]
	return was.Name == is.Name && slices.EqualFunc(was.Wait.Timers, is.Wait.Timers, time.Time.Equal)
}

// Rotation returns the stage of the entry that declares key, and copies of its next or previous
// values.
func (s *Stored) Rotation(key string) (policy.Stage, policy.Data) {
	keys := s.declared.OfStagedEntry(key)
	if next := s.stageValues(keys, staging.Next); next != nil {
		return policy.Proposed, next
	}
	if previous := s.stageValues(keys, staging.Previous); previous != nil {
		return policy.Published, previous
	}
	return "", nil
}

// stageValues returns the values of the stage keys with the suffix, or nil if none is stored.
func (s *Stored) stageValues(keys []string, suffix string) (values policy.Data) {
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

// EndStage ends the stage that s shows.
func (s *Stored) EndStage(ctx context.Context, end decide.StageEnd) (Result, error) {
	if s.declared.OfStagedEntry(end.Key) == nil {
		return Result{}, s.Wrap(fault.Invalid.Errorf("key %.260q is not that of a Staged entry", end.Key))
	}
	d := s.rotating
	if stage, _ := s.Rotation(end.Key); stage == "" || d == nil {
		return Result{}, s.Wrap(fault.Invalid.Errorf("key %q: no rotation of it is under way; check Result.Rotation first", end.Key))
	}
	t := s.target(d.owner)
	if d.keys != nil {
		return t.ensureKeys(ctx, d.keys, &stageEnd{end, s})
	}
	return t.ensure(ctx, d.owned, d.recreate, &stageEnd{end, s})
}
