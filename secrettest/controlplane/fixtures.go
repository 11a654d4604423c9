package controlplane

import (
	"context"
	"testing"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/secretkit/secretkit/internal/documents"
)

// Namespace creates a namespace with a fresh name.
func (c *ControlPlane) Namespace(t testing.TB) string {
	t.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	require(t, c.builtin(t).Create(t.Context(), ns))
	return ns.Name
}

// builtin returns a client that knows the built-in kinds, whatever the scheme.
func (c *ControlPlane) builtin(t testing.TB) client.Client {
	t.Helper()
	cl, err := client.New(c.Config, client.Options{Mapper: c.Client.RESTMapper()})
	require(t, err)
	return cl
}

// Create creates the objects of a YAML file, and refuses unknown fields.
// Namespaced objects that name no namespace go into the given one.
func (c *ControlPlane) Create(t testing.TB, namespace, file string) {
	t.Helper()
	for _, obj := range readObjects(t, file) {
		if obj.GetNamespace() == "" {
			obj.SetNamespace(namespace) // the client drops it for other kinds
		}
		if err := c.Client.Create(t.Context(), obj, client.FieldValidation("Strict")); err != nil {
			t.Fatalf("%s: %v", file, err)
		}
	}
}

// AsRole returns the config of a new user who has exactly the roles in a YAML
// file, such as controller-gen's role.yaml: each ClusterRole everywhere, and
// each Role in its namespace, which is created if need be.
func (c *ControlPlane) AsRole(t testing.TB, file string) *rest.Config {
	t.Helper()
	var roles []rbacv1.Role
	for _, obj := range readObjects(t, file) {
		if kind := obj.GetKind(); kind == "Role" || kind == "ClusterRole" {
			var role rbacv1.Role
			require(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, &role))
			if kind == "Role" && role.Namespace == "" {
				t.Fatalf("%s: Role %s names no namespace", file, role.Name)
			}
			roles = append(roles, role)
		}
	}
	if len(roles) == 0 {
		t.Fatalf("%s holds no Role or ClusterRole", file)
	}
	return c.As(t, roles...)
}

// As returns the config of a new user who has exactly these roles' rules.
// A role with no namespace holds everywhere.
func (c *ControlPlane) As(t testing.TB, roles ...rbacv1.Role) *rest.Config {
	t.Helper()
	name := "user-" + rand.String(8)
	for _, role := range roles {
		c.grant(t, name, role)
	}
	c.users.Lock()
	defer c.users.Unlock()
	user, err := c.Env.AddUser(envtest.User{Name: name}, &rest.Config{QPS: -1})
	require(t, err)
	return user.Config()
}

// grant binds the role's rules to the user, and waits until they take effect.
func (c *ControlPlane) grant(t testing.TB, user string, role rbacv1.Role) {
	t.Helper()
	cl, name := c.builtin(t), "role-"+rand.String(8)
	// A rule for a kind that does not exist shows when this binding is in force.
	probe := rbacv1.PolicyRule{APIGroups: []string{name}, Resources: []string{"probes"}, Verbs: []string{"get"}}
	meta := metav1.ObjectMeta{Name: name}
	require(t, cl.Create(t.Context(), &rbacv1.ClusterRole{ObjectMeta: meta, Rules: append([]rbacv1.PolicyRule{probe}, role.Rules...)}))

	subjects, ref := []rbacv1.Subject{{Kind: "User", Name: user}}, rbacv1.RoleRef{Kind: "ClusterRole", Name: name}
	if meta.Namespace = role.Namespace; meta.Namespace == "" {
		require(t, cl.Create(t.Context(), &rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}))
	} else {
		ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: meta.Namespace}}
		require(t, client.IgnoreAlreadyExists(cl.Create(t.Context(), ns)))
		require(t, cl.Create(t.Context(), &rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: ref}))
	}
	require(t, wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               user,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: meta.Namespace, Group: name, Resource: "probes", Verb: "get"},
		}}
		err := cl.Create(ctx, review)
		return review.Status.Allowed, err
	}))
}

func readObjects(t testing.TB, file string) []*unstructured.Unstructured {
	t.Helper()
	decoded, err := documents.ReadFile(file)
	require(t, err)
	var objects []*unstructured.Unstructured
	for _, document := range decoded {
		fields, _ := document.Value.(map[string]any)
		obj := &unstructured.Unstructured{Object: fields}
		if obj.GetKind() == "" {
			t.Fatalf("%s: line %d: not a Kubernetes object; expected apiVersion, kind and metadata", file, document.Line)
		}
		objects = append(objects, obj)
	}
	return objects
}
