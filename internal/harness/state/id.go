package state

import (
	"cmp"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ID names an object. Group is empty for the built-in kinds.
type ID struct{ Group, Kind, Namespace, Name string }

// IDOf returns the ID of an object whose kind is set.
func IDOf(obj client.Object) ID {
	return NewID(obj.GetObjectKind().GroupVersionKind().GroupKind(), client.ObjectKeyFromObject(obj))
}

// NewID returns the ID of an object. A custom kind with the same name as a built-in kind
// gets its group as a suffix, so that Kind == "Secret" always means a core Secret.
func NewID(kind schema.GroupKind, key client.ObjectKey) ID {
	id := ID{Kind: kind.Kind, Namespace: key.Namespace, Name: key.Name}
	if isBuiltIn(kind.Group) {
		return id
	}
	id.Group = kind.Group
	if builtInKinds()[kind.Kind] {
		id.Kind = kind.String()
	}
	return id
}

// isBuiltIn decides by the group's name. It cannot use client-go's scheme, because
// operators add their own kinds to it.
func isBuiltIn(group string) bool {
	return !strings.Contains(group, ".") || strings.HasSuffix(group, ".k8s.io")
}

var builtInKinds = sync.OnceValue(func() map[string]bool {
	kinds := map[string]bool{}
	for gvk := range scheme.Scheme.AllKnownTypes() {
		kinds[gvk.Kind] = kinds[gvk.Kind] || isBuiltIn(gvk.Group)
	}
	return kinds
})

func (id ID) String() string {
	if id.Namespace == "" {
		return strings.TrimSpace(id.Kind + " " + id.Name)
	}
	return id.Kind + " " + id.Namespace + "/" + id.Name
}

// Compare orders IDs by kind, namespace and name.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Kind, other.Kind), cmp.Compare(id.Group, other.Group),
		cmp.Compare(id.Namespace, other.Namespace), cmp.Compare(id.Name, other.Name))
}

// IsWorkload reports whether the object creates pods.
func (id ID) IsWorkload() bool {
	return id.Kind == "Deployment" || id.Kind == "StatefulSet" || id.Kind == "DaemonSet" || id.Kind == "Job"
}
