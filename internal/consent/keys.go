package consent

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
)

const maxKeysShown = 20

// ErrNoKey is for a Secret that the referrer may use, and whose data lacks the key.
func ErrNoKey(secret client.ObjectKey, data map[string][]byte, key string) error {
	return fault.Preconditions.Errorf("secret %s: key %.260q is absent; the Secret has %s", secret, key, keysPresent(data, key))
}

// keysPresent lists the first few keys of data. A key that differs from wanted only in case
// comes first.
func keysPresent(data map[string][]byte, wanted string) string {
	keys := slices.Sorted(maps.Keys(data))
	if i := slices.IndexFunc(keys, func(k string) bool { return strings.EqualFold(k, wanted) }); i > 0 {
		keys = slices.Concat(keys[i:i+1], keys[:i], keys[i+1:])
	}
	switch {
	case len(keys) == 0:
		return "no keys"
	case len(keys) > maxKeysShown:
		return fmt.Sprintf("%q and %d more", keys[:maxKeysShown], len(keys)-maxKeysShown)
	}
	return fmt.Sprintf("%q", keys)
}
