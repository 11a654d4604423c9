package metadata

import (
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/record"
)

// ErrUnreadableRecord means that an object's secretkit/record annotation is damaged or was
// written by a newer release. The object is left unchanged.
var ErrUnreadableRecord = record.ErrUnreadable

// Apply sets want's labels and annotations on obj, in memory, and records their keys in the
// annotation secretkit/record. It removes keys that an earlier Apply set and want omits, and
// leaves all other keys alone. Repeating a call reports no change.
//
// Apply replaces obj's maps and never changes them in place, because a pod template may share
// its labels with a selector. On error obj is untouched. For a pod template, use
// [ApplyToTemplate].
//
// Apply does not reject restricted keys (see [Layer]). Pass metadata that a user wrote through
// [Merge] first.
//
// The keys of Apply are recorded apart from those of ownership.SetInheritedDataAndOwnership,
// so both can be called on one object, in either order.
func Apply(obj metav1.Object, want Set) (changed bool, err error) {
	rec, err := record.Read(obj)
	if err != nil {
		return false, err
	}
	before := rec.Applied
	if before.IsApplied(metadataOf(obj), record.Metadata(want)) {
		return false, nil
	}
	rec.Applied = before.Listing(record.Metadata(want))
	return write(obj, want, before, rec)
}

// ApplyAs is like [Apply] for an object that several controllers write to. manager names the
// calling controller, as ownership.Options.Manager does, and want is all that it wants. A key
// is removed only when no manager wants it. Managers that share a key must agree on its value,
// or they will overwrite each other.
func ApplyAs(manager string, obj metav1.Object, want Set) (changed bool, err error) {
	if !utf8.ValidString(manager) {
		return false, fault.Invalid.Errorf("manager %q is not valid UTF-8", manager)
	}
	rec, err := record.Read(obj)
	if err != nil {
		return false, err
	}
	before, listed := rec.Managers[manager]
	if manager == "" && !listed {
		return Apply(obj, want)
	}
	if before.IsApplied(metadataOf(obj), record.Metadata(want)) {
		return false, nil
	}
	rec.Managers = record.With(rec.Managers, manager, before.Listing(record.Metadata(want)))
	return write(obj, want, before, rec)
}

func metadataOf(obj metav1.Object) record.Metadata {
	return record.Metadata{Labels: obj.GetLabels(), Annotations: obj.GetAnnotations()}
}

// write sets want and rec on obj, and removes the keys of before that rec no longer lists.
func write(obj metav1.Object, want Set, before record.Share, rec record.Record) (changed bool, err error) {
	if err := validate(want, anyKey); err != nil {
		return false, err
	}
	converged := rec.Converge(metadataOf(obj), record.Metadata(want), before)
	next := metav1.ObjectMeta{Annotations: converged.Annotations}
	if err := record.Write(&next, rec); err != nil {
		return false, err
	}
	obj.SetLabels(converged.Labels)
	obj.SetAnnotations(next.Annotations)
	return true, nil
}
