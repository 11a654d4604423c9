package role_test

import (
	"os"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/role"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var plane controlplane.Shared

func TestMain(m *testing.M) {
	code := m.Run()
	plane.Stop()
	os.Exit(code)
}

func one(items ...string) *rapid.Generator[string] { return rapid.SampledFrom(items) }

func some(least int, items ...string) *rapid.Generator[[]string] {
	return rapid.SliceOfN(one(items...), least, 2)
}

func TestARoleAllowsWhatTheRealServerAllows(t *testing.T) {
	genRole := rapid.Custom(func(t *rapid.T) rbacv1.Role {
		return rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: one("", "shop").Draw(t, "namespace")}, Rules: []rbacv1.PolicyRule{{
			Verbs: some(1, "get", "list", "*").Draw(t, "verbs"), APIGroups: some(1, "", "apps", "*").Draw(t, "groups"),
			Resources: some(1, "secrets", "secrets/status", "*/status", "secrets/*", "*").Draw(t, "resources"), ResourceNames: some(0, "db").Draw(t, "names"),
		}}}
	})
	for seed := range 4 {
		roles := rapid.SliceOfN(genRole, 3, 3).Example(seed)
		user, err := client.New(plane.Get(t).As(t, roles...), client.Options{})
		if err != nil {
			t.Fatal(err)
		}
		rapid.Check(t, func(t *rapid.T) {
			asked := authorizationv1.ResourceAttributes{
				Verb: one("get", "list", "delete").Draw(t, "verb"), Group: one("", "apps").Draw(t, "group"), Resource: one("secrets", "pods").Draw(t, "resource"),
				Subresource: one("", "status").Draw(t, "subresource"), Namespace: one("", "shop", "bank").Draw(t, "namespace"), Name: one("", "db", "web").Draw(t, "name"),
			}
			review := &authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &asked}}
			if err := user.Create(t.Context(), review); err != nil {
				t.Fatal(err)
			}
			req := role.Request{
				Verb: asked.Verb, GroupResource: schema.GroupResource{Group: asked.Group, Resource: asked.Resource},
				Subresource: asked.Subresource, Namespace: asked.Namespace, Name: asked.Name,
			}
			if got := (role.Manifests{Roles: roles}).Role().Allows(req); got != review.Status.Allowed {
				t.Fatalf("Allows returns %t under %v", got, roles)
			}
		})
	}
}

func TestBindingsChooseTheRoles(t *testing.T) {
	granting := func(verb string) rbacv1.Role {
		return rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Name: verb}, Rules: []rbacv1.PolicyRule{{Verbs: []string{verb}, APIGroups: []string{""}, Resources: []string{"*"}}}}
	}
	for name, tc := range map[string]struct {
		bound, in, verb, namespace string
		aggregated, want           bool
	}{
		"the bound role":                       {bound: "get", verb: "get", want: true},
		"a role for users":                     {bound: "get", verb: "delete"},
		"a ClusterRole in one namespace":       {bound: "get", in: "shop", verb: "get", namespace: "shop", want: true},
		"the same, in another":                 {bound: "get", in: "shop", verb: "get", namespace: "bank"},
		"a role that may be aggregated":        {bound: "get", verb: "delete", aggregated: true, want: true},
		"a built-in role, which may allow all": {bound: "cluster-admin", verb: "escalate", want: true},
	} {
		binding := rbacv1.RoleBinding{ObjectMeta: metav1.ObjectMeta{Namespace: tc.in}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: tc.bound}}
		m := role.Manifests{Roles: []rbacv1.Role{granting("get"), granting("delete")}, Bindings: []rbacv1.RoleBinding{binding}, Aggregated: tc.aggregated}
		if got := m.Role().Allows(role.Request{Verb: tc.verb, GroupResource: schema.GroupResource{Resource: "secrets"}, Namespace: tc.namespace}); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
