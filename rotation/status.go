package rotation

import (
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/secretkit/secretkit/policy"
)

// Status says how far a rotation has come. It holds no value, and can be a field of your
// resource's status.
type Status struct {
	// Key is the data key that rotates.
	// +optional
	Key string `json:"key,omitempty"`
	// Name names the rotation that is in progress or waits for its window. Annotate the Secret
	// with secretkit/force=NAME or secretkit/abandon=NAME to act on it.
	// +optional
	Name string `json:"name,omitempty"`
	// Stage is Proposed or Published, or empty if no rotation is in progress.
	// +optional
	Stage policy.Stage `json:"stage,omitempty"`
	// Reason is why the value is being replaced.
	// +optional
	Reason policy.Reason `json:"reason,omitempty"`
	// Since is when the stage began, or the wait for the window.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// WaitingFor tells a person what holds the rotation.
	// +optional
	WaitingFor string `json:"waitingFor,omitempty"`
	// AbandonedAt is when the last rotation was abandoned. It is cleared when another starts.
	// +optional
	AbandonedAt *metav1.Time `json:"abandonedAt,omitempty"`

	// RecheckAt is when to call Drive again if no event comes first, or zero for never. Use it in
	// place of Result.RecheckAt. It is not stored, and not compared.
	RecheckAt time.Time `json:"-"`
}

// Record copies s into your resource's status, and reports whether that has to be written. It
// changes nothing if s has no Key, as after an error that says nothing about the rotation.
func (s Status) Record(into *Status) (changed bool) {
	if s.Key == "" || s.Equal(*into) {
		return false
	}
	s.RecheckAt = time.Time{}
	s.DeepCopyInto(into)
	return true
}

// Equal reports whether the two would be stored alike.
func (s Status) Equal(other Status) bool {
	if !s.Since.Equal(other.Since) || !s.AbandonedAt.Equal(other.AbandonedAt) {
		return false
	}
	other.Since, other.AbandonedAt, other.RecheckAt = s.Since, s.AbandonedAt, s.RecheckAt
	return s == other
}

// Controllers compare their resources with equality.Semantic, which panics at a time.Time.
func init() { utilruntime.Must(equality.Semantic.AddFunc(Status.Equal)) }

// DeepCopyInto is for the code that controller-gen writes.
func (s *Status) DeepCopyInto(out *Status) {
	*out = *s
	out.Since, out.AbandonedAt = s.Since.DeepCopy(), s.AbandonedAt.DeepCopy()
}

// DeepCopy is for the code that controller-gen writes.
func (s *Status) DeepCopy() *Status {
	if s == nil {
		return nil
	}
	out := &Status{}
	s.DeepCopyInto(out)
	return out
}
