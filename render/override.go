package render

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
)

// Override returns base with a user's settings merged over it.
//
// user is a map with string keys, a json.Marshaler that produces an object (such as
// runtime.RawExtension), a []Setting, or nil for no settings. A replaced key keeps its
// position, even if it has Omit set in base. New keys follow, sorted unless they come from a
// []Setting. If a value is a []Setting in base and a map in user, the two are merged by the
// same rules. Any other value is replaced whole.
//
// Override returns an error that names the keys if the user sets a protected name, whether or
// not base has it. Names match in any letter case, because some parsers ignore case. Use dots
// for nested values: "database.password" also prevents replacing "database" whole, and
// "database" protects everything below it.
//
// INI sections inherit keys, so a key that is harmless in other formats can override a
// protected one there. Override then appends an omitted setting to the result, which makes the
// INI functions return the error.
func Override(base []Setting, user any, protected ...string) ([]Setting, error) {
	top, err := userLayer(user)
	if err != nil {
		return nil, invalidInput("Override", err)
	}
	var violated violations
	root := newGuard(protected)
	merged := merge(base, top.children, root, &violated)
	if err := violated.err("protected settings cannot be overridden"); err != nil {
		return nil, invalidInput("Override", err)
	}
	if inherited := inheritanceOf(top.children, merged, root.below); inherited != (inheritance{}) {
		merged = append(merged, Setting{Value: inherited, Omit: true})
	}
	return merged, nil
}

func userLayer(user any) (node, error) {
	top, err := new(builder).value(reflect.ValueOf(user), 0)
	switch {
	case err != nil:
		return node{}, err
	case top.kind != kindGroup && top.kind != kindNull:
		return node{}, errors.New("the user's settings must be a map from keys to values")
	}
	return top, checkNoCode(top)
}

func checkNoCode(n node) error {
	if n.kind == kindExpression || n.kind == kindStatements {
		return errors.New("is Python code, which a user's settings may not hold")
	}
	for i, child := range n.children {
		if err := checkNoCode(child); err != nil {
			if n.kind == kindList {
				return atIndex(i, err)
			}
			return atKey(child.key, err)
		}
	}
	return nil
}

// merge merges the user's members of one group over base.
func merge(base []Setting, user []node, group *guard, violated *violations) []Setting {
	merged := slices.Clone(base)
	indexes := indexByKey(base)
	for _, n := range user {
		member, protected := group.enter(n.key)
		if protected {
			violated.add(member.path)
			continue
		}
		i, replaces := indexes[n.key]
		if !replaces {
			i = len(merged)
			merged = append(merged, Setting{})
		}
		var old any
		if !merged[i].Omit { // Do not merge into a value that the operator omitted.
			old = merged[i].Value
		}
		section, isSection := sectionOf(reflect.Indirect(reflect.ValueOf(old)))
		whole := !isSection || n.kind != kindGroup
		if whole && len(member.below) > 0 && holdsKeys(old) {
			violated.add(member.path)
			continue
		}
		merged[i] = Setting{Key: n.key}
		if n.kind == kindGroup {
			merged[i].Value = merge(section, n.children, &member, violated)
		} else {
			merged[i].Value = n.goValue()
		}
	}
	return merged
}

// holdsKeys reports whether replacing value could drop a key inside it.
func holdsKeys(value any) bool {
	n, err := new(builder).value(reflect.ValueOf(value), 1)
	return err != nil || n.kind == kindGroup || n.kind == kindList || n.kind == kindExpression
}

// indexByKey returns the index of each key in settings. It prefers the setting that is
// written, and otherwise uses the first omitted one.
func indexByKey(settings []Setting) map[string]int {
	indexes := make(map[string]int, len(settings))
	for i, s := range settings {
		switch s.Value.(type) {
		case commentText, statements, inheritance:
			continue
		}
		if first, seen := indexes[s.Key]; !seen || settings[first].Omit && !s.Omit {
			indexes[s.Key] = i
		}
	}
	return indexes
}

// goValue returns a value that renders as n does.
func (n node) goValue() any {
	switch n.kind {
	case kindBool:
		return n.text == "true"
	case kindInt:
		return json.Number(n.text)
	case kindFloat:
		return floatDigits(n.text)
	case kindText:
		return n.text
	case kindList:
		items := make([]any, len(n.children))
		for i, child := range n.children {
			items[i] = child.goValue()
		}
		return items
	case kindGroup:
		settings := make([]Setting, len(n.children))
		for i, child := range n.children {
			settings[i] = Setting{Key: child.key, Value: child.goValue()}
		}
		return settings
	}
	return nil
}

// floatDigits is a float that was already reduced to its text.
type floatDigits string
