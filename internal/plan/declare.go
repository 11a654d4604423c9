package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

var decider = decide.Registered[policy.Entry, policy.Decision]()

// Values declares a Secret's data. The first fields are those of secretkit.Secret, and the others
// are set by [NewOwned] and [NewKeys].
type Values struct {
	Entries    []policy.Entry
	Issued     []string
	Confirm    func(context.Context) error
	Regenerate bool

	Declared DeclaredKeys
	writer   writerID
}

func (v *Values) validate() (err error) {
	if v.Declared.Keys, err = decider.Keys(v.Entries); err != nil {
		return err
	}
	if key, ok := Undeclared(v.Issued, v.Declared.Keys); ok {
		return fault.Invalid.Errorf("key %.260q is in Issued, and is not declared", key)
	}
	const longest = validation.DNS1123SubdomainMaxLength - len(staging.Previous)
	for i := range v.Entries {
		if !v.Entries[i].Staged {
			continue
		}
		keys := slices.Clone(keysOf(&v.Entries[i]))
		if j := slices.IndexFunc(keys, func(key string) bool { return len(key) > longest }); j >= 0 {
			return fault.Invalid.Errorf("key %.260q is Staged, and so can have at most %d characters", keys[j], longest)
		}
		v.Declared.staged = append(v.Declared.staged, keys)
	}
	return nil
}

// TriggersOf returns the triggers of the entry that declares key.
func (v *Values) TriggersOf(key string) policy.Triggers {
	for i := range v.Entries {
		if slices.Contains(keysOf(&v.Entries[i]), key) {
			return v.Entries[i].When
		}
	}
	return policy.Triggers{}
}

func keysOf(e *policy.Entry) []string {
	if len(e.Group.Keys) > 0 {
		return e.Group.Keys
	}
	return []string{e.Key}
}

// DeclaredKeys lists the data keys of a declaration.
type DeclaredKeys struct {
	// Keys has no stage keys.
	Keys   []string
	staged [][]string // the keys of each staged entry
}

// OfStagedEntry returns the keys of the staged entry that declares key, or nil.
func (k *DeclaredKeys) OfStagedEntry(key string) []string {
	for _, keys := range k.staged {
		if slices.Contains(keys, key) {
			return keys
		}
	}
	return nil
}

// StageKeys returns every possible stage key, whether or not it is stored.
func (k *DeclaredKeys) StageKeys() (keys []string) {
	for _, entry := range k.staged {
		for _, key := range entry {
			keys = append(keys, key+staging.Next, key+staging.Previous)
		}
	}
	return keys
}

// All returns Keys, followed by the stage keys.
func (k *DeclaredKeys) All() []string { return append(slices.Clip(k.Keys), k.StageKeys()...) }

// refuseStaged is for a Secret that cannot change in place.
func (k *DeclaredKeys) refuseStaged(advice string) error {
	if len(k.staged) == 0 {
		return nil
	}
	return fault.Invalid.Errorf("key %q is Staged, which needs a Secret that changes in place; %s", k.staged[0][0], advice)
}

// Undeclared returns the first key in some that is not in declared.
func Undeclared(some, declared []string) (key string, found bool) {
	if len(some) == 0 {
		return "", false
	}
	declared = slices.Sorted(slices.Values(declared))
	for _, key := range some {
		if _, ok := slices.BinarySearch(declared, key); !ok {
			return key, true
		}
	}
	return "", false
}

// Pick returns the part of data that has the given keys.
func Pick[V string | []byte](data map[string]V, keys []string) map[string]V {
	picked := make(map[string]V, len(keys))
	for _, k := range keys {
		if value, ok := data[k]; ok {
			picked[k] = value
		}
	}
	return picked
}

func without(names []string, dropped ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(dropped, name) })
}
