package snapshot

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

// Ref refers to one key of a Secret.
type Ref struct {
	// Namespace defaults to the referrer's. Any other namespace requires ReadOptions.Allow.
	Namespace string
	Name      string
	Key       string
	// Optional allows the Secret or the key to be absent. A Secret that exists must still pass
	// every other check, and a failed read is still an error.
	Optional bool
	// Type, if set, is the type that the Secret must have.
	Type corev1.SecretType
}

// FromSelector returns the Ref for a selector, in the referrer's namespace.
func FromSelector(s corev1.SecretKeySelector) Ref {
	return Ref{Name: s.Name, Key: s.Key, Optional: s.Optional != nil && *s.Optional}
}

func (r Ref) secret() client.ObjectKey {
	return client.ObjectKey{Namespace: r.Namespace, Name: r.Name}
}

// preconditionErr returns a PreconditionsNotMet error about the key that r refers to.
func (r Ref) preconditionErr(format string, args ...any) error {
	return fault.Preconditions.Errorf("secret %s: key %q %w", r.secret(), r.Key, fmt.Errorf(format, args...))
}

// validate checks a Ref whose namespace has been defaulted. home is the referrer's namespace.
func (r Ref) validate(home string, allow func(client.ObjectKey) bool) error {
	switch {
	case r.Name == "":
		return errors.New("names no Secret")
	case len(validation.IsDNS1123Subdomain(r.Name)) > 0:
		return fmt.Errorf("%.260q is not a Secret's name: use up to 253 lower-case letters, digits, '-' and '.'", r.Name)
	case r.Namespace == "":
		return fmt.Errorf("secret %s needs a namespace, since the referrer has none", r.Name)
	case len(validation.IsDNS1123Label(r.Namespace)) > 0:
		return fmt.Errorf("%.70q is not a namespace's name: use up to 63 lower-case letters, digits and '-'", r.Namespace)
	case r.Key == "":
		return fmt.Errorf("names no key of secret %s", r.secret())
	case len(validation.IsConfigMapKey(r.Key)) > 0:
		return fmt.Errorf("%.260q cannot be a key of secret %s: use up to 253 letters, digits, '-', '_' and '.'", r.Key, r.secret())
	case r.Namespace != home && (allow == nil || !allow(r.secret())):
		return fmt.Errorf("secret %s is outside the referrer's namespace, and the operator does not permit that (ReadOptions.Allow)", r.secret())
	}
	return nil
}
