package snapshot

import (
	"fmt"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// An identity names an object, whether it is read as typed, unstructured or metadata only.
type identity struct {
	key    client.ObjectKey
	gvk    schema.GroupVersionKind
	goType reflect.Type // replaces gvk for a type that is not in the scheme
}

func identify(scheme *runtime.Scheme, key client.ObjectKey, obj client.Object) identity {
	gvk, err := apiutil.GVKForObject(obj, scheme)
	if err != nil {
		return identity{key: key, goType: reflect.TypeOf(obj)}
	}
	return identity{key: key, gvk: gvk}
}

func (id identity) String() string {
	if id.goType != nil {
		return fmt.Sprintf("%s %s", id.goType, id.key)
	}
	return fmt.Sprintf("%s %s", id.gvk.Kind, id.key)
}

func isNil(obj runtime.Object) bool {
	v := reflect.ValueOf(obj)
	return v.Kind() != reflect.Pointer || v.IsNil()
}

// emptyFull returns an empty object or list of like's kind that can hold whole objects, even
// if like holds only metadata.
func emptyFull[T runtime.Object](scheme *runtime.Scheme, like T) T {
	gvk := like.GetObjectKind().GroupVersionKind()
	var whole runtime.Object
	switch runtime.Object(like).(type) {
	case *metav1.PartialObjectMetadata:
		whole = &unstructured.Unstructured{}
	case *metav1.PartialObjectMetadataList:
		whole = &unstructured.UnstructuredList{}
		gvk.Kind = strings.TrimSuffix(gvk.Kind, "List") + "List"
	default:
		return emptyLike(like)
	}
	if typed, err := scheme.New(gvk); err == nil {
		if _, ok := typed.(T); ok {
			whole = typed
		}
	}
	whole.GetObjectKind().SetGroupVersionKind(gvk)
	return whole.(T)
}

// emptyItem returns an empty item for list. listed is an item of emptyFull(list).
func emptyItem(list client.ObjectList, listed client.Object) client.Object {
	if _, ok := list.(*metav1.PartialObjectMetadataList); !ok {
		return emptyLike(listed)
	}
	gvk := list.GetObjectKind().GroupVersionKind()
	item := &metav1.PartialObjectMetadata{}
	item.SetGroupVersionKind(gvk.GroupVersion().WithKind(strings.TrimSuffix(gvk.Kind, "List")))
	return item
}

func emptyLike[T runtime.Object](like T) T {
	empty := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	if gvk := like.GetObjectKind().GroupVersionKind(); !gvk.Empty() {
		empty.GetObjectKind().SetGroupVersionKind(gvk)
	}
	return empty
}

// copyInto overwrites dst with a copy of src, converted to dst's type.
func copyInto(dst, src client.Object, id identity) error {
	out := src.DeepCopyObject()
	if reflect.TypeOf(dst) != reflect.TypeOf(src) {
		converted, ok := convert(out, emptyLike(dst))
		if !ok {
			return fmt.Errorf("%s does not fit into a %T", id, dst)
		}
		out = converted
	}
	reflect.ValueOf(dst).Elem().Set(reflect.ValueOf(out).Elem())
	return nil
}

// convert converts from into to. It drops the converter's errors, which can quote a field's value.
func convert(from, to runtime.Object) (_ runtime.Object, ok bool) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(from)
	if err != nil {
		return nil, false
	}
	gvk := to.GetObjectKind().GroupVersionKind()
	if u, ok := to.(runtime.Unstructured); ok {
		u.SetUnstructuredContent(fields)
	} else if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, to) != nil {
		return nil, false
	}
	to.GetObjectKind().SetGroupVersionKind(gvk)
	return to, true
}
