package policy

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
)

// Source computes a value. It must return the same bytes on every call. It is called only
// if its value may be written, and may be called more than once for one write.
//
// settled holds the values of the entries declared before this one, as they will be stored.
// Read them with [Data.Get].
//
// After an error the entry keeps its stored value; see [Decide]. Known values are redacted
// from the error's text, but you should still keep values out of it.
type Source func(ctx context.Context, settled Data) ([]byte, error)

// Generator is like [Source], but returns a new value on each call.
type Generator func(ctx context.Context, settled Data) ([]byte, error)

// Group is a set of keys that one function generates together, such as a certificate and
// its private key. Either all of them are written or none is.
type Group struct {
	Keys []string
	// Generate must return a value for each of Keys, and nothing else. current holds the
	// group's stored values, so that a renewal can keep a private key. settled is the same
	// as for a [Source].
	Generate func(ctx context.Context, current, settled Data) (Data, error)
	// Renew, if set, is called instead of Generate when [Triggers.Due] fires or only some
	// of the keys are stored. It must return values that every peer already accepts, such
	// as a new CA certificate for the same key. They are stored immediately, even during a
	// rotation, and do not reset the age that MaxAge counts.
	Renew func(ctx context.Context, current, settled Data) (Data, error)

	// Supplied is [Entry.Supplied] for a group. It must return at least Keys.
	Supplied func(ctx context.Context, current, settled Data) (Data, error)
	// InPlace, if set, reports whether next can replace current immediately even though the
	// entry is staged, for example when a user has renewed the CA that they supply.
	// A dry run assumes false for values that it did not generate.
	InPlace func(current, next Data) bool
	// Check, if set, returns an error if next must not take the place of current in the rotation
	// of a Staged entry, for example because it has expired. It is called when next is proposed, again
	// when it is published, and before a rotation goes back to the previous values.
	Check func(current, next Data) error
}

// Entry declares one key or one group of keys. Set either Key and exactly one of Value and
// Generate, or Group. [Once], [Always] and [Rotating] build the common entries.
type Entry struct {
	Key      string
	Update   Update
	Value    Source
	Generate Generator
	Group    Group

	// Derived says that the generator can always make a value that serves as well as the
	// stored one, as for a hash or a trust bundle. It is then generated again if it is
	// lost, and pruning may delete it.
	Derived bool

	// NoTakeover is for an entry with a Value whose Key an end user has chosen. The entry fails
	// instead of replacing a value that someone else stored, or that was kept under None. It takes
	// over someone else's key only if the values are equal.
	NoTakeover bool

	// When restricts Replace. If any trigger is set, the stored value is kept until one
	// fires.
	When Triggers
	// Previous names a second key, which receives the old value whenever Key is replaced.
	// It is absent until the first replacement. It is for a key that verifies or decrypts
	// old data; a credential that clients log in with needs Staged. A Group cannot have a
	// Previous key.
	Previous string

	// Staged makes each replacement go through the stages [Proposed] and [Published]. The
	// caller ends each stage with [Advance]. During a rotation, the second value is stored
	// under a stage key, KEY.next or KEY.previous, which later entries can read from
	// settled.
	//
	// The first value of a key is not staged. A trigger that fires during a rotation waits
	// until the rotation ends, but a correction of a supplied value or of a source does not:
	// it replaces the next value, or takes a Published rotation back to the previous value
	// and starts from there.
	Staged bool

	// Supplied, if set, returns a value that the user provides, which is used instead of
	// Value or Generate. snapshot.Reader.Supplied returns such a source for a Secret that
	// the user names.
	//
	// Under Replace, the key is kept equal to the supplied value, and triggers have no
	// effect. An error or an empty value fails the entry, and never causes a value to be
	// generated. When Supplied is nil again, the user's value is replaced.
	//
	// Under None, a stored value never changes, so use [Rotating] instead of [Once], even
	// with no triggers.
	Supplied Source
}

// Once returns an entry that generates a value if the key is missing, and never changes it.
func Once(key string, g Generator) Entry { return Entry{Key: key, Update: None, Generate: g} }

// Always returns an entry that keeps the key equal to its source.
func Always(key string, v Source) Entry { return Entry{Key: key, Update: Replace, Value: v} }

// Rotating returns an entry that generates a value if the key is missing, and again
// whenever a trigger fires.
func Rotating(key string, g Generator, when Triggers) Entry {
	return Entry{Key: key, Update: Replace, Generate: g, When: when}
}

