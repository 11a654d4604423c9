package secretkit

import (
	"errors"
	"fmt"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
)

// Errors to test for with errors.Is. Package outcome gives each its retry.
var (
	// ErrStale says that the Secret or its owner has moved on since it was read.
	// Reconcile again.
	ErrStale = live.ErrStale
	// ErrImmutable says that the data of an immutable Secret, or a Secret's type,
	// would have to change. The metadata has been brought up to date, and nothing
	// has been deleted.
	ErrImmutable = fault.Immutable.Errorf("cannot be changed in place")
	// ErrCredentialLost says that a key in Secret.Issued is not stored.
	ErrCredentialLost = fault.CredentialLost.Errorf("was issued and is no longer stored")
)

var errAbsent = errors.New("does not exist")

// about names the Secret in an error. Nil stays nil.
func about(key client.ObjectKey, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("secret %s: %w", key, err)
}

func stale(key client.ObjectKey) error { return fmt.Errorf("secret %s %w", key, ErrStale) }
