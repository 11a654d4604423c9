package ownership

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Report says what a sweep or a clean-up did with each Secret that it saw.
type Report struct {
	// Deleted has the Secrets that were deleted, or in a dry run would be.
	Deleted []client.ObjectKey
	// Kept has the Secrets that remain: the first 1,000 for each reason.
	Kept []Kept
	// Counts has the full number kept for each reason.
	Counts map[Reason]int
}

// Kept is a Secret that remains.
type Kept struct {
	Secret client.ObjectKey
	Reason Reason
	// Err is the failure behind the reason, if there was one.
	Err error
}

// Reason is why a Secret remains.
type Reason string

// The reasons.
const (
	ReasonOwnerExists      Reason = "OwnerExists"      // or, under Reclaim, its successor
	ReasonTooYoung         Reason = "TooYoung"         // orphaned for less than MinAge
	ReasonOwnerReadFailed  Reason = "OwnerReadFailed"  // an error is not an absence
	ReasonKindNotServed    Reason = "KindNotServed"    // the owner's CRD is missing
	ReasonKindNotListed    Reason = "KindNotListed"    // the owner's kind is not in Owners
	ReasonUIDMissing       Reason = "UIDMissing"       // Label is empty, or is not the recorded UID
	ReasonUnreadableRecord Reason = "UnreadableRecord" // missing, damaged or of a newer version
	ReasonCopied           Reason = "Copied"           // the record was written for another object, or only the label was copied
	ReasonRetained         Reason = "Retained"         // written with Retain
	ReasonGarbageCollected Reason = "GarbageCollected" // the garbage collector governs it
	ReasonOtherManager     Reason = "OtherManager"     // another manager or owner writes to it
	ReasonGenerated        Reason = "Generated"        // it may hold a value that cannot be made again
	ReasonUnlabelled       Reason = "Unlabelled"       // it has a reference to the owner, and the library has not written it
	ReasonTerminating      Reason = "Terminating"      // deleted, and held by a finalizer
	ReasonChanged          Reason = "Changed"          // changed or replaced since it was judged
	ReasonDeleteFailed     Reason = "DeleteFailed"
)

const maxListed = 1000

func (r *Report) keep(secret *metav1.ObjectMeta, reason Reason, err error) {
	if r.Counts == nil {
		r.Counts = map[Reason]int{}
	}
	if r.Counts[reason]++; r.Counts[reason] <= maxListed {
		r.Kept = append(r.Kept, Kept{keyOf(secret), reason, err})
	}
}

func keyOf(secret *metav1.ObjectMeta) client.ObjectKey {
	return client.ObjectKey{Namespace: secret.Namespace, Name: secret.Name}
}
