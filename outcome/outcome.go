// Package outcome turns the error of a reconcile into a condition and the right
// retry, in one call. It knows every error of this library.
//
//	Reason               Cause                                          Retry
//	Reconciled           no error                                       none
//	InvalidInput         a bad name, key, label, policy or setting      none until the resource changes
//	PreconditionsNotMet  a source is mutable, invalid or changed        after Options.RetryAfter
//	CredentialLost       a credential that was issued is absent         after Options.RetryAfter
//	NotOwned             the object is unowned, or another owner's      after Options.RetryAfter
//	Immutable            an immutable Secret or a type has to change    after Options.RetryAfter
//	UnreadableRecord     the record is damaged, or of a newer version   after Options.RetryAfter
//	Stale                a cache lagged, or another writer came first   after a second
//	OwnerGone            the owner is deleted, or being deleted         none
//	Failed               a failed read, an apply conflict, all else     the controller's backoff
//
// Only InvalidInput and Failed are returned to the controller as errors. The
// others are states to wait out, and are logged at debug level.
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

// The reasons of an Outcome's condition.
const (
	ReasonReconciled          = "Reconciled"
	ReasonInvalidInput        = string(fault.Invalid)
	ReasonPreconditionsNotMet = string(fault.Preconditions)
	ReasonCredentialLost      = string(fault.CredentialLost)
	ReasonNotOwned            = string(fault.NotOwned)
	ReasonImmutable           = string(fault.Immutable)
	ReasonUnreadableRecord    = string(fault.UnreadableRecord)
	ReasonStale               = string(fault.Stale)
	ReasonOwnerGone           = string(fault.OwnerGone)
	ReasonFailed              = string(fault.Failed)
)

// maxMessage is the limit that CRDs put on a condition's message.
const maxMessage = 32768

// Options adjusts an Outcome.
type Options struct {
	// Type is the condition's type. Empty means "Ready".
	Type string
	// RetryAfter is how long to wait for someone else to put things right.
	// Zero or less means 10 seconds.
	RetryAfter time.Duration
}

// Outcome is how a reconcile ends: record Condition, and return Result and Err.
type Outcome struct {
	Result    reconcile.Result
	Err       error
	Condition metav1.Condition
}

// Of returns the outcome of a reconcile that ended with err, which may be nil.
// The outermost class counts. Joined errors get the soonest retry of any of them,
// and a lost race among them does not keep the others out of the condition.
// The condition's message is err's text, so keep values out of your own errors.
func Of(ctx context.Context, err error, opts Options) Outcome {
	o := Outcome{Condition: metav1.Condition{
		Type: cmp.Or(opts.Type, "Ready"), Status: metav1.ConditionTrue, Reason: ReasonReconciled,
	}}
	if err == nil {
		return o
	}
	class, stale := classify(err)
	message := err.Error()
	o.Condition.Status, o.Condition.Reason = metav1.ConditionFalse, string(class)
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
	case class != fault.OwnerGone:
		o.Result.RequeueAfter = cmp.Or(max(opts.RetryAfter, 0), 10*time.Second)
	}
	if o.Err == nil {
		logr.FromContextOrDiscard(ctx).V(1).Info("Waiting", "reason", o.Condition.Reason, "cause", message)
	}
	return o
}

// RequeueBy returns o with a requeue no later than the earliest of the times, such as each
// Result.RecheckAt. Zero times are passed over, and one that has passed means in a second.
//
// A failure keeps its backoff. InvalidInput gets the requeue in place of its terminal error,
// so that one bad field does not keep another value from coming due.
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
			o.Result.RequeueAfter, o.Err = wait, nil
		}
	}
	return o
}

// Record sets the condition in a status, for the generation that was reconciled,
// and reports whether the status has to be written. Stale and OwnerGone say
// nothing about the resource, and leave the conditions as they are.
func (o Outcome) Record(conditions *[]metav1.Condition, generation int64) (changed bool) {
	if o.Condition.Status == metav1.ConditionUnknown {
		return false
	}
	o.Condition.ObservedGeneration = generation
	return meta.SetStatusCondition(conditions, o.Condition)
}

// PreconditionsNotMet marks an error of your own as one that another actor has
// to put right, such as a source whose content does not parse. Nil stays nil.
func PreconditionsNotMet(err error) error { return fault.Preconditions.Wrap(err) }

// InvalidInput marks an error of your own as one that only an edit of the
// resource can put right. Nil stays nil.
func InvalidInput(err error) error { return fault.Invalid.Wrap(err) }
