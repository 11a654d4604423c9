package own

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/record"
)

// An Object is an object's metadata with its record parsed. Its maps and slices may belong to a
// cache, so they are replaced and never modified. Once Record has changed, the record in
// Annotations is out of date until the caller encodes it.
type Object struct {
	Namespace, Name     string
	Labels, Annotations map[string]string
	OwnerReferences     []metav1.OwnerReference
	Record              record.Record
	// Exists is false for an object that has yet to be created.
	Exists bool
}

// ObjectOf returns obj, whose record is rec, without copying its maps. It counts as existing if it
// has a resourceVersion, a UID or a creation time.
func ObjectOf(obj metav1.Object, rec record.Record) Object {
	return Object{
		Namespace: obj.GetNamespace(), Name: obj.GetName(), Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
		OwnerReferences: obj.GetOwnerReferences(), Record: rec,
		Exists: obj.GetResourceVersion() != "" || obj.GetUID() != "" || !obj.GetCreationTimestamp().Time.IsZero(),
	}
}

// Parse is like ObjectOf, and reads the record from obj.
func Parse(obj metav1.Object) (Object, error) {
	rec, err := record.Read(obj)
	return ObjectOf(obj, rec), err
}

func (o *Object) isRecorded() bool { return o.Record.IsFor(o.Namespace, o.Name) }

// Apply makes want all the labels and annotations that the manager has on o.
func (o *Object) Apply(manager string, want record.Metadata) (changed bool) {
	have, before := record.Metadata{Labels: o.Labels, Annotations: o.Annotations}, o.Record.Managers[manager]
	if before.IsApplied(have, want) {
		return false
	}
	o.Record.Managers = record.With(o.Record.Managers, manager, before.Listing(want))
	next := o.Record.Converge(have, want, before)
	o.Labels = next.Labels
	o.Annotations = next.Annotations
	return true
}
