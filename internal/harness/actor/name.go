package actor

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// TakeName creates a Secret with the name that the operator is about to use. Another
// owner controls the Secret, because a correct operator may adopt an unowned one.
func (a *Actors) TakeName(id state.ID, wanted map[string][]byte) error {
	if a.takenName.Name != "" || id.Name == "" || a.Cluster.Get(id) != nil || a.sources[id] != nil {
		return nil
	}
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: trace.TheirOwner}}
	secret := &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Namespace: id.Namespace, Name: id.Name, Labels: map[string]string{trace.TheirKey: trace.TheirValue}},
		Data:       map[string][]byte{trace.TheirDataKey: []byte(trace.TheirValue)},
	}
	for key := range wanted {
		secret.Data[key] = []byte(trace.TheirValue)
	}
	err := a.act("creating another owner's Secret", func(admin client.Client) error {
		if admin.Create(a.Ctx, owner) != nil {
			return nil // The operator's own create will report the problem with the namespace.
		}
		secret.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, corev1.SchemeGroupVersion.WithKind("ConfigMap"))}
		err := admin.Create(a.Ctx, cluster.Clone(secret), otherManager)
		if apierrors.IsInvalid(err) {
			return cluster.Remove(a.Ctx, admin, owner)
		}
		return err
	})
	if err == nil && a.Cluster.Get(id) != nil {
		a.takenName = id
		a.Cluster.Claim(trace.Claim{Object: state.Flatten(secret), Taken: true})
		a.Record.Note("another owner TAKES the name of " + id.String())
	}
	return err
}

func (a *Actors) releaseName() error {
	if a.takenName.Name == "" {
		return nil
	}
	owner := state.ID{Kind: "ConfigMap", Namespace: a.takenName.Namespace, Name: trace.TheirOwner}
	err := cmp.Or(a.remove(a.takenName), a.remove(owner))
	a.Cluster.Claim(trace.Claim{Object: state.Object{ID: a.takenName}})
	a.takenName = state.ID{}
	return err
}
