package secretkit

import (
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
)

// Test for these errors with [errors.Is]. Package outcome chooses the right retry for each.
var (
	// ErrStale means that the Secret or its owner has changed since it was read. Reconcile
	// again.
	ErrStale = live.ErrStale
	// ErrImmutable means that the data of an immutable Secret, or the type of a Secret,
	// would have to change. The metadata has been updated, and nothing has been deleted.
	ErrImmutable = fault.Immutable.Errorf("cannot be changed in place")
	// ErrCredentialLost means that a value that may be in use is missing or blank, and that
	// nothing was written. The message says how to allow a new value.
	ErrCredentialLost = fault.CredentialLost.Errorf("was issued and is no longer stored")
)

var errAbsent = errors.New("does not exist")

// wrapSecretError adds the Secret's name to err. It returns nil if err is nil.
func wrapSecretError(key client.ObjectKey, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("secret %s: %w", key, err)
}

func staleError(key client.ObjectKey) error { return fmt.Errorf("secret %s %w", key, ErrStale) }
