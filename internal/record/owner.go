package record

import (
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// OwnerOf identifies obj as an owner.
func OwnerOf(kind schema.GroupKind, obj metav1.Object) Owner {
	return Owner{kind.Group, kind.Kind, obj.GetNamespace(), obj.GetName(), obj.GetUID()}
}

// AwayFrom returns o as the objects in another cluster record it. home names o's own cluster.
//
// The name is stored as a part of the kind. To a release that knows of no homes, the owner is then
// of an unknown kind, so that it neither takes nor sweeps the object.
func (o Owner) AwayFrom(home string) Owner {
	o.Kind += "@" + url.PathEscape(home)
	return o
}

// AtHome undoes [Owner.AwayFrom].
func (o Owner) AtHome() Owner {
	o.Kind, _, _ = strings.Cut(o.Kind, "@")
	return o
}

// GroupKind returns the owner's kind.
func (o Owner) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: o.Group, Kind: o.AtHome().Kind}
}

// Named returns o without its UID. The result is the same for a predecessor, which is an
// earlier owner with the same home, kind, namespace and name.
func (o Owner) Named() Owner {
	o.UID = ""
	return o
}

// Reaches reports whether an object in the namespace can have an owner reference to o.
func (o Owner) Reaches(namespace string) bool {
	return (o.Namespace == "" || o.Namespace == namespace) && !strings.Contains(o.Kind, "@")
}

// Is reports whether ref, on an object in the namespace, names o or one of its
// predecessors.
func (o Owner) Is(ref metav1.OwnerReference, namespace string) bool {
	gv, err := schema.ParseGroupVersion(ref.APIVersion)
	return err == nil && o.Reaches(namespace) && gv.Group == o.Group && ref.Kind == o.Kind && ref.Name == o.Name
}

func (o Owner) String() string {
	text := o.AtHome().Kind + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
	if _, home, away := strings.Cut(o.Kind, "@"); away {
		return text + " of cluster " + home
	}
	return text
}
