package live

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/own"
)

// maxAttempts limits how often one call tries to write when it keeps losing races.
const maxAttempts = 10

// Retry calls attempt again for as long as it returns fault.ErrLostRace, and gives up with
// fault.ErrStale. Each attempt has to begin with a live read.
func Retry(attempt func() error) error {
	for range maxAttempts {
		if err := attempt(); !errors.Is(err, fault.ErrLostRace) {
			return err
		}
	}
	return fmt.Errorf("it has %w, %d times running", fault.ErrStale, maxAttempts)
}

// AsRace returns fault.ErrLostRace if a create or an update has failed because another writer
// came first, and err otherwise.
func AsRace(err error, existed bool) error {
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) || apierrors.IsNotFound(err) && existed {
		return fault.ErrLostRace
	}
	return err
}

// NameVerb adds the missing verb to the two errors of the OwnerReferencesPermissionEnforcement
// admission plugin, which do not name it. It returns any other err as it is.
func NameVerb(err error, owner *own.Owner, resource string) error {
	switch {
	case !apierrors.IsForbidden(err):
	case strings.Contains(err.Error(), "on a resource you can't delete"):
		return fmt.Errorf(`%w; the role needs the verb "delete" on %s`, err, resource)
	case strings.Contains(err.Error(), "you can't set finalizers on"):
		return fmt.Errorf(`%w; the role needs the verb "update" on the finalizers subresource of %s`, err, owner.GroupKind().String())
	}
	return err
}
