package outcome

import (
	"errors"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"

	"github.com/secretkit/secretkit/internal/fault"
)

// classify returns the class that the condition names, and whether a race was lost beside it.
func classify(err error) (class fault.Class, stale bool) {
	for e := err; e != nil; e = errors.Unwrap(e) {
		if c, ok := e.(fault.Classed); ok { //nolint:errorlint // errors.As would look past a join
			return c.FaultClass(), c.FaultClass() == fault.Stale
		}
		// One failure must not cost another its retry, nor a lost race hide a failure.
		for _, part := range joined(e) {
			partClass, partStale := classify(part)
			if class == "" || urgency[partClass] > urgency[class] {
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
	// A conflict of server-side apply lasts until someone gives the field up.
	if apierrors.IsConflict(err) && !apierrors.HasStatusCause(err, metav1.CauseTypeFieldManagerConflict) {
		return fault.Stale, true
	}
	return fault.Failed, false
}

// urgency is zero for the classes that are waited out.
var urgency = map[fault.Class]int{fault.Failed: 1, fault.Invalid: -1, fault.Stale: -2, fault.OwnerGone: -3}

var joinType = reflect.TypeOf(errors.Join(errors.ErrUnsupported))

// joined returns the separate failures in err. An error made with two %w is one.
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
