package manifest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// path leads from the root of an object to a place in it.
type path []step

// step selects a field of an object, an entry of a map or an item of a list.
type step struct {
	// text is the step as a report shows it: ".field", "[key]" or "[2]".
	text string
	// key is the name of the field or entry, unless item is set.
	key  string
	item *item
	// create allows an edit to make an empty object here if there is none.
	create bool
}

// item identifies an item of a list, if possible in a way that still holds
// after other items are removed or moved.
type item struct {
	// keys are fields that no other item shares.
	keys map[string]any
	// value is the item itself, if it is a scalar that occurs once.
	value any
	// index applies if there are neither keys nor a value.
	index int
}

func (p path) with(s step) path { return append(slices.Clip(p), s) }

func (p path) field(name string) path { return p.with(step{text: "." + name, key: name}) }

func (p path) entry(key string) path { return p.with(step{text: "[" + key + "]", key: key}) }

// creating returns p with a last step that an edit may create.
func (p path) creating() path {
	last := p[len(p)-1]
	last.create = true
	return p[:len(p)-1].with(last)
}

func (p path) String() string {
	var b strings.Builder
	for _, s := range p {
		b.WriteString(s.text)
	}
	return strings.TrimPrefix(b.String(), ".")
}

// find returns the item's index in list, or -1.
func (it *item) find(list []any) int {
	if it.keys == nil && it.value == nil {
		if it.index < len(list) {
			return it.index
		}
		return -1
	}
	return slices.IndexFunc(list, it.matches)
}

func (it *item) matches(value any) bool {
	if it.keys == nil {
		return reflect.DeepEqual(value, it.value)
	}
	fields, _ := value.(map[string]any)
	for key, want := range it.keys {
		if !reflect.DeepEqual(fields[key], want) {
			return false
		}
	}
	return true
}

// itemStep returns the step to list[index]. It identifies the item by the first set
// of fields in candidates that is unique in the list. The step's text shows only the
// item's name or index, because other content may be secret.
func itemStep(list []any, index int, candidates [][]string) step {
	s := step{text: fmt.Sprintf("[%d]", index), item: &item{index: index}}
	unique := func(it *item) bool {
		return it.find(list) == index && !slices.ContainsFunc(list[index+1:], it.matches)
	}
	if it := (&item{value: list[index]}); isScalar(it.value) && unique(it) {
		s.item = it
	}
	fields, _ := list[index].(map[string]any)
	for _, names := range candidates {
		it := &item{keys: map[string]any{}}
		for _, name := range names {
			if isScalar(fields[name]) {
				it.keys[name] = fields[name]
			}
		}
		if len(it.keys) == 0 || !unique(it) {
			continue
		}
		s.item = it
		if name, ok := it.keys["name"]; ok && len(it.keys) == 1 {
			s.text = fmt.Sprintf("[name=%v]", name)
		}
		break
	}
	return s
}

func isScalar(value any) bool {
	switch value.(type) {
	case string, bool, int64, float64:
		return true
	}
	return false
}
