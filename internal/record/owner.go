package record

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OwnerOf identifies obj as an owner.
func OwnerOf(kind schema.GroupKind, obj metav1.Object) Owner {
	return Owner{kind.Group, kind.Kind, obj.GetNamespace(), obj.GetName(), obj.GetUID()}
}

// GroupKind returns the owner's kind.
func (o Owner) GroupKind() schema.GroupKind { return schema.GroupKind{Group: o.Group, Kind: o.Kind} }

// Named returns o without its UID. The result is the same for a predecessor, which is an
// earlier owner with the same kind, namespace and name.
func (o Owner) Named() Owner {
	o.UID = ""
	return o
}

// Reaches reports whether an object in the namespace can have an owner reference to o.
func (o Owner) Reaches(namespace string) bool { return o.Namespace == "" || o.Namespace == namespace }

// Is reports whether ref, on an object in the namespace, names o or one of its
// predecessors.
func (o Owner) Is(ref metav1.OwnerReference, namespace string) bool {
	gv, err := schema.ParseGroupVersion(ref.APIVersion)
	return err == nil && o.Reaches(namespace) && gv.Group == o.Group && ref.Kind == o.Kind && ref.Name == o.Name
}

func (o Owner) String() string {
	if o.Namespace == "" {
		return fmt.Sprintf("%s %s", o.Kind, o.Name)
	}
	return fmt.Sprintf("%s %s/%s", o.Kind, o.Namespace, o.Name)
}
