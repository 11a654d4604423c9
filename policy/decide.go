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

// ErrPartialGroup says that some keys of a group under None, or of a Staged one, are
// stored and some are not. Filling the rest would give a mismatched set.
var ErrPartialGroup = fault.Preconditions.Errorf("only part of the group is stored")

// Decide returns what the store should hold. It never changes stored.
//
// An absent key is created. A present one stays under None. Under Replace it
// follows its source, or with triggers or a generator stays until one is due.
// A key that was written under Replace and is no longer declared is removed;
// all other keys stay. A Staged entry's new value is only proposed: see Advance.
//
// Write the decision with a check that the store has not changed since it was
// read. If that check fails, drop the decision: read, and decide again.
func Decide(ctx context.Context, stored Stored, entries []Entry) (Decision, error) {
	return (&decider{stored: stored}).decide(ctx, entries)
}

// Preview is Decide for a dry run or a cache: it calls no generator, and no
// source of an absent key. If the decision needs one of those, it has only
// Verdicts and Stages, and is Changed.
func Preview(ctx context.Context, stored Stored, entries []Entry) (Decision, error) {
	return (&decider{stored: stored, preview: true}).decide(ctx, entries)
}

type decider struct {
	stored  Stored
	preview bool
	move    *move // nil unless a stage is to end

	Decision
	// settled is what sources see. It shares no bytes with Data or stored, so a
	// careless source cannot change a value.
	settled             Data
	ownsData, ownsState bool // whether the maps are copies yet
	blind               bool // a preview has passed over a value
	removed             int  // the number of verdicts that say so
}

func (d *decider) decide(ctx context.Context, entries []Entry) (Decision, error) {
	keys, err := Keys(entries)
	if err != nil {
		return Decision{}, err
	}
	if d.move != nil && !slices.ContainsFunc(entries, func(e Entry) bool { return d.move.isFor(&e) }) {
		return Decision{}, fault.Invalid.Errorf("key %.260q is not that of a Staged entry", d.move.key)
	}
	d.Decision = Decision{Data: d.stored.Data, State: d.stored.State, Verdicts: make([]Verdict, 0, len(keys))}
	d.settled = make(Data, len(keys))
	var unborn map[string]bool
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
			if unborn == nil {
				unborn = map[string]bool{}
				ctx = context.WithValue(ctx, unbornKeys{}, unborn)
			}
			unborn[key] = true
		}
	}
	d.dropUndeclared(keys)
	if d.blind {
		return Decision{Verdicts: d.Verdicts, Stages: d.Stages}, nil
	}
	return d.Decision, nil
}

func (d *decider) dropUndeclared(declared []string) {
	if len(d.State) == len(d.Verdicts)-d.removed { // each other key with a verdict has a state
		return
	}
	declared = slices.Sorted(slices.Values(declared))
	for _, k := range slices.Sorted(maps.Keys(d.State)) { // a key comes before its stage keys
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

// store makes value the key's next value.
func (d *decider) store(key string, value []byte) {
	d.writableData()[key] = append([]byte{}, value...) // never nil
	d.settled[key] = bytes.Clone(value)
}

func (d *decider) writableData() Data {
	if !d.ownsData {
		d.Data, d.ownsData = Data{}, true
		maps.Copy(d.Data, d.stored.Data)
	}
	return d.Data
}

func (d *decider) writableState() State {
	if !d.ownsState {
		d.State, d.ownsState = State{}, true
		maps.Copy(d.State, d.stored.State)
	}
	return d.State
}
