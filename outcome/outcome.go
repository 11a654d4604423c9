// Package outcome turns the error of a reconcile into a status condition and a retry. It
// recognizes every error that this library returns. Call [Of] at the end of Reconcile.
//
//	Reason               Cause                                           Retry
//	Reconciled           no error                                        none
//	InvalidInput         a bad name, key, label, policy or setting       none until the resource changes
//	PreconditionsNotMet  an input Secret is mutable, invalid or changed  after Options.RetryAfter
//	CredentialLost       a credential that was issued is missing         after Options.RetryAfter
//	NotOwned             the object is unowned, or another owner's       after Options.RetryAfter
//	Immutable            an immutable Secret or a type has to change     after Options.RetryAfter
//	UnreadableRecord     secretkit/record is damaged or too new          after Options.RetryAfter
//	ClusterUnreachable   the cluster of a Writer.In does not answer      after Options.RetryAfter
//	RotationStalled      a rotation has waited for too long              after five minutes
//	Stale                a cache lagged, or another writer came first    after a second
//	OwnerGone            the owner is being deleted                      none
//	Failed               a failed read, an apply conflict, or any other  the controller's backoff
//
// An owner that the API server does not have, and that was not known to be in deletion, may be
// in another cluster. The error is then ownership.ErrOwnerGone with the reason
// PreconditionsNotMet.
//
// Only InvalidInput and Failed are returned to the controller as errors. CredentialLost is
// logged as an error, because running pods may hold the last copy, and package rotation logs a
// stall. The other errors are logged at debug level, because the controller can only wait.
package outcome

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/fault"
)

// These are the reasons of an Outcome's condition.
const (
	ReasonReconciled          = "Reconciled"
	ReasonInvalidInput        = string(fault.Invalid)
	ReasonPreconditionsNotMet = string(fault.Preconditions)
	ReasonCredentialLost      = string(fault.CredentialLost)
	ReasonNotOwned            = string(fault.NotOwned)
	ReasonImmutable           = string(fault.Immutable)
	ReasonUnreadableRecord    = string(fault.UnreadableRecord)
	ReasonClusterUnreachable  = string(fault.Unreachable)
	ReasonRotationStalled     = string(fault.Stalled)
	ReasonStale               = string(fault.Stale)
	ReasonOwnerGone           = string(fault.OwnerGone)
	ReasonFailed              = string(fault.Failed)
)

// maxMessage is the limit that CRDs put on a condition's message.
const maxMessage = 32768

// Options configures [Of].
type Options struct {
	// Type is the condition's type. Empty means "Ready".
	Type string
	// RetryAfter is the requeue delay for a problem that a user or another controller has to
	// fix. Zero or less means 10 seconds.
	RetryAfter time.Duration
}

// Outcome says how a reconcile should end. Write Condition to the status with
// [Outcome.Record], and return Result and Err from Reconcile.
type Outcome struct {
	Result    reconcile.Result
	Err       error
	Condition metav1.Condition
}

// Of returns the outcome of a reconcile that ended with err, which may be nil.
//
// If wrapped errors have different reasons, the outermost applies. Joined errors get the
// soonest retry of any of them, and a Stale error among them does not keep the others out of
// the condition.
//
// WARNING: the condition's message is err's text. Keep secret values out of your own errors.
func Of(ctx context.Context, err error, opts Options) Outcome {
	o := Outcome{Condition: metav1.Condition{
		Type: cmp.Or(opts.Type, "Ready"), Status: metav1.ConditionTrue, Reason: ReasonReconciled,
	}}
	if err == nil {
		return o
	}
	class, stale := classify(err)
	message := err.Error()
	o.Condition.Status = metav1.ConditionFalse
	o.Condition.Reason = string(class)
	o.Condition.Message = strings.ToValidUTF8(message[:min(len(message), maxMessage)], "")

	if class == fault.Stale || class == fault.OwnerGone {
		o.Condition.Status = metav1.ConditionUnknown
	}
	switch {
	case class == fault.Failed:
		o.Err = err
	case stale:
		o.Result.RequeueAfter = time.Second
	case class == fault.Invalid:
		o.Err = reconcile.TerminalError(err)
	case class == fault.Stalled:
		o.Result.RequeueAfter = 5 * time.Minute
	case class != fault.OwnerGone:
		o.Result.RequeueAfter = cmp.Or(max(opts.RetryAfter, 0), 10*time.Second)
	}
	if logger := logr.FromContextOrDiscard(ctx); class == fault.CredentialLost {
		logger.Error(err, "Waiting for a lost credential")
	} else if o.Err == nil {
		logger.V(1).Info("Waiting", "reason", o.Condition.Reason, "cause", message)
	}
	return o
}

// RequeueBy returns o with a requeue no later than the earliest of times. Pass it each
// secretkit.Result.RecheckAt, for example. It ignores zero times, and requeues after one
// second for a time in the past.
//
// Failed keeps its backoff, and OwnerGone is not requeued. For InvalidInput, the requeue
// replaces the terminal error, so that one bad field does not stop another value from being
// renewed on time.
func (o Outcome) RequeueBy(now time.Time, times ...time.Time) Outcome {
	if o.Condition.Reason == ReasonFailed || o.Condition.Reason == ReasonOwnerGone {
		return o
	}
	for _, at := range times {
		wait := at.Sub(now)
		if wait <= 0 {
			wait = time.Second
		}
		if !at.IsZero() && (o.Result.RequeueAfter == 0 || wait < o.Result.RequeueAfter) {
			o.Result.RequeueAfter = wait
			o.Err = nil
		}
	}
	return o
}

// Record sets o.Condition in conditions, with generation as its observed generation, and
// reports whether the status has to be written. For Stale and OwnerGone it changes nothing,
// because they say nothing about the state of the resource.
func (o Outcome) Record(conditions *[]metav1.Condition, generation int64) (changed bool) {
	if o.Condition.Status == metav1.ConditionUnknown {
		return false
	}
	o.Condition.ObservedGeneration = generation
	return meta.SetStatusCondition(conditions, o.Condition)
}

// PreconditionsNotMet marks your own error as a problem that a user or another controller has
// to fix, such as an input Secret that does not parse. It returns nil if err is nil.
func PreconditionsNotMet(err error) error { return fault.Preconditions.Wrap(err) }

// InvalidInput marks your own error as a problem that only an edit of the resource can fix. It
// returns nil if err is nil.
func InvalidInput(err error) error { return fault.Invalid.Wrap(err) }
