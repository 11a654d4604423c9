package policy

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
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
// If an entry fails, it keeps what it has stored and the other entries go on. Decide then
// returns the error together with a decision that you can store. Some entries wait for the
// failed one, and are only renewed when they are Due: the earlier ones if it may be derived from
// them, which is so if it has a Value, Inputs or Due, and the later ones if it has no stored
// value. If the decision cannot go on, as when nothing is stored yet, its Data is nil.
//
// Make the write conditional on the store being unchanged since you read it. If that
// condition fails, discard the decision, read the store and call Decide again.
func Decide(ctx context.Context, stored Stored, entries []Entry) (Decision, error) {
	return decidePublic(ctx, stored, entries, decide.Request{})
}

// decidePublic fills in the request from stored, and puts the next state into the decision.
func decidePublic(ctx context.Context, stored Stored, entries []Entry, request decide.Request) (_ Decision, err error) {
	if request.Keys, err = declaredKeys(entries); err != nil {
		return Decision{}, err
	}
	request.Data = stored.Data
	request.State = mapValues(stored.State, KeyState.whole)
	request.Salt = stored.Salt
	decision, outcome, err := decideAll(ctx, request, entries)
	decision.State = mapValues(outcome.State, keyStateOf)
	return decision, err
}

func init() { decide.Register(decide.Decider[Entry, Decision]{Keys: declaredKeys, Decide: decideAll}) }

type decider struct {
	stored decide.Request

	Decision
	states decide.State // in place of Decision.State
	// settled holds the values that sources see. It shares no memory with Data or stored,
	// so a source that modifies its argument cannot change a stored value.
	settled             Data
	ownsData, ownsState bool // whether Data and states have been copied from stored
	skippedValue        bool // a preview has skipped a value
	removed             int  // the number of Removed verdicts
	unlisted            bool // a key may have a verdict and no state
	rotating            int  // the number of keys that have a stage key
	failures            failures
	dueAt               time.Time
	postponed           map[string]decide.Postponement
}

func decideAll(ctx context.Context, request decide.Request, entries []Entry) (Decision, decide.Outcome, error) {
	d := &decider{stored: request}
	if request.End != nil && !slices.ContainsFunc(entries, func(e Entry) bool { return d.endsStageOf(&e) }) {
		return Decision{}, decide.Outcome{}, fault.Invalid.Errorf("key %.260q is not that of a Staged entry", request.End.Key)
	}
	d.start(entries)
	var mayBeAbsent map[string]bool
	for i := range entries {
		s, verdicts := newStep(d, &entries[i]), len(d.Verdicts)
		if d.failures.lacksKey {
			if !s.onlyRenew(ctx) {
				return Decision{}, decide.Outcome{}, d.failures.errs[len(d.failures.errs)-1]
			}
		} else if err := s.decide(ctx); err != nil {
			if err := d.goOnAfter(ctx, err, entries, i, verdicts); err != nil {
				return Decision{}, decide.Outcome{}, err
			}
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
	if !d.failures.lacksKey {
		d.dropUndeclared()
	}
	if d.skippedValue {
		d.Decision = Decision{Verdicts: d.Verdicts, Stages: d.Stages}
		d.states = nil
	}
	outcome := decide.Outcome{State: d.states, DueAt: d.dueAt, Postponed: d.postponed}
	// The caller of Advance has seen these failures in the decision that showed the stage.
	if request.End != nil && !d.failures.outdated {
		return d.Decision, outcome, nil
	}
	return d.Decision, outcome, d.failures.err()
}

// start begins a decision that leaves everything as it is stored.
func (d *decider) start(entries []Entry) {
	keys := len(d.stored.Keys)
	*d = decider{stored: d.stored, failures: d.failures}
	d.Decision = Decision{Data: d.stored.Data, Verdicts: make([]Verdict, 0, keys)}
	d.states = d.stored.State
	d.settled = make(Data, keys)
	for i := range entries {
		for _, key := range entries[i].appendStageKeys(nil) {
			if _, stored := d.stored.Data[key]; stored {
				d.rotating++
			}
		}
	}
}

func (d *decider) dropUndeclared() {
	if !d.unlisted && len(d.states) == len(d.Verdicts)-d.removed { // Every key in states has a verdict, so none is undeclared.
		return
	}
	declared := slices.Sorted(slices.Values(d.stored.Keys))
	for _, k := range slices.Sorted(maps.Keys(d.states)) { // A key sorts before its stage keys.
		state := d.states[k]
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

func (d *decider) writableState() decide.State {
	if !d.ownsState {
		d.states = decide.State{}
		d.ownsState = true
		maps.Copy(d.states, d.stored.State)
	}
	return d.states
}
