package render

import (
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// fold returns the same text for all spellings that a parser may treat as one name. For
// example, Go's encoding/json and Java treat ſ as s.
func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

// A guard is a position in the settings, with the protected names below that position. It
// links to its parent instead of storing the joined path, because a long path may have many
// children.
type guard struct {
	parent *guard
	key    string
	below  []string // case-folded, and relative to this position
}

func newGuard(protected []string) *guard {
	g := &guard{}
	for _, name := range protected {
		g.below = append(g.below, fold(name))
	}
	return g
}

// enter returns the guard of a member, and whether that member is protected.
func (g *guard) enter(key string) (_ guard, protected bool) {
	next := guard{parent: g, key: key}
	key = fold(key)
	for _, name := range g.below {
		if rest, ok := strings.CutPrefix(key, name); ok && (rest == "" || rest[0] == '.') {
			return next, true
		}
		if rest, ok := strings.CutPrefix(name, key); ok && rest[0] == '.' {
			next.below = append(next.below, rest[1:])
		}
	}
	return next, false
}

func (g *guard) path() string {
	if g.parent.parent == nil {
		return g.key
	}
	return g.parent.path() + "." + g.key
}

// shownViolations keeps the error short enough for a condition.
const shownViolations = 20

// violations are the user's keys that would change a protected setting.
type violations struct {
	shown []string
	more  int
}

func (v *violations) add(path func() string) {
	if len(v.shown) == shownViolations {
		v.more++
		return
	}
	v.shown = append(v.shown, showKey(path()))
}

// err returns an error that lists the violations, or nil if there are none.
func (v *violations) err(problem string) error {
	if len(v.shown) == 0 {
		return nil
	}
	names := strings.Join(v.shown, ", ")
	if v.more > 0 {
		names += " and " + strconv.Itoa(v.more) + " more"
	}
	return errors.New(problem + "; remove " + names)
}

// inheritance is the Value of an omitted Setting that Override adds for the INI formats. INI
// parsers let one section inherit from another, so a key that is harmless in any other format
// can override a protected one. Each field is the error for one parser.
type inheritance struct{ python, goINI error }

// inheritanceOf finds the user's keys that would override a protected key through INI inheritance.
func inheritanceOf(user []node, merged []Setting, protected []string) inheritance {
	var python, goINI violations
	protectsSection := slices.ContainsFunc(merged, func(s Setting) bool {
		return !s.Omit && slices.ContainsFunc(protected, func(name string) bool { return fold(s.Key) == name }) && isSection(s.Value)
	})
	for _, n := range user {
		members := []node{n}
		if n.kind == kindGroup {
			members = n.children
		}
		section := fold(n.key) + "."
		for _, member := range members {
			key, path := fold(member.key), func() string { return member.key }
			if n.kind == kindGroup {
				path = func() string { return n.key + "." + member.key }
			}
			isDefault := n.kind != kindGroup || n.key == defaultSection
			ends := func(name string) bool { return name == key || strings.HasSuffix(name, "."+key) }
			// In configparser, every section inherits from [DEFAULT], which holds the
			// top-level keys.
			if isDefault && (protectsSection || slices.ContainsFunc(protected, ends)) {
				python.add(path)
			}
			// In go-ini, [a.b] inherits from [a].
			if slices.ContainsFunc(protected, func(name string) bool {
				return isDefault && (name == key || name == "default."+key) || n.kind == kindGroup && strings.HasPrefix(name, section) && ends(name)
			}) {
				goINI.add(path)
			}
		}
	}
	return inheritance{
		python: python.err("configparser would take a user's setting for a protected one, since sections inherit from the top level"),
		goINI:  goINI.err("go-ini would take a user's setting for a protected one, since it falls back on another section"),
	}
}

func isSection(value any) bool {
	n, err := new(builder).value(reflect.ValueOf(value), 1)
	return err == nil && n.kind == kindGroup
}
