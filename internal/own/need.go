package own

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Need is a set of things that have to be true of the owner on the API server before a write.
// None of them counts the annotations that the library keeps on the owner.
type Need uint8

// Each of these also needs the owner to exist, with the UID of the caller's copy.
const (
	// Alive means that the owner is not being deleted.
	Alive Need = 1 << iota
	// SameSpec means that its spec, labels and annotations are those of the caller's copy. For
	// a kind with no generation, any other change counts too.
	SameSpec
	// SameVersion means that it is Alive, and that nothing has changed, including its status.
	SameVersion
)

// TakesOver reports whether the change makes the object the owner's, or ties its lifetime to the
// owner's again. That needs the owner to be [Alive].
func (o *Owner) TakesOver(before, after *Object) bool {
	isController := func(ref metav1.OwnerReference) bool { return ref.UID == o.UID && isTrue(ref.Controller) }
	if !before.isRecorded() || before.Record.Owner != after.Record.Owner || EndsRetain(before, after) {
		return true
	}
	return slices.ContainsFunc(after.OwnerReferences, isController) && !slices.ContainsFunc(before.OwnerReferences, isController)
}

// EndsRetain reports whether the change stops retaining the object. That needs the owner's
// [SameVersion], since the object would be deleted with an owner whose deletion has begun. It is
// false when the last manager gives the object up.
func EndsRetain(before, after *Object) bool {
	return before.Record.Retained() && !after.Record.Retained() && len(after.Record.Managers) > 0
}