// Text returns a source whose value is s.
func Text(s string) Source {
	return func(context.Context, Data) ([]byte, error) { return []byte(s), nil }
}

// From returns a source that derives its value from the key of an earlier entry. The source
// returns an error if key is misspelled or declared later. To read several keys, write a
// [Source] that calls [Data.Get].
func From(key string, derive func(value []byte) ([]byte, error)) Source {
	return func(_ context.Context, settled Data) ([]byte, error) {
		value, err := settled.Get(key)
		if err != nil {
			return nil, err
		}
		return derive(value)
	}
}

// Literal returns a source whose value is a copy of b.
func Literal(b []byte) Source { return Text(string(b)) }

// declaredKeys returns the keys that the entries declare, in order. It returns an error for an
// empty or duplicate key, an unknown update policy, or an invalid entry. Stage keys are not
// included, and it is an error for another entry to declare one.
func declaredKeys(entries []Entry) ([]string, error) {
	keys := make([]string, 0, len(entries))
	for i := range entries {
		e := &entries[i]
		first := len(keys)
		keys = append(keys, e.Group.Keys...)
		if !e.grouped() {
			keys = append(keys, e.Key)
		}
		if e.Previous != "" {
			keys = append(keys, e.Previous)
		}
		if len(keys) == first || slices.Contains(keys[first:], "") {
			return nil, fault.Invalid.Errorf("entry %d of %d has no key, or an empty one", i+1, len(entries))
		}
		if err := e.validate(); err != nil {
			return nil, fault.Invalid.Errorf("key %.260q: %w", keys[first], err)
		}
	}
	sorted := append(make([]string, 0, 32), keys...) // on the stack, if they fit
	for i := range entries {
		sorted = entries[i].appendStageKeys(sorted)
	}
	slices.Sort(sorted)
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return nil, fault.Invalid.Errorf("key %.260q is declared twice", sorted[i])
		}
	}
	return keys, nil
}

func (e *Entry) grouped() bool {
	g := &e.Group
	return len(g.Keys) > 0 || g.Generate != nil || g.Renew != nil || g.Supplied != nil
}

func (e *Entry) supplied() bool { return e.Supplied != nil || e.Group.Supplied != nil }

// repeatable reports whether the entry returns the same values on every call.
func (e *Entry) repeatable() bool { return e.Value != nil || e.supplied() }

// tracksSource reports whether the entry, under Replace, is kept equal to its Value.
func (e *Entry) tracksSource() bool { return e.Value != nil && !e.When.any() }

// follows reports whether the entry's values have to change when something else does.
func (e *Entry) follows() bool { return e.Value != nil || e.When.Inputs != nil || e.When.Due != nil }

func (e *Entry) appendStageKeys(keys []string) []string {
	if !e.Staged {
		return keys
	}
	own := e.Group.Keys
	if !e.grouped() {
		own = []string{e.Key}
	}
	for _, key := range own {
		keys = append(keys, key+staging.Next, key+staging.Previous)
	}
	return keys
}

func (e *Entry) validate() error {
	switch {
	case e.grouped() && (e.Key != "" || e.Value != nil || e.Generate != nil || e.Previous != ""):
		return errors.New("an entry with a Group cannot have Key, Value, Generate or Previous")
	case e.grouped() && e.Supplied != nil:
		return errors.New("an entry with a Group cannot have Supplied; set Group.Supplied")
	case e.grouped() && e.Group.Generate == nil:
		return errors.New("its Group has no Generate")
	case !e.grouped() && (e.Value == nil) == (e.Generate == nil):
		return errors.New("set exactly one of Value and Generate")
	case e.NoTakeover && (!e.tracksSource() || e.Staged || e.supplied()):
		return errors.New("NoTakeover is for an entry that has a Value, and no triggers, stages or Supplied")
	case e.When.Verify != nil && e.When.Inputs == nil:
		return errors.New("it has When.Verify and no When.Inputs, which say when to verify again")
	case e.Group.Renew != nil && e.When.Inputs != nil && e.When.Verify == nil:
		return errors.New("a Group with Renew cannot have When.Inputs without When.Verify, which tells a renewal from an edit")
	case e.Staged && e.Previous != "":
		return errors.New("a Staged entry cannot have Previous; it keeps the previous value by itself, until the rotation ends")
	case e.When.MaxAge != 0 && e.When.MaxAge < time.Millisecond:
		return fmt.Errorf("its When.MaxAge is %s; give a positive duration with its unit, such as 30 * 24 * time.Hour", e.When.MaxAge)
	}
	_, err := ParseUpdate(string(e.Update))
	return err
}
