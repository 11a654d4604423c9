package render

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/policy"
)

const (
	maxTemplates = 64
	maxKeyLength = 253
)

// AppendTemplates returns a copy of entries, followed by an entry for each of a user's templates.
// templates maps a key of the Secret to its text, in the syntax of [ParseTemplate]. Pass all of
// your own entries, and append none afterwards.
//
// A template sees only the offered keys, which entries must declare. Its key follows them, and
// is removed from the Secret when it is removed from templates. The new entries are sorted by key,
// except that those with a mistake come last.
//
// A mistake fails only its own entry, so Ensure returns it, as InvalidInput and with an empty
// Result. That key keeps its stored value, and your entries and the other templates are still
// written. A Secret that has no values yet is not written at all.
//
// It is also a mistake to use a key that entries declare or that a Secret cannot have, to have
// more than 64 templates, or to render more than 256 KiB from all of them together.
//
// Nor does a template replace a value that it did not write, such as another writer's, or a
// password that you no longer declare. See [policy.Entry.NoTakeover].
func AppendTemplates(entries []policy.Entry, templates map[string]string, offered ...string) []policy.Entry {
	own := declaredKeys(entries)
	all := slices.Clone(entries)
	var broken []policy.Entry
	var refused error
	keys := slices.Sorted(maps.Keys(templates))
	if len(keys) > maxTemplates {
		refused = fmt.Errorf("there are %d templates, and the limit is %d", len(keys), maxTemplates)
		keys = keys[:maxTemplates]
	}
	var earlier []string
	for _, key := range keys {
		if err := checkTemplateKey(key, own); err != nil {
			if refused == nil {
				refused = fmt.Errorf("a template cannot have the key %s: %w", showKey(key), err)
			}
		} else if t, err := parseTemplate(templates[key], offered); err != nil {
			broken = append(broken, failingEntry(key, err))
		} else {
			all = append(all, usersEntry(key, t.source(earlier)))
			earlier = append(earlier, key)
		}
	}
	if refused != nil {
		// Declaring a refused key would fail every entry, so an unused one reports the mistake.
		// An entry that fails with no stored value also keeps undeclared keys from being removed.
		key := "invalid-template"
		for own[key] || slices.Contains(keys, key) {
			key += "_"
		}
		broken = append(broken, failingEntry(key, refused))
	}
	return append(all, broken...)
}

func declaredKeys(entries []policy.Entry) map[string]bool {
	keys := map[string]bool{}
	for i := range entries {
		keys[entries[i].Key] = true
		keys[entries[i].Previous] = true
		for _, key := range entries[i].Group.Keys {
			keys[key] = true
		}
	}
	return keys
}

func checkTemplateKey(key string, own map[string]bool) error {
	switch {
	case !madeOf(key, keyPunctuation), len(key) > maxKeyLength:
		return fmt.Errorf("a key has 1 to %d ASCII letters, digits and any of %s", maxKeyLength, keyPunctuation)
	case key == ".", strings.HasPrefix(key, ".."):
		return errors.New("a key cannot be a dot, or start with two")
	case own[key]:
		return errors.New("the operator writes that key")
	case staging.Base(key) != key:
		return fmt.Errorf("keys that end in %s or %s are reserved for rotations", staging.Next, staging.Previous)
	}
	return nil
}

// source renders t into the room that the templates of the earlier keys have left.
func (t Template) source(earlier []string) policy.Source {
	return func(_ context.Context, settled policy.Data) ([]byte, error) {
		room := maxTemplateOutput
		for _, key := range earlier {
			room -= len(settled[key])
		}
		value, err := t.render(settled, room)
		if err != nil {
			return nil, templateFailure(err)
		}
		return value, nil
	}
}

func usersEntry(key string, value policy.Source) policy.Entry {
	return policy.Entry{Key: key, Update: policy.Replace, Value: value, NoTakeover: true}
}

func failingEntry(key string, err error) policy.Entry {
	return usersEntry(key, func(context.Context, policy.Data) ([]byte, error) { return nil, templateFailure(err) })
}

// templateFailure keeps the operator's own entries from waiting for a user's mistake.
func templateFailure(err error) error {
	return staging.StandaloneError{Err: invalidInput("AppendTemplates", err)}
}
