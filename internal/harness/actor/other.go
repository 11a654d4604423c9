package actor

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

const otherManager = client.FieldOwner("other-actor")

func isOutput(stored *cluster.Stored) bool { return stored.Made && stored.Flat.Kind == "Secret" }

// updateAsOther acts as another controller: it applies change to each object that
// pick selects. The trace describes the action with does, and uses many in place of
// the names of more than two objects.
func (a *Actors) updateAsOther(does, many string, pick func(*cluster.Stored) bool, change func(client.Client, client.Object) error) error {
	var names []string
	for _, stored := range a.Cluster.All() {
		if !pick(stored) {
			continue
		}
		obj := cluster.Clone(stored.Object)
		names = append(names, stored.Flat.String())
		err := a.act("changing "+stored.Flat.String(), func(admin client.Client) error {
			if err := change(admin, obj); err != nil {
				return err
			}
			return admin.Update(a.Ctx, obj, otherManager)
		})
		if client.IgnoreNotFound(err) != nil && !apierrors.IsConflict(err) {
			return err
		}
	}
	if len(names) > 2 {
		names = []string{many}
	}
	if len(names) > 0 {
		a.Record.EndLine("another actor " + does + " " + strings.Join(names, " and "))
	}
	return nil
}

func mark(_ client.Client, obj client.Object) error {
	obj.SetLabels(withKey(obj.GetLabels(), trace.TheirKey, trace.TheirValue))
	obj.SetAnnotations(withKey(obj.GetAnnotations(), trace.TheirKey, trace.TheirValue))
	return nil
}

// AddKeys adds a label and an annotation to each Secret that the operator created,
// and a data key if the Secret is mutable.
func (a *Actors) AddKeys() error {
	return a.updateAsOther("adds a label, an annotation and a key to", "each of its Secrets", isOutput, func(admin client.Client, obj client.Object) error {
		if secret := cluster.AsSecret(obj); secret.Immutable == nil || !*secret.Immutable {
			secret.Data = withKey(secret.Data, trace.TheirDataKey, []byte(trace.TheirValue))
		}
		return mark(admin, obj)
	})
}

// Touch adds a label and an annotation to every Secret and ConfigMap that is not an
// owner. It changes no data.
func (a *Actors) Touch() error {
	holdsData := func(stored *cluster.Stored) bool {
		return (stored.Flat.Kind == "Secret" || stored.Flat.Kind == "ConfigMap") && !slices.Contains(a.Owners, stored.Flat.ID)
	}
	return a.updateAsOther("adds a label and an annotation to", "each Secret and ConfigMap", holdsData, mark)
}

// AddEntries adds a finalizer to the owners and to the operator's Secrets, and adds
// an owner reference to those Secrets.
func (a *Actors) AddEntries() error {
	pick := func(stored *cluster.Stored) bool {
		return stored.Object.GetDeletionTimestamp() == nil && (isOutput(stored) || slices.Contains(a.Owners, stored.Flat.ID))
	}
	return a.updateAsOther("adds its finalizer or owner reference to", "the owners and their Secrets", pick, func(admin client.Client, obj client.Object) error {
		if !controllerutil.AddFinalizer(obj, trace.TheirKey) || cluster.AsSecret(obj) == nil {
			return nil
		}
		owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: obj.GetNamespace(), Name: trace.TheirOwner}}
		if _, err := controllerutil.CreateOrUpdate(a.Ctx, admin, owner, nil); err != nil {
			return err
		}
		return controllerutil.SetOwnerReference(owner, obj, admin.Scheme())
	})
}
