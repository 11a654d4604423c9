package sim

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A request is what the path and parameters of a call say about its target.
type request struct {
	kind            *kind
	namespace, name string
	status          bool // through the status subresource
	manager         string
	dryRun          bool
	strict          bool // unknown fields are an error

	// What the write has found so far.
	tracked bool            // managedFields are worked out
	sent    client.Object   // the object before the server added to it
	faults  field.ErrorList // to report with those of validation
}

// managerOf returns the field manager of a write that names none.
func managerOf(userAgent string) string {
	name, _, _ := strings.Cut(userAgent, "/")
	return name
}

var defaultManager = managerOf(rest.DefaultKubernetesUserAgent())

// setOptions takes a write's options, given what their validation found.
func (r *request) setOptions(name string, errs field.ErrorList, manager, fieldValidation string, dryRun []string) error {
	if len(errs) > 0 {
		return apierrors.NewInvalid(metav1.SchemeGroupVersion.WithKind(name).GroupKind(), "", errs)
	}
	if manager != "" {
		r.manager = manager
	}
	r.strict = fieldValidation == metav1.FieldValidationStrict
	r.dryRun = len(dryRun) > 0
	return nil
}

func (r *request) setSubresource(name string) error {
	r.status = name == "status"
	switch {
	case r.status && !r.kind.hasStatus:
		return noSuchPath()
	case !r.status && name != "":
		return notSimulated("the " + name + " subresource")
	}
	return nil
}

// checkPath refuses what client-go refuses to send.
func (r request) checkPath() error {
	switch {
	case r.name == "":
		return errors.New("resource name may not be empty")
	case r.kind.namespaced && r.namespace == "":
		return errors.New("an empty namespace may not be set when a resource name is provided")
	}
	if problems := rest.IsValidPathSegmentName(r.name); len(problems) > 0 {
		return fmt.Errorf("invalid resource name %q: %v", r.name, problems)
	}
	return nil
}

// checkBody refuses an object that is not the one in the path.
func (r request) checkBody(obj client.Object) error {
	if obj.GetNamespace() == "" || !r.kind.namespaced {
		obj.SetNamespace(r.namespace)
	}
	if obj.GetNamespace() != r.namespace {
		return apierrors.NewBadRequest("the namespace of the provided object does not match the namespace sent on the request")
	}
	if r.name != "" && obj.GetName() != r.name {
		return apierrors.NewBadRequest(fmt.Sprintf("the name of the object (%s) does not match the name on the URL (%s)", obj.GetName(), r.name))
	}
	return nil
}

func (r request) notFound() error { return apierrors.NewNotFound(r.kind.resource, r.name) }

func (r request) conflict(format string, args ...any) error {
	return apierrors.NewConflict(r.kind.resource, r.name, fmt.Errorf(format, args...))
}

func statusError(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message}}
}

// serverError is how the server reports an error that has no status of its own.
func serverError(err error) *apierrors.StatusError {
	return statusError(http.StatusInternalServerError, metav1.StatusReasonUnknown, err.Error())
}

func notSimulated(what string) error {
	return statusError(http.StatusMethodNotAllowed, metav1.StatusReasonMethodNotAllowed, "sim: "+what+" is not simulated")
}
