// Package consent reads a Secret on behalf of a referrer, if the Secret's namespace agrees. Reads,
// supplied values and copies all go through it, so that a refusal looks the same everywhere.
package consent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/glob"
	"github.com/secretkit/secretkit/internal/record"
)

// A Reference leads from a referrer to a Secret.
type Reference struct {
	Referrer client.Object
	Secret   client.ObjectKey
	// Ask is called if the two are in different namespaces. Nil means that the operator has
	// permitted the reference by itself.
	Ask func(context.Context, client.Reader) (agrees bool, _ error)
}

// ValidateKey returns an error unless a Secret can have this namespace and name.
func ValidateKey(secret client.ObjectKey) error {
	switch {
	case secret.Name == "":
		return errors.New("names no Secret")
	case len(validation.IsDNS1123Subdomain(secret.Name)) > 0:
		return fmt.Errorf("%.260q is not a Secret's name: use up to 253 lower-case letters, digits, '-' and '.'", secret.Name)
	case secret.Namespace == "":
		return fmt.Errorf("secret %s needs a namespace, since the referrer has none", secret.Name)
	case len(validation.IsDNS1123Label(secret.Namespace)) > 0:
		return fmt.Errorf("%.70q is not a namespace's name: use up to 63 lower-case letters, digits and '-'", secret.Namespace)
	}
	return nil
}

// ErrNotAsked is for a reference across namespaces in an operator that has no way to ask for consent.
func ErrNotAsked(secret client.ObjectKey) error {
	return fmt.Errorf("secret %s is outside the referrer's namespace, and the operator does not permit that (it sets no Consent)", secret)
}

// An Answer is what a referrer may have of a Secret.
type Answer struct {
	// Secret is nil if it is missing or refused.
	Secret *corev1.Secret
	// Absent is the error to report then. It does not tell the two apart, and does not satisfy
	// apierrors.IsNotFound, which callers drop without a condition or a retry.
	Absent error
	// Refused is true if the Secret exists. The referrer must not learn that.
	Refused bool
}

// Fetch asks for consent and reads the Secret, both through a reader that returns each object as
// it first saw it. It does both whatever either finds, so that no error shows whether the Secret
// exists.
func (r Reference) Fetch(ctx context.Context, reader client.Reader) (Answer, error) {
	secret := &corev1.Secret{}
	readErr := reader.Get(ctx, r.Secret, secret)
	if client.IgnoreNotFound(readErr) != nil {
		return Answer{}, fmt.Errorf("reading secret %s: %w", r.Secret, readErr)
	}
	if r.Ask == nil || r.Secret.Namespace == r.Referrer.GetNamespace() {
		if readErr != nil {
			return Answer{Absent: fault.Preconditions.Errorf("secret %s: %s; create it, or refer to another", r.Secret, readErr.Error())}, nil
		}
		return Answer{Secret: secret}, nil
	}
	agrees, err := r.Ask(ctx, reader)
	switch {
	case isMissingObject(err): // A hook that returns its read's error has found no grant.
	case apierrors.IsNotFound(err): // Callers would drop it if it were wrapped.
		return Answer{}, fmt.Errorf("finding out whether secret %s is shared: %s", r.Secret, err.Error())
	case err != nil:
		return Answer{}, fmt.Errorf("finding out whether secret %s is shared: %w", r.Secret, err)
	case agrees && readErr == nil:
		return Answer{Secret: secret}, nil
	}
	who := r.Referrer.GetNamespace()
	if who == "" {
		who = "/" + r.Referrer.GetName()
	}
	return Answer{Refused: readErr == nil, Absent: fault.Preconditions.Errorf(
		"secret %s does not exist, or is not shared with %q; its namespace has to agree, for example with the annotation %s", r.Secret, who, record.SharedWith)}, nil
}

// isMissingObject is false for a 404 from a proxy, or for a kind that is not served.
func isMissingObject(err error) bool {
	var status apierrors.APIStatus
	if !apierrors.IsNotFound(err) || apierrors.IsUnexpectedServerError(err) || !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return details != nil && details.Name != ""
}

// Lists reports whether the value of the annotation [record.SharedWith] names the referrer.
func Lists(annotation string, referrer client.Object) bool {
	items := strings.FieldsFunc(annotation, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	return slices.ContainsFunc(items, func(item string) bool {
		namespace, name, named := strings.Cut(item, "/")
		return glob.Match(namespace, referrer.GetNamespace()) && (!named || glob.Match(name, referrer.GetName()))
	})
}
