package policy

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/redact"
)

// ErrPartialGroup means that only some keys of a [Group] are stored, and the group is
// staged or has the policy None. Generating the missing keys would produce values that do
// not match the stored ones.
var ErrPartialGroup = fault.Preconditions.Errorf("only part of the group is stored")

// Decide returns what the store should hold. It does not modify stored.
//
//   - A missing key is created.
//   - Under [None], an existing value is kept.
//   - Under [Replace], an existing value is kept equal to its source. If the entry has
//     triggers or a generator, the value is kept until a trigger fires.
//   - The new value of a staged entry is only proposed. See [Advance].
//   - A key that was written under Replace and is no longer declared is removed. All other
//     keys are kept.
//
// Make the write conditional on the store being unchanged since you read it. If that
// condition fails, discard the decision, read the store and call Decide again.
func Decide(ctx context.Context, stored Stored, entries []Entry) (Decision, error) {
	return (&decider{stored: stored}).decide(ctx, entries)
}

// Preview is like [Decide], for a dry run or for cached data. It calls no generator, and
// does not call the source of a missing key. If the decision needs such a value, only its
// Verdicts and Stages are set, and [Decision.Changed] returns true.
func Preview(ctx context.Context, stored Stored, entries []Entry) (Decision, error) {
	return (&decider{stored: stored, preview: true}).decide(ctx, entries)
}

type decider struct {
	stored   Stored
	preview  bool
	stageEnd *stageEnd // nil unless the call ends a stage

	Decision
	// settled holds the values that sources see. It shares no memory with Data or stored,
	// so a source that modifies its argument cannot change a stored value.
	settled             Data
	ownsData, ownsState bool // whether Data and State have been copied from stored
	skippedValue        bool // a preview has skipped a value
	removed             int  // the number of Removed verdicts
}

func (d *decider) decide(ctx context.Context, entries []Entry) (Decision, error) {
	keys, err := Keys(entries)
	if err != nil {
		return Decision{}, err
	}
	if d.stageEnd != nil && !slices.ContainsFunc(entries, func(e Entry) bool { return d.stageEnd.isFor(&e) }) {
		return Decision{}, fault.Invalid.Errorf("key %.260q is not that of a Staged entry", d.stageEnd.key)
	}
	d.Decision = Decision{Data: d.stored.Data, State: d.stored.State, Verdicts: make([]Verdict, 0, len(keys))}
	d.settled = make(Data, len(keys))
	var mayBeAbsent map[string]bool
	for i := range entries {
		s := newStep(d, &entries[i])
		if err := s.decide(ctx); err != nil {
			text := redact.Values(err.Error(), d.stored.Data, d.Data)
			return Decision{}, fmt.Errorf("key %q: %w", s.key(0), redact.As(text, err))
		}
		optional := entries[i].appendStageKeys(nil)
		if previous := entries[i].Previous; previous != "" {
			optional = append(optional, previous)
		}
		for _, key := range optional {
			if mayBeAbsent == nil {
				mayBeAbsent = map[string]bool{}
				ctx = context.WithValue(ctx, optionalKeysKey{}, mayBeAbsent)
			}
			mayBeAbsent[key] = true
		}
	}
	d.dropUndeclared(keys)
	if d.skippedValue {
		return Decision{Verdicts: d.Verdicts, Stages: d.Stages}, nil
	}
	return d.Decision, nil
}

func (d *decider) dropUndeclared(declared []string) {
	if len(d.State) == len(d.Verdicts)-d.removed { // Every key in State has a verdict, so none is undeclared.
		return
	}
	declared = slices.Sorted(slices.Values(declared))
	for _, k := range slices.Sorted(maps.Keys(d.State)) { // A key sorts before its stage keys.
		state := d.State[k]
		_, present := d.Data[k]
		_, isDeclared := slices.BinarySearch(declared, k)
		switch {
		case isDeclared:
		case !present || state.Found:
			delete(d.writableState(), k)
		case !state.Keep || d.isLeftOver(k):
			d.remove(k, ReasonUndeclared)
		}
	}
}

func (d *decider) remove(key string, reason Reason) {
	delete(d.writableState(), key)
	delete(d.writableData(), key)
	d.Verdicts = append(d.Verdicts, Verdict{key, Removed, reason})
	d.removed++
}

// store sets the value of key in the decision.
func (d *decider) store(key string, value []byte) {
	d.writableData()[key] = append([]byte{}, value...) // never nil
	d.settled[key] = bytes.Clone(value)
}

func (d *decider) writableData() Data {
	if !d.ownsData {
		d.Data = Data{}
		d.ownsData = true
		maps.Copy(d.Data, d.stored.Data)
	}
	return d.Data
}

func (d *decider) writableState() State {
	if !d.ownsState {
		d.State = State{}
		d.ownsState = true
		maps.Copy(d.State, d.stored.State)
	}
	return d.State
}
