package pki

import (
	"bytes"
	"reflect"
	"testing"
)

// A field that is left out would not reissue the leaf until the process restarts.
func TestQuestionHasEveryFieldOfALeaf(t *testing.T) {
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Leaf]()) {
		asked := func(n int64) question {
			var leaf Leaf
			value := reflect.ValueOf(&leaf).Elem().FieldByIndex(field.Index)
			if value.Kind() == reflect.Slice {
				value.Set(reflect.MakeSlice(field.Type, 1, 1))
				value = value.Index(0)
			}
			value.Set(reflect.ValueOf(n).Convert(value.Type()))
			return ask("leaf").leaf(leaf)
		}
		if bytes.Equal(asked('a'), asked('b')) {
			t.Errorf("the question lacks %s", field.Name)
		}
	}
}
