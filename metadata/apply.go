package metadata

import (
	"maps"
	"slices"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
)

// ErrUnreadableRecord says that an object's annotation secretkit/record is
// damaged, or was written by a newer release. Such an object is left as it is.
var ErrUnreadableRecord = record.ErrUnreadable

// Apply sets want's labels and annotations on obj, in memory, and notes their
// keys in the annotation secretkit/record. It removes keys that an earlier Apply
// set and want omits, and leaves all other keys alone. Repeating a call reports
// no change.
//
// It gives obj new maps, and never changes the old ones: a pod template may share
// its labels with a selector. On error obj is untouched.
//
// WARNING: Apply and ownership.SetInheritedDataAndOwnership with no Manager count as one
// writer, so on one object each removes the other's keys. Use [ApplyAs] with a name of
// your own there. For a pod template, use [ApplyToTemplate].
//
// Apply trusts want. Pass what a user wrote through [Merge] first.
func Apply(obj metav1.Object, want Set) (changed bool, err error) {
	return ApplyAs("", obj, want)
}

// ApplyAs is Apply for one of several controllers that write to obj. A key is
// removed only once no manager wants it. Managers that share a key have to agree
// on its value, or they will overwrite each other.
func ApplyAs(manager string, obj metav1.Object, want Set) (changed bool, err error) {
	if !utf8.ValidString(manager) {
		return false, fault.Invalid.Errorf("manager %q is not valid UTF-8", manager)
	}
	rec, err := record.Read(obj)
	if err != nil {
		return false, err
	}
	share := rec.Managers[manager]
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	if record.Applied(labels, want.Labels, share.Labels) && record.Applied(annotations, want.Annotations, share.Annotations) {
		return false, nil
	}
	if err := validate(want, anyKey); err != nil {
		return false, err
	}

	before := share
	share.Labels, share.Annotations = slices.Sorted(maps.Keys(want.Labels)), slices.Sorted(maps.Keys(want.Annotations))
	rec.Managers = record.With(rec.Managers, manager, share)
	var keepLabels, keepAnnotations []string
	for _, s := range rec.Managers {
		keepLabels, keepAnnotations = append(keepLabels, s.Labels...), append(keepAnnotations, s.Annotations...)
	}
	next := metav1.ObjectMeta{Annotations: converge(annotations, want.Annotations, before.Annotations, keepAnnotations)}
	if err := record.Write(&next, rec); err != nil {
		return false, err
	}
	obj.SetLabels(converge(labels, want.Labels, before.Labels, keepLabels))
	obj.SetAnnotations(next.Annotations)
	return true, nil
}

func converge(have, want map[string]string, recorded, keep []string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, have)
	for _, k := range recorded {
		delete(next, k)
	}
	for _, k := range keep {
		if v, ok := have[k]; ok {
			next[k] = v
		}
	}
	maps.Copy(next, want)
	if len(next) == 0 {
		return nil
	}
	return next
}
