package manifest

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Edit is one change to a custom resource. The zero value changes nothing.
type Edit struct {
	op   operation
	path path
	// value is the scalar to write.
	value any
	// pair holds the two items to swap.
	pair [2]step
}

type operation int

const (
	opSet    operation = iota + 1 // write a field or an entry
	opChange                      // write an entry that exists
	opRemove                      // remove a field, an entry or an item
	opAppend                      // add an item to a list that lacks it
	opSwap                        // exchange two items
)

// String describes the edit for a report, as in "set spec.tls.enabled to true". It
// quotes no values from the sample except the names of list items.
func (e Edit) String() string {
	switch e.op {
	case opSet:
		return fmt.Sprintf("set %s to %#v", e.path, e.value)
	case opChange:
		return fmt.Sprintf("change %s to %#v", e.path, e.value)
	case opRemove:
		return fmt.Sprintf("remove %s", e.path)
	case opAppend:
		return fmt.Sprintf("add %#v to %s", e.value, e.path)
	case opSwap:
		return fmt.Sprintf("swap %s and %s", e.path.with(e.pair[0]), e.pair[1].text)
	}
	return "change nothing"
}

// Apply makes the edit in obj. It creates a missing parent object only if the sample
// did not have it either. If any other parent is missing, it does nothing.
//
// A list item is found by its keys or its value, even if it has moved. It is found by
// its index only if nothing else distinguishes it from the other items.
func (e Edit) Apply(obj *unstructured.Unstructured) {
	if len(e.path) > 0 && obj.Object != nil {
		e.apply(obj.Object, e.path)
	}
}

// apply edits the element of value at the path rest. It returns the replacement for
// value, and whether the edit was made.
func (e Edit) apply(value any, rest path) (any, bool) {
	if len(rest) == 0 {
		return e.edit(value)
	}
	s := rest[0]
	removing := e.op == opRemove && len(rest) == 1
	if s.item != nil {
		list, _ := value.([]any)
		i := s.item.find(list)
		if i < 0 {
			return value, false
		}
		if removing {
			return slices.Delete(list, i, i+1), true
		}
		edited, ok := e.apply(list[i], rest[1:])
		if ok {
			list[i] = edited
		}
		return list, ok
	}

	fields, ok := value.(map[string]any)
	if !ok {
		return value, false
	}
	child, present := fields[s.key]
	if removing {
		delete(fields, s.key)
		return fields, present
	}
	if child == nil && s.create {
		child = map[string]any{}
	}
	edited, ok := e.apply(child, rest[1:])
	if ok {
		fields[s.key] = edited
	}
	return fields, ok
}

// edit returns the new value for a place that holds old, which is nil if absent.
func (e Edit) edit(old any) (any, bool) {
	list, _ := old.([]any)
	switch e.op {
	case opChange:
		return e.value, old != nil
	case opAppend:
		if slices.Contains(list, e.value) {
			return old, false
		}
		return append(list, e.value), true
	case opSwap:
		i, j := e.pair[0].item.find(list), e.pair[1].item.find(list)
		if i < 0 || j < 0 {
			return old, false
		}
		list[i], list[j] = list[j], list[i]
		return list, true
	default:
		return e.value, true
	}
}
