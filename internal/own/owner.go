// Package own holds the rules of ownership: who may take an object, which labels, annotations and
// references it then gets, and what a write needs of the owner. It does no I/O.
package own

import (
	"reflect"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
)

// Owner is the caller's copy of an owner, which may come from a cache.
type Owner struct {
	record.Owner
	Kind   schema.GroupVersionKind
	Object client.Object
	// Cluster names the cluster of the objects that are being written, unless that is the owner's.
	Cluster string
}

// Identify validates the owner and looks up its kind.
func Identify(owner client.Object, scheme *runtime.Scheme) (Owner, error) {
	if IsNil(owner) || scheme == nil {
		return Owner{}, fault.Invalid.Errorf("the owner or the scheme is nil")
	}
	kind, err := apiutil.GVKForObject(owner, scheme)
	if err != nil {
		return Owner{}, fault.Invalid.Errorf("finding the owner's kind: %w", err)
	}
	if owner.GetName() == "" {
		return Owner{}, fault.Invalid.Errorf("the owner, a %s, has no name; pass it as read from the cluster", kind.Kind)
	}
	return Owner{Owner: record.OwnerOf(kind.GroupKind(), owner), Kind: kind, Object: owner}, nil
}

// IsNil reports whether obj is nil, or a nil pointer.
func IsNil(obj any) bool {
	v := reflect.ValueOf(obj)
	return !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil()
}

// Selector selects the objects that have the owner's label.
func (o *Owner) Selector() labels.Selector {
	return labels.SelectorFromValidatedSet(labels.Set{record.OwnerLabel: string(o.UID)})
}
