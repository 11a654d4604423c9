package ownership

import (
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
)

// Test for these errors with errors.Is.
var (
	// ErrUnowned means that an existing object has no owner reference and no record of its
	// own. A clone of an owned object counts as unowned.
	ErrUnowned = own.ErrUnowned
	// ErrOwnedByOther means that the object belongs to another owner. It is also returned for
	// a predecessor's object outside the owner's namespace, unless Options.Reclaim is set.
	ErrOwnedByOther = own.ErrOwnedByOther
	// ErrOwnerGone means that the owner is being deleted, or does not exist in the cluster
	// that the clients talk to.
	ErrOwnerGone = fault.ErrOwnerGone
	// ErrStale is the same error as secretkit.ErrStale. It means that a Secret or its owner
	// has changed since it was read. Reconcile again.
	ErrStale = fault.ErrStale
)
