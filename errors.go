package secretkit

import (
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/plan"
)

// Test for these errors with [errors.Is]. Package outcome chooses the right retry for each.
var (
	// ErrStale means that the Secret or its owner has changed since it was read. Reconcile
	// again.
	ErrStale = fault.ErrStale
	// ErrUnreachable means that the cluster of a Writer from [Writer.In] has not answered. Nothing
	// is known of its objects, and a write may or may not have arrived.
	ErrUnreachable = fault.ErrUnreachable
	// ErrImmutable means that the data of an immutable Secret, or the type of a Secret,
	// would have to change. The metadata has been updated, and nothing has been deleted.
	ErrImmutable = plan.ErrImmutable
	// ErrCredentialLost means that a value that may be in use is missing or blank, and that
	// nothing was written. The message says how to allow a new value.
	ErrCredentialLost = plan.ErrCredentialLost
)
