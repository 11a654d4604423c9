package explore

import (
	"bytes"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const copySuffix = "-secretkit-copy"

func copyKey(key client.ObjectKey) client.ObjectKey {
	return client.ObjectKey{Namespace: key.Namespace, Name: key.Name + copySuffix}
}

// originalKey undoes copyKey, and returns any other key as it is.
func originalKey(key client.ObjectKey) client.ObjectKey {
	return client.ObjectKey{Namespace: key.Namespace, Name: strings.TrimSuffix(key.Name, copySuffix)}
}

func sameContent(a, b *corev1.Secret) bool {
	return a != nil && b != nil && maps.EqualFunc(a.Data, b.Data, bytes.Equal) && maps.Equal(a.Labels, b.Labels)
}

// checkRecreation is for the writes that only Recreate makes, and reports whether this was one.
// The creation of the replacement is not: that counts as an update of the copy.
func (a *actor) checkRecreation(key client.ObjectKey, before, after *corev1.Secret, current bool) bool {
	w := a.world
	original := originalKey(key)
	isCopy := key != original
	switch {
	case a.task != ensuring || !specOf(a.owner).Recreate && !specOf(a.owner).Copy:
		return false
	case isCopy && after != nil:
		w.expect(sameContent(after, a.read[original].secret), guarded, "a copy lacks something of the original")
	case isCopy:
		w.expect(w.secret(original) != nil || !a.read[original].ownerLives(), guarded, "a copy is deleted while the original is absent")
	case after == nil:
		w.expect(sameContent(before, w.secret(copyKey(key))), guarded, "the original is deleted with no copy of it")
		w.expect(current, currentOwner, "an old copy of the owner deletes the original")
	default:
		return false
	}
	return true
}
