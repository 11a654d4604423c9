package explore

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
)

// protects reports whether the password must not be generated twice.
func (s spec) protects() bool {
	return (s.Staged || s.Update == policy.None) && !s.Regenerate && !s.Object
}

// Patch is only for the owner's annotations.
func (c cachedClient) Patch(ctx context.Context, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
	w, key := c.world, client.ObjectKeyFromObject(obj)
	f := c.take("patch", key, writeFates)
	if f == fails {
		return errLost
	}
	var before, after database
	_ = w.homeAPI.Get(ctx, key, &before) // If it is absent, the patch fails.
	err := c.Client.Patch(ctx, obj, patch, opts...)
	if err == nil {
		must(w.homeAPI.Get(ctx, key, &after))
		if w.owner != nil && w.owner.UID == after.UID {
			w.owner = &after
		}
		others := maps.Clone(after.Annotations)
		maps.DeleteFunc(others, func(key, _ string) bool { return strings.HasPrefix(key, "secretkit/issued.") })
		w.expect(len(others) == 0 && before.Spec == after.Spec && before.Status == after.Status, onlyOurs, "a patch changes more of the owner than its marks")
		w.expect(before.DeletionTimestamp == nil, neverAgain, "an owner that is being deleted is patched")
		w.expect(before.UID == c.owner.UID, neverAgain, "another owner of that name is patched")
	}
	if f != succeeds {
		return errLost
	}
	return err
}

// deleteSecret is a person's mistake. It returns a backup.
func (w *world) deleteSecret(key client.ObjectKey) *corev1.Secret {
	backup := w.secret(key)
	must(w.api.Delete(ctx, backup))
	w.lost[key] = true
	backup.UID, backup.ResourceVersion, backup.OwnerReferences = "", "", nil
	return backup
}

// waitsForItsSecret leaves out a Secret that may be generated anew while it is being recreated.
// Recreate tells the new one by its salt, and here all salts are the same.
func waitsForItsSecret(first, edited spec) bool {
	return first.protects() && !first.Guest && (edited.protects() || !edited.Recreate)
}

// ownerIsRestoredFirst has the operator run between the two halves of a restore.
func ownerIsRestoredFirst(w *world, first, edited spec) [2]func() error {
	w.settleOn(first)
	backup, annotations, issued := w.deleteSecret(first.key()), w.owner.Annotations, maps.Clone(w.issued)
	w.deleteOwner()
	w.releaseOwner()
	w.createOwner("db", edited)
	w.owner.Annotations, w.issued = annotations, issued
	must(w.homeAPI.Update(ctx, w.owner))
	a, b := w.pair(edited)
	return [2]func() error{a.reconcile, b.after("the Secret is restored", func() {
		if w.api.Create(ctx, backup) == nil {
			w.history[first.key()] = append(w.history[first.key()], w.secret(first.key()))
		}
	})}
}

// checkLoss is for the end of a call that ensures the Secret.
func (a *actor) checkLoss(key client.ObjectKey, res secretkit.Result, err error) {
	w, s := a.world, specOf(a.owner)
	w.expect(!errors.Is(err, secretkit.ErrCredentialLost) || w.lost[key] || s.Issued, neverAgain, "a credential counts as lost that nobody has lost")
	if err == nil && s.protects() && w.owner != nil && w.owner.UID == a.owner.UID && w.secret(key) != nil {
		w.issued[key] = res.Data["password"]
	}
}

// checkCreation is for a Secret that is created, and not from a copy.
func (a *actor) checkCreation(key client.ObjectKey, created *corev1.Secret) {
	w := a.world
	issued := w.issued[key]
	w.expect(!w.lost[key] || !specOf(a.owner).protects() || issued == nil || bytes.Equal(issued, created.Data["password"]), neverAgain, "a password that was handed out is generated again")
}
