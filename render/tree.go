package render

import (
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

const (
	maxBytes = 1 << 20
	maxDepth = 100
)

type kind uint8

const (
	kindNull kind = iota
	kindBool
	kindInt
	kindFloat
	kindText
	kindList
	kindGroup
	kindExpression
	kindStatements
	kindComment
)

// node is a value in the form that every format renders. Building nodes first means that no
// format has to handle reflection, omission, order or duplicates.
type node struct {
	kind     kind
	key      string // set for a member of a group
	text     string // set for every kind except list and group
	children []node
}

// keyed reports whether n, a member of a group, is a key with a value.
func (n node) keyed() bool { return n.kind != kindComment && n.kind != kindStatements }

func (n node) equal(m node) bool {
	return n.kind == m.kind && n.key == m.key && n.text == m.text && slices.EqualFunc(n.children, m.children, node.equal)
}

// builder makes nodes from Go values.
type builder struct {
	// spent is a lower bound on the size of the output. Limiting it keeps a small value that
	// references the same slices many times from taking exponential time.
	spent int
	// commentLevels is how many levels of groups keep their comments.
	commentLevels int
}

func (b *builder) spend(bytes int) error {
	b.spent += bytes
	if b.spent > maxBytes {
		return errTooLarge
	}
	return nil
}

func (b *builder) leaf(k kind, text string) (node, error) {
	return node{kind: k, text: text}, b.spend(len(text))
}

// open checks the limits for a list or group with size members at the given depth.
func (b *builder) open(size, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	return b.spend(size)
}

// settings converts settings to a group node. The top level has depth 0.
func (b *builder) settings(settings []Setting, depth int) (node, error) {
	if err := b.open(0, depth); err != nil {
		return node{}, err
	}
	capacity := min(len(settings), maxBytes-b.spent)
	group := node{kind: kindGroup, children: make([]node, 0, capacity)}
	seen := make(map[string]bool, capacity)
	for _, s := range settings {
		if _, comment := s.Value.(commentText); s.Omit || comment && s.Key == "" && depth >= b.commentLevels {
			continue
		}
		n, err := b.member(s.Key, reflect.ValueOf(s.Value), depth)
		if err == nil {
			err = b.spend(1)
		}
		switch {
		case err != nil:
		case !n.keyed():
			if s.Key != "" {
				err = errKeyless
			}
		case depth == 0 && s.Key == "":
			err = errEmptyKey
		case seen[s.Key]:
			err = errDuplicate
		default:
			seen[s.Key] = true
		}
		if err != nil {
			return node{}, atKey(s.Key, err)
		}
		group.children = append(group.children, n)
	}
	return group, nil
}

func (b *builder) member(key string, v reflect.Value, depth int) (node, error) {
	if err := b.spend(len(key)); err != nil {
		return node{}, err
	}
	n, err := b.value(v, depth+1)
	n.key = key
	return n, err
}

var (
	settingType  = reflect.TypeFor[Setting]()
	settingsType = reflect.TypeFor[[]Setting]()
)

func (b *builder) value(v reflect.Value, depth int) (node, error) {
	for hops := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; hops++ {
		if hops > maxDepth {
			return node{}, errTooDeep
		}
		v = v.Elem()
	}
	if !v.IsValid() {
		return node{kind: kindNull}, nil
	}
	if v.Kind() == reflect.String {
		return b.stringValue(v)
	}
	switch m := methodsOf(v).(type) {
	case slog.LogValuer: // Its marshalled form may be a mask.
	case json.Marshaler:
		return b.marshalled(m, depth)
	case encoding.TextMarshaler:
		text, err := m.MarshalText()
		if err != nil {
			return node{}, fmt.Errorf("MarshalText of %s failed; its error is withheld, as it may quote the value", v.Type())
		}
		return b.leaf(kindText, string(text))
	}
	switch {
	case v.Kind() == reflect.Bool:
		return b.leaf(kindBool, strconv.FormatBool(v.Bool()))
	case v.CanInt():
		return b.leaf(kindInt, strconv.FormatInt(v.Int(), 10))
	case v.CanUint():
		return b.leaf(kindInt, strconv.FormatUint(v.Uint(), 10))
	case v.CanFloat():
		return b.leaf(kindFloat, floatText(v.Float(), v.Type().Bits()))
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		return b.sequence(v, depth)
	case v.Kind() == reflect.Map:
		return b.mapping(v, depth)
	case v.Type() == settingType:
		return node{}, errors.New("is a lone Setting; put it in a []Setting")
	}
	return node{}, fmt.Errorf("has the unsupported type %s; use a bool, number, string, slice, map or []Setting", v.Type())
}

// methodsOf returns a pointer to v or to a copy of v, so that both value and pointer methods
// are available. It returns nil if v's type cannot have methods.
func methodsOf(v reflect.Value) any {
	t := v.Type()
	if t.PkgPath() == "" && t.Kind() != reflect.Struct {
		return nil
	}
	if v.CanAddr() {
		return v.Addr().Interface()
	}
	p := reflect.New(t)
	p.Elem().Set(v)
	return p.Interface()
}

func (b *builder) stringValue(v reflect.Value) (node, error) {
	switch v.Type() {
	case reflect.TypeFor[json.Number]():
		return b.number(v.String())
	case reflect.TypeFor[floatDigits]():
		return b.leaf(kindFloat, v.String())
	case reflect.TypeFor[PythonCode]():
		return b.leaf(kindExpression, v.String())
	case reflect.TypeFor[statements]():
		return b.leaf(kindStatements, v.String())
	case reflect.TypeFor[commentText]():
		return b.leaf(kindComment, v.String())
	}
	return b.leaf(kindText, v.String())
}

// sectionOf returns v as a []Setting if that is its type or its underlying type.
func sectionOf(v reflect.Value) ([]Setting, bool) {
	if v.Kind() != reflect.Slice || v.Type().Elem() != settingType {
		return nil, false
	}
	return reflect.TypeAssert[[]Setting](v.Convert(settingsType))
}

func (b *builder) sequence(v reflect.Value, depth int) (node, error) {
	if settings, ok := sectionOf(v); ok {
		return b.settings(settings, depth)
	}
	if v.Kind() == reflect.Slice && v.Type().Elem() == reflect.TypeFor[byte]() {
		if err := b.spend(v.Len()); err != nil {
			return node{}, err
		}
		return node{kind: kindText, text: string(v.Bytes())}, nil
	}
	if err := b.open(v.Len(), depth); err != nil {
		return node{}, err
	}
	list := node{kind: kindList, children: make([]node, v.Len())}
	for i := range list.children {
		var err error
		if list.children[i], err = b.value(v.Index(i), depth+1); err != nil {
			return node{}, atIndex(i, err)
		}
	}
	return list, nil
}

func (b *builder) mapping(v reflect.Value, depth int) (node, error) {
	if v.Type().Key().Kind() != reflect.String {
		return node{}, fmt.Errorf("has the type %s, whose keys are not strings", v.Type())
	}
	if err := b.open(v.Len(), depth); err != nil {
		return node{}, err
	}
	keys := v.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
	group := node{kind: kindGroup, children: make([]node, len(keys))}
	for i, key := range keys {
		n, err := b.member(key.String(), v.MapIndex(key), depth)
		if err == nil && !n.keyed() {
			err = errKeyless
		}
		if err != nil {
			return node{}, atKey(key.String(), err)
		}
		group.children[i] = n
	}
	return group, nil
}
