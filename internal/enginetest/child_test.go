package enginetest

import (
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metav1ac "k8s.io/client-go/applyconfigurations/meta/v1"
	rbacv1ac "k8s.io/client-go/applyconfigurations/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/ownership"
)

func TestNamespaceOfAClusterScopedObjectIsIgnored(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	roleOf := func(w *world) *rbacv1.ClusterRole {
		return &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}}
	}
	configOf := func(w *world) *rbacv1ac.ClusterRoleApplyConfiguration {
		return rbacv1ac.ClusterRole(w.name).WithNamespace(w.owner.Namespace)
	}
	for name, c := range map[string]struct {
		write func(*world)
		// store writes an object that got its owner as if it had a namespace.
		store func(*world, *rbacv1.ClusterRole) error
	}{
		"EnsureObject": {func(w *world) {
			role := roleOf(w)
			_, err := w.EnsureObject(ctx, w.owner, role, ownership.Options{}, func() error {
				role.Namespace = w.owner.Namespace
				return nil
			})
			must(w.t, err)
		}, func(w *world, role *rbacv1.ClusterRole) error { return w.api.Create(ctx, role) }},
		"OwnConfig": {func(w *world) {
			config := configOf(w)
			_, err := w.OwnConfig(ctx, w.owner, config, ownership.Options{})
			must(w.t, err)
			must(w.t, w.api.Apply(ctx, config, client.FieldOwner("operator")))
		}, func(w *world, role *rbacv1.ClusterRole) error {
			config := configOf(w).WithLabels(role.Labels).WithAnnotations(role.Annotations)
			ref := role.OwnerReferences[0]
			config.WithOwnerReferences(metav1ac.OwnerReference().WithAPIVersion(ref.APIVersion).WithKind(ref.Kind).WithName(ref.Name).WithUID(ref.UID).WithController(true))
			return w.api.Apply(ctx, config, client.FieldOwner("operator"))
		}},
	} {
		for state, stored := range map[string]bool{"new": false, "stored with an owner reference": true} {
			t.Run(name+"/"+state, func(t *testing.T) {
				w := newWorld(t)
				if stored {
					role := roleOf(w)
					_, err := ownership.SetInheritedDataAndOwnership(w.owner, role, w.api.Scheme(), ownership.Options{})
					must(t, err)
					must(t, c.store(w, role))
				}
				var first, second rbacv1.ClusterRole
				for _, role := range []*rbacv1.ClusterRole{&first, &second} {
					c.write(w)
					must(t, w.api.Get(ctx, client.ObjectKey{Name: w.name}, role))
					same(t, "owner references", nil, role.OwnerReferences)
				}
				same(t, "owner label", string(w.owner.UID), first.Labels[ownership.Label])
				same(t, "after the second call", first, second)
			})
		}
	}
}
