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

// Source computes a value, and gives the same bytes whenever it is asked again.
// It runs only if its value may be written, and may run more than once for one
// write. settled holds the entries before it, as they will be stored: read
// them with Data.Get.
//
// Its error stops the whole decision. Known values are cut from the error's text,
// but keep values out of it all the same.
type Source func(ctx context.Context, settled Data) ([]byte, error)

// Generator is like Source, but gives another value on each call.
type Generator func(ctx context.Context, settled Data) ([]byte, error)

// Group is a set of keys that one generator makes together, such as a certificate
// and its key. They are written together or not at all.
type Group struct {
	Keys []string
	// Generate returns exactly Keys. current holds those that are stored now,
	// so that a renewal can keep a private key.
	Generate func(ctx context.Context, current, settled Data) (Data, error)
	// Renew, if set, takes Generate's place when Triggers.Due is due or some of the
	// keys are absent. It has to return values that every peer accepts already, such
	// as a CA's certificate for the same key. So they are stored at once, also while a
	// rotation is under way, and MaxAge goes on counting.
	Renew func(ctx context.Context, current, settled Data) (Data, error)

	// Supplied is Entry.Supplied for a group. It returns at least Keys.
	Supplied func(ctx context.Context, current, settled Data) (Data, error)
	// InPlace, if set, reports whether new values can replace the current ones at once
	// although the entry is Staged, as when a user has renewed the CA that they supply.
	// A Preview that has not made the values takes it for false.
	InPlace func(current, next Data) bool
}

// Entry declares a key, with exactly one of Value and Generate; or else a Group.
type Entry struct {
	Key      string
	Update   Update
	Value    Source
	Generate Generator
	Group    Group

	// When narrows Replace: the stored value stays until a trigger is due.
	When Triggers
	// Previous is a second key, which takes the old value whenever Key is
	// replaced. It is absent until then. A Group cannot have one.
	// WARNING: clients get the new value before any server knows it. For a
	// credential that is in use, set Staged instead.
	Previous string

	// Staged has each replacement go through the stages Proposed and Published, each
	// of which the caller ends. Meanwhile the stage key KEY.next or KEY.previous is
	// stored, and later entries see it in settled. The first value is not staged,
	// and a request that comes during a rotation waits for its end.
	Staged bool

	// Supplied, if set, gives the user's own value, which takes the place of Value or
	// Generate. Under Replace the key follows it, and triggers replace nothing. An
	// error or an empty value is an error, and never a reason to generate. Once
	// Supplied is nil again, the user's value is replaced. None blocks all of that,
	// so use Rotating and not Once, even with no triggers.
	// snapshot.Reader.Supplied gives one for a Secret that the user names.
	Supplied Source
}

// Once generates a value where the key is absent, and never changes it.
func Once(key string, g Generator) Entry { return Entry{Key: key, Update: None, Generate: g} }

// Always keeps a key equal to its source.
func Always(key string, v Source) Entry { return Entry{Key: key, Update: Replace, Value: v} }

// Rotating generates a value where the key is absent, and again when a trigger
// is due.
func Rotating(key string, g Generator, when Triggers) Entry {
	return Entry{Key: key, Update: Replace, Generate: g, When: when}
}

// Text is a source that always gives s.
func Text(s string) Source {
	return func(context.Context, Data) ([]byte, error) { return []byte(s), nil }
}

// From is a source that derives its value from that of an earlier entry's key. A key that
// is misspelt or declared later is an error. For several keys, use Data.Get.
func From(key string, derive func(value []byte) ([]byte, error)) Source {
	return func(_ context.Context, settled Data) ([]byte, error) {
		value, err := settled.Get(key)
		if err != nil {
			return nil, err
		}
		return derive(value)
	}
}

// Literal is a source that always gives the bytes that b has now.
func Literal(b []byte) Source { return Text(string(b)) }

// Keys returns every key that the entries declare, in order, or an error for an
// empty or duplicate key, an unknown policy, or an entry that is incomplete.
// Stage keys are left out, and no other entry may declare one.
func Keys(entries []Entry) ([]string, error) {
	keys := make([]string, 0, len(entries))
	for i := range entries {
		e, first := &entries[i], len(keys)
		if keys = append(keys, e.Group.Keys...); !e.grouped() {
			keys = append(keys, e.Key)
		}
		if e.Previous != "" {
			keys = append(keys, e.Previous)
		}
		if len(keys) == first || slices.Contains(keys[first:], "") {
			return nil, fault.Invalid.Errorf("entry %d of %d has no key, or an empty one", i+1, len(entries))
		}
		if err := e.check(); err != nil {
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

// repeatable reports whether the entry gives the same values whenever it is asked.
func (e *Entry) repeatable() bool { return e.Value != nil || e.supplied() }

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

func (e *Entry) check() error {
	switch {
	case e.grouped() && (e.Key != "" || e.Value != nil || e.Generate != nil || e.Previous != ""):
		return errors.New("an entry with a Group cannot have Key, Value, Generate or Previous")
	case e.grouped() && e.Supplied != nil:
		return errors.New("an entry with a Group cannot have Supplied; set Group.Supplied")
	case e.grouped() && e.Group.Generate == nil:
		return errors.New("its Group has no Generate")
	case !e.grouped() && (e.Value == nil) == (e.Generate == nil):
		return errors.New("set exactly one of Value and Generate")
	case e.Group.Renew != nil && e.When.Inputs != nil:
		return errors.New("a Group with Renew cannot have When.Inputs, which would take each renewal for an edit")
	case e.Staged && e.Previous != "":
		return errors.New("a Staged entry cannot have Previous; it keeps the previous value by itself, until the rotation ends")
	case e.When.Due != nil && e.When.Now.IsZero():
		return errors.New("set When.Now beside When.Due")
	case e.When.MaxAge != 0 && e.When.MaxAge < time.Millisecond:
		return fmt.Errorf("its When.MaxAge is %s; give a positive duration with its unit, such as 30 * 24 * time.Hour", e.When.MaxAge)
	case e.When.MaxAge > 0 && e.When.Now.IsZero():
		return errors.New("set When.Now beside When.MaxAge")
	}
	_, err := ParseUpdate(string(e.Update))
	return err
}
