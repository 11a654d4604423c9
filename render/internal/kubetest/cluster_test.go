package kubetest_test

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var shared controlplane.Shared

func TestMain(m *testing.M) {
	defer shared.Stop()
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// eventually waits for the API server to load a client CA or a role.
func eventually(t *testing.T, try func() error) {
	t.Helper()
	var last error
	_ = wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		last = try()
		return last == nil, nil
	})
	must(t, last)
}

func newOwner(t *testing.T, plane *controlplane.ControlPlane) (*secretkit.Writer, client.Object) {
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: plane.Namespace(t), Name: "owner"}}
	must(t, plane.Client.Create(t.Context(), owner))
	return &secretkit.Writer{Client: plane.Client, Live: plane.Client}, owner
}

// logIn returns a client in the file's default namespace, and whom the server takes it for.
func logIn(t *testing.T, kubeconfig []byte) (client.Client, authenticationv1.UserInfo) {
	t.Helper()
	loaded, err := clientcmd.NewClientConfigFromBytes(kubeconfig)
	must(t, err)
	config, err := loaded.ClientConfig()
	must(t, err)
	namespace, _, err := loaded.Namespace()
	must(t, err)
	c, err := client.New(config, client.Options{})
	must(t, err)
	review := &authenticationv1.SelfSubjectReview{}
	eventually(t, func() error { return c.Create(t.Context(), review) })
	return client.NewNamespacedClient(c, namespace), review.Status.UserInfo
}

func TestKubeconfigOfALeafGetsTheRolesOfItsOrganization(t *testing.T) {
	plane, ctx := shared.Get(t), t.Context()
	writer, owner := newOwner(t, plane)
	ca, err := writer.Ensure(ctx, owner, secretkit.Secret{Name: "ca", Data: []policy.Entry{pki.CA{CommonName: "clients"}.Entry()}})
	must(t, err)
	// The server reloads this file when it changes.
	clientCAs, err := os.OpenFile(plane.Env.ControlPlane.APIServer.Configure().Get("client-ca-file").Get(nil)[0], os.O_APPEND|os.O_WRONLY, 0)
	must(t, err)
	_, err = clientCAs.Write(ca.Data["ca.crt"])
	must(t, err)
	must(t, clientCAs.Close())

	issue := func(name, group string) []byte {
		res, err := writer.Ensure(ctx, owner, secretkit.Secret{Name: name, Data: []policy.Entry{
			pki.Issuer{CA: ca}.Leaf(pki.Leaf{CommonName: name, Organizations: []string{group}}),
			policy.Always("kubeconfig", func(_ context.Context, earlier policy.Data) ([]byte, error) {
				return render.Kubeconfig(render.KubeLogin{
					Server: plane.Config.Host, CA: plane.Config.CAData, Namespace: owner.GetNamespace(),
					Certificate: earlier["tls.crt"], Key: earlier["tls.key"],
				})
			}),
		}})
		must(t, err)
		return res.Data["kubeconfig"]
	}
	const group = "shop:readers"
	member, user := logIn(t, issue("alice", group))
	if user.Username != "alice" || !slices.Equal(user.Groups, []string{group, "system:authenticated"}) {
		t.Errorf("logged in as %q in %q", user.Username, user.Groups)
	}
	outsider, _ := logIn(t, issue("bob", "others"))

	meta := metav1.ObjectMeta{Namespace: owner.GetNamespace(), Name: "readers"}
	must(t, plane.Client.Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"list"}},
	}}))
	must(t, plane.Client.Create(ctx, &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: rbacv1.GroupKind, Name: group}},
	}))
	eventually(t, func() error { return member.List(ctx, &corev1.ConfigMapList{}) })
	if err := outsider.List(ctx, &corev1.ConfigMapList{}); !apierrors.IsForbidden(err) {
		t.Errorf("another organization gets %v", err)
	}
}

func TestKubeconfigLogsInWithAToken(t *testing.T) {
	plane := shared.Get(t)
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: plane.Namespace(t), Name: "robot"}}
	must(t, plane.Client.Create(t.Context(), account))
	request := &authenticationv1.TokenRequest{}
	must(t, plane.Client.SubResource("token").Create(t.Context(), account, request))

	file, err := render.Kubeconfig(render.KubeLogin{Server: plane.Config.Host, CA: plane.Config.CAData, Token: request.Status.Token + "\n"})
	must(t, err)
	if _, user := logIn(t, file); user.Username != "system:serviceaccount:"+account.Namespace+":robot" {
		t.Errorf("logged in as %q", user.Username)
	}
}

func TestEnsureGoesOnAfterATenantsMistake(t *testing.T) {
	plane := shared.Get(t)
	writer, owner := newOwner(t, plane)
	type templates = map[string]string
	const url = "pw={{ .password }}"
	for _, step := range []struct {
		password   string
		spec, want templates
		says       string
	}{
		{"first-pw", templates{"a": url, "b": url}, templates{"a": "pw=first-pw", "b": "pw=first-pw"}, ""},
		{"second-pw", templates{"a": "{{", "b": url}, templates{"a": "pw=first-pw", "b": "pw=second-pw"}, "line 1, column 1"},
		{"third-pw", templates{"b": url, "my key": ""}, templates{"a": "pw=first-pw", "b": "pw=third-pw"}, `"my key"`},
		{"fourth-pw", templates{"b": url, "password": ""}, templates{"a": "pw=first-pw", "b": "pw=fourth-pw"}, "the operator writes that key"},
		{"fifth-pw", templates{"b": url}, templates{"b": "pw=fifth-pw"}, ""},
	} {
		own := []policy.Entry{policy.Always("password", policy.Text(step.password))}
		_, err := writer.Ensure(t.Context(), owner, secretkit.Secret{Name: "app", Data: render.AppendTemplates(own, step.spec, "password")})
		if step.says == "" {
			must(t, err)
		} else if class, _ := fault.ClassOf(err); class != fault.Invalid || !strings.Contains(err.Error(), step.says) {
			t.Errorf("got %v, want InvalidInput with %q", err, step.says)
		}
		var secret corev1.Secret
		must(t, plane.Client.Get(t.Context(), client.ObjectKey{Namespace: owner.GetNamespace(), Name: "app"}, &secret))
		step.want["password"] = step.password
		got := templates{}
		for key, value := range secret.Data {
			got[key] = string(value)
		}
		if d := cmp.Diff(step.want, got); d != "" {
			t.Errorf("with %s (-want +stored):\n%s", step.password, d)
		}
	}
}
