package outcome

import (
	"errors"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/secretkit/secretkit/internal/fault"
)

// classify returns the class that becomes the condition's reason. stale reports whether err,
// or any error joined into it, is a Stale error.
func classify(err error) (class fault.Class, stale bool) {
	for e := err; e != nil; e = errors.Unwrap(e) {
		if c, ok := e.(fault.Classed); ok { //nolint:errorlint // errors.As would look past a join
			return c.FaultClass(), c.FaultClass() == fault.Stale
		}
		// Of joined errors, pick the class with the highest priority. One error must not
		// prevent the retry of another, and a Stale error must not hide a failure.
		for _, part := range joined(e) {
			partClass, partStale := classify(part)
			if class == "" || priority[partClass] > priority[class] {
				class = partClass
			}
			stale = stale || partStale
		}
		if class != "" {
			return class, stale
		}
	}
	if class, ok := fault.ClassOf(err); ok {
		return class, class == fault.Stale
	}
	// A server-side apply conflict is not Stale. It lasts until a field manager gives up the
	// field.
	if apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return fault.Stale, true
	}
	return fault.Failed, false
}

// priority ranks the classes of joined errors. The classes that are retried after
// Options.RetryAfter are not listed, so they rank zero.
var priority = map[fault.Class]int{fault.Failed: 1, fault.Stalled: -1, fault.Invalid: -2, fault.Stale: -3, fault.OwnerGone: -4}

var joinType = reflect.TypeOf(errors.Join(errors.ErrUnsupported))

// joined returns the separate errors that err joins. An error that fmt.Errorf made with two %w
// verbs counts as a single error.
func joined(err error) []error {
	switch e := err.(type) { //nolint:errorlint // classify does the unwrapping
	case utilerrors.Aggregate:
		return e.Errors()
	case interface{ Unwrap() []error }:
		if reflect.TypeOf(err) == joinType {
			return e.Unwrap()
		}
	}
	return nil
}
