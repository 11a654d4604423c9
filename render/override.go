package render

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
)

// Override returns base with a user's settings layered over it.
//
// The user's settings are what a resource holds: a map with string keys, a
// json.Marshaler of an object (such as runtime.RawExtension), a []Setting, or
// nil for none. A replaced key keeps its place, even if base omits it. New keys
// follow, sorted unless they come from a []Setting. Where base has a []Setting
// and the user a map, the two are layered in the same way; any other value is
// replaced whole.
//
// A protected name is refused whether or not base has it, and in any
// letter case, since some readers ignore case. Dots reach into nested values:
// "database.password" also guards against replacing "database" whole, and
// "database" covers all that is below it. The error names the keys.
//
// A key that only an INI reader would take for a protected one is refused by the
// INI functions. To tell them, the result then ends with an omitted setting.
func Override(base []Setting, user any, protected ...string) ([]Setting, error) {
	top, err := userLayer(user)
	if err != nil {
		return nil, refused("Override", err)
	}
	var refusals violations
	root := newGuard(protected)
	merged := merge(base, top.kids, root, &refusals)
	if err := refusals.err("protected settings cannot be overridden"); err != nil {
		return nil, refused("Override", err)
	}
	if inherited := inheritanceOf(top.kids, merged, root.below); inherited != (inheritance{}) {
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
	for i, kid := range n.kids {
		if err := checkNoCode(kid); err != nil {
			if n.kind == kindList {
				return atIndex(i, err)
			}
			return atKey(kid.key, err)
		}
	}
	return nil
}

// merge layers the members of one group.
func merge(base []Setting, user []node, group *guard, refusals *violations) []Setting {
	merged := slices.Clone(base)
	places := placesOf(base)
	for _, n := range user {
		member, protected := group.enter(n.key)
		if protected {
			refusals.add(member.path)
			continue
		}
		i, replaces := places[n.key]
		if !replaces {
			i, merged = len(merged), append(merged, Setting{})
		}
		var old any
		if !merged[i].Omit { // What the operator left out stays out.
			old = merged[i].Value
		}
		section, isSection := sectionOf(reflect.Indirect(reflect.ValueOf(old)))
		whole := !isSection || n.kind != kindGroup
		if whole && len(member.below) > 0 && holdsKeys(old) {
			refusals.add(member.path)
			continue
		}
		merged[i] = Setting{Key: n.key}
		if n.kind == kindGroup {
			merged[i].Value = merge(section, n.kids, &member, refusals)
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

// placesOf finds each key: where it is written, or else where it is first omitted.
func placesOf(settings []Setting) map[string]int {
	places := make(map[string]int, len(settings))
	for i, s := range settings {
		switch s.Value.(type) {
		case commentText, statements, inheritance:
			continue
		}
		if first, seen := places[s.Key]; !seen || settings[first].Omit && !s.Omit {
			places[s.Key] = i
		}
	}
	return places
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
		items := make([]any, len(n.kids))
		for i, kid := range n.kids {
			items[i] = kid.goValue()
		}
		return items
	case kindGroup:
		settings := make([]Setting, len(n.kids))
		for i, kid := range n.kids {
			settings[i] = Setting{Key: kid.key, Value: kid.goValue()}
		}
		return settings
	}
	return nil
}

// floatDigits is a float that was already reduced to its text.
type floatDigits string
