package live

import (
	"errors"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/redact"
)

// ErrNotServed is a 404 that does not tell whether the object exists.
var ErrNotServed = errors.New("a 404 from a proxy or for a kind that is not served")

// isAbsent reports whether err is the API server's 404 for the named object. A 404 from a
// proxy, or for a kind that is not served, does not count.
func isAbsent(err error, name string) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || !errors.As(err, &status) || apierrors.IsUnexpectedServerError(err) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name == name
}

// About converts the error of a request for the named object, so that it satisfies
// apierrors.IsNotFound only if that object is missing.
func About(name string, err error) error {
	if !apierrors.IsNotFound(err) || isAbsent(err, name) {
		return err
	}
	return fmt.Errorf("%w, and not for an absent %q: %s", ErrNotServed, name, err.Error())
}

// masked applies clean to the text and the status of err, because the API server, a webhook
// or a proxy may have quoted a Secret.
func masked(err error, clean func(string) string) error {
	cause := err
	if api := apierrors.APIStatus(nil); errors.As(err, &api) {
		original := api.Status()
		status := original.DeepCopy()
		status.Message = clean(status.Message)
		if status.Details != nil {
			for i := range status.Details.Causes {
				status.Details.Causes[i].Message = clean(status.Details.Causes[i].Message)
			}
		}
		if !reflect.DeepEqual(*status, original) {
			cause = &apierrors.StatusError{ErrStatus: *status}
		}
	}
	return redact.As(clean(err.Error()), cause)
}

func redactor(data ...map[string][]byte) func(string) string {
	return func(text string) string { return redact.Fragments(text, data...) }
}
