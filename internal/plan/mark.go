package plan

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/issued"
	"github.com/secretkit/secretkit/internal/own"
)

// A writerID says for whom a declaration speaks: which share of the record is its own, and which
// of the owner's annotations protects its values.
type writerID struct {
	share          shareID
	manager        string
	formerManagers []string
	// adopts is true if the owner would take over a Secret that was restored from another namespace.
	adopts bool
}

// MarkKey returns the key of the owner's annotation for the Secret.
func (v *Values) MarkKey(owner *own.Owner, secret client.ObjectKey) string {
	if v.writer.share.keysOnly {
		return issued.KeysOnlyKey(owner, secret, v.writer.manager)
	}
	return issued.Key(owner, secret, v.writer.manager)
}

// FormerMarkKeys is like MarkKey for the manager's former names.
func (v *Values) FormerMarkKeys(owner *own.Owner, secret client.ObjectKey) (keys []string) {
	for _, manager := range v.writer.formerManagers {
		keys = append(keys, issued.Key(owner, secret, manager))
	}
	return keys
}

// Mark returns the value that the annotation needs, if the Secret holds a protected value.
func (v *Values) Mark(owner *own.Owner, stored *Secret) (_ issued.Mark, needed bool) {
	for i := range v.Entries {
		e := &v.Entries[i]
		needed = needed || isProtected(e) && stored.has(keysOf(e)[0])
	}
	switch salt := stored.Record.Salt; {
	case !needed || v.Regenerate || len(salt) == 0:
		return issued.Mark{}, false
	case v.writer.share.keysOnly:
		return issued.KeysOnlyMark(owner, stored.Secret, salt), true
	default:
		return issued.MarkOf(owner, stored.Secret, salt, v.writer.manager), true
	}
}
