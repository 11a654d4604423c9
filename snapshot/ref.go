package snapshot

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/consent"
	"github.com/secretkit/secretkit/internal/fault"
)

// Ref refers to one key of a Secret.
type Ref struct {
	// Namespace defaults to the referrer's. Any other namespace requires ReadOptions.Consent or Allow.
	Namespace string
	Name      string
	Key       string
	// Optional allows the Secret or the key to be absent, or the Secret to be refused. A Secret
	// that exists must still pass every other check, and a failed read is still an error.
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

// validate checks a Ref whose namespace has been defaulted.
func (r Ref) validate(referrer client.Object, opts *ReadOptions) error {
	if err := opts.permit(referrer, r.secret()); err != nil {
		return err
	}
	switch {
	case r.Key == "":
		return fmt.Errorf("names no key of secret %s", r.secret())
	case len(validation.IsConfigMapKey(r.Key)) > 0:
		return fmt.Errorf("%.260q cannot be a key of secret %s: use up to 253 letters, digits, '-', '_' and '.'", r.Key, r.secret())
	}
	return nil
}

// permit returns an error unless the operator lets the referrer name the Secret.
func (o *ReadOptions) permit(referrer client.Object, secret client.ObjectKey) error {
	switch err := consent.ValidateKey(secret); {
	case err != nil, secret.Namespace == referrer.GetNamespace():
		return err
	case o.Allow != nil && !o.Allow(secret):
		return fmt.Errorf("secret %s is outside the referrer's namespace, and the operator does not permit that (ReadOptions.Allow)", secret)
	case o.Allow == nil && o.Consent == nil:
		return consent.ErrNotAsked(secret)
	}
	return nil
}
