package ownership

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Report says what a [Sweeper] or a [Cleaner] did with each Secret that it saw.
type Report struct {
	// Deleted lists the Secrets that were deleted, or that a dry run would delete.
	Deleted []client.ObjectKey
	// Kept lists the Secrets that remain, up to 1,000 for each reason.
	Kept []Kept
	// Counts holds the total number of Secrets kept for each reason.
	Counts map[Reason]int
}

// Kept describes a Secret that was not deleted.
type Kept struct {
	Secret client.ObjectKey
	Reason Reason
	// Err is the failure behind the reason, if there was one.
	Err error
}

// Reason says why a Secret was not deleted.
type Reason string

// These are the reasons for keeping a Secret.
const (
	ReasonOwnerExists      Reason = "OwnerExists"      // the owner exists or, with Reclaim, was recreated
	ReasonTooYoung         Reason = "TooYoung"         // the Secret has been orphaned for less than MinAge
	ReasonOwnerReadFailed  Reason = "OwnerReadFailed"  // reading the owner failed, so it may still exist
	ReasonKindNotServed    Reason = "KindNotServed"    // the owner's CRD is missing
	ReasonKindNotListed    Reason = "KindNotListed"    // the owner's kind is not in Sweeper.Owners
	ReasonOtherHome        Reason = "OtherHome"        // the owner is in another cluster than the Sweeper's owners
	ReasonUIDMissing       Reason = "UIDMissing"       // Label is empty, or is not the recorded UID
	ReasonUnreadableRecord Reason = "UnreadableRecord" // the record is missing, damaged or from a newer release
	ReasonCopied           Reason = "Copied"           // the record was written for another object, or only the label was copied
	ReasonRetained         Reason = "Retained"         // the Secret was written with Retain
	ReasonGarbageCollected Reason = "GarbageCollected" // the Secret is left to the garbage collector
	ReasonOtherManager     Reason = "OtherManager"     // another manager or owner writes to the Secret
	ReasonGenerated        Reason = "Generated"        // the Secret may hold a value that cannot be recreated
	ReasonUnlabelled       Reason = "Unlabelled"       // the Secret has an owner reference, but the library did not write it
	ReasonTerminating      Reason = "Terminating"      // the Secret is being deleted, and a finalizer holds it
	ReasonChanged          Reason = "Changed"          // the Secret was changed or replaced after it was checked
	ReasonDeleteFailed     Reason = "DeleteFailed"     // the delete request failed
)

const maxListed = 1000

func (r *Report) keep(secret *metav1.ObjectMeta, reason Reason, err error) {
	if r.Counts == nil {
		r.Counts = map[Reason]int{}
	}
	r.Counts[reason]++
	if r.Counts[reason] <= maxListed {
		r.Kept = append(r.Kept, Kept{keyOf(secret), reason, err})
	}
}

func keyOf(secret *metav1.ObjectMeta) client.ObjectKey {
	return client.ObjectKey{Namespace: secret.Namespace, Name: secret.Name}
}
