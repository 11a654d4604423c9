package manifest

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Edit is one change to a custom resource.
type Edit struct {
	// path has the names of fields and entries, and the indexes of items.
	path   []any
	change change
}

// A change returns the new value for a place that holds old. Nil means that the place is
// empty.
type change func(old any) any

func remove(any) any { return nil }

func set(value any) change { return func(any) any { return value } }

// replace is like set, but leaves an empty place empty.
func replace(value any) change {
	return func(old any) any {
		if old == nil {
			return nil
		}
		return value
	}
}

func add(item any) change {
	return func(old any) any {
		if list, _ := old.([]any); !slices.Contains(list, item) {
			return append(list, item)
		}
		return old
	}
}

// moveUp swaps item i of a list with the one before it.
func moveUp(i int) change {
	return func(old any) any {
		if list, _ := old.([]any); i < len(list) {
			list[i-1], list[i] = list[i], list[i-1]
		}
		return old
	}
}

// Apply makes the edit in obj, and creates the objects on the way to a new value. A list
// item is found by its index, so an earlier edit may have put another in its place. If
// there is none, Apply does nothing.
func (e Edit) Apply(obj *unstructured.Unstructured) { e.apply(obj.Object, e.path) }

// apply edits the element of value at the path rest, and returns the replacement for value.
func (e Edit) apply(value any, rest []any) any {
	if len(rest) == 0 {
		return e.change(value)
	}
	if i, isItem := rest[0].(int); isItem {
		if list, _ := value.([]any); i < len(list) {
			if list[i] = e.apply(list[i], rest[1:]); list[i] == nil {
				return slices.Delete(list, i, i+1)
			}
		}
		return value
	}
	fields, _ := value.(map[string]any)
	key := rest[0].(string)
	switch child := e.apply(fields[key], rest[1:]); {
	case child == nil:
		delete(fields, key)
	case fields == nil:
		return map[string]any{key: child}
	default:
		fields[key] = child
	}
	return value
}
