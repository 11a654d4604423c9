//go:build api

package release

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// An install is a Database and its user's Secrets, in namespaces of their own.
type install struct {
	*testing.T
	api       client.Client
	namespace string
	account   account
	features  []string // the parts of the operator to run
	owner     *unstructured.Unstructured
	created   time.Time
	day       int // days since then, on the operator's clock
}

// An account is the user that the operator runs as.
type account struct {
	kubeconfig    string
	mayPatchOwner bool
}

// newAccount returns a user who has exactly these rules.
func newAccount(t *testing.T, plane *controlplane.ControlPlane, rules []rbacv1.PolicyRule) account {
	user, file := plane.As(t, rbacv1.Role{Rules: rules}), filepath.Join(t.TempDir(), "kubeconfig")
	must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: user.Host, CertificateAuthorityData: user.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"test": {ClientCertificateData: user.CertData, ClientKeyData: user.KeyData}},
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		CurrentContext: "test",
	}, file))
	return account{file, slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
		return slices.Contains(rule.Resources, "databases") && slices.Contains(rule.Verbs, "patch")
	})}
}

func newInstall(t *testing.T, plane *controlplane.ControlPlane, as account, features []string) *install {
	in := &install{
		T: t, api: plane.Client, namespace: plane.Namespace(t), account: as, features: features,
		created: time.Now().AddDate(0, 0, -31),
	}
	in.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: in.namespace + "-system"}})
	in.owner = &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "example.com/v1", "kind": "Database", "spec": map[string]any{"token": "1", "request": "1"},
	}}
	in.owner.SetName("db")
	in.owner.SetLabels(map[string]string{"team": "a"})
	in.owner.SetAnnotations(map[string]string{"example.com/note": "<é>"})
	in.create(in.owner)

	secrets := map[string]map[string]string{
		"theirs": {"manifest": "apiVersion: v1\nkind: A\nbase: &b {on: 1.0, mode: 0755, day: 2001-12-14}\nspec: {<<: *b, size: 1e3}\n"},
		"guest":  nil,
	}
	for _, request := range []string{"1", "2"} {
		top := newCA(t, "root "+request, nil)
		issuing, alone := newCA(t, "issuing "+request, top), newCA(t, "alone "+request, nil)
		secrets["users-password-"+request] = map[string]string{"password": "the user's password " + request + "\n"}
		secrets["users-ca-"+request] = map[string]string{"ca.crt": alone.certPEM, "ca.key": alone.keyPEM}
		secrets["users-chain-"+request] = map[string]string{"tls.crt": issuing.certPEM, "tls.key": issuing.keyPEM, "ca.crt": top.certPEM}
	}
	for name, data := range secrets {
		in.create(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: data})
	}
	return in
}

func (in *install) now() time.Time { return in.created.AddDate(0, 0, in.day) }

func (in *install) create(obj client.Object) {
	in.Helper()
	obj.SetNamespace(in.namespace)
	must(in.T, in.api.Create(in.Context(), obj))
}

// edit sets a field of the Database's spec.
func (in *install) edit(field, value string) {
	patch := fmt.Appendf(nil, `{"spec":{%q:%q}}`, field, value)
	must(in.T, in.api.Patch(in.Context(), in.owner, client.RawPatch(types.MergePatchType, patch)))
}

func (in *install) same(what string, want, got any) {
	in.Helper()
	if d := cmp.Diff(want, got); d != "" {
		in.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

// A write is a request of the operator that is not a read.
type write struct{ method, path, status string }

func (w write) isTo(resource string) bool { return strings.Contains(w.path, "/"+resource) }

func (w write) isRefusedOnOwner() bool { return w.isTo("databases") && w.status == "403" }

// reconcile runs a build of the operator once. Any error from the library fails the test.
func (in *install) reconcile(program string, flags ...string) (writes []write) {
	in.Helper()
	command := []string{program, "-config", in.account.kubeconfig, "-namespace", in.namespace, "-now", in.now().Format(time.RFC3339)}
	for line := range strings.Lines(run(in.T, "", nil, slices.Concat(command, flags, in.features)...)) {
		fields := strings.Fields(line)
		writes = append(writes, write{fields[0], fields[1], fields[2]})
	}
	return writes
}

// expectIdle checks that a reconcile writes nothing.
func (in *install) expectIdle(program string) {
	in.Helper()
	workloads := in.workloads()
	for _, w := range in.reconcile(program) {
		isApply := w.method == "PATCH" && w.isTo("deployments/applied")
		if !isApply && !w.isRefusedOnOwner() {
			in.Errorf("a write in an idle reconcile: %v", w)
		}
	}
	in.same("the workloads after an idle reconcile", workloads, in.workloads())
}

// ownerIsMarked reports whether the Database has the annotation that protects a credential.
func (in *install) ownerIsMarked() bool {
	must(in.T, in.api.Get(in.Context(), client.ObjectKeyFromObject(in.owner), in.owner))
	for key := range in.owner.GetAnnotations() {
		if strings.HasPrefix(key, "secretkit/issued.") {
			return true
		}
	}
	return false
}

// A secret is a Secret without the fields that change at every write.
type secret struct {
	UID                 types.UID
	Labels, Annotations map[string]string
	Owners              []metav1.OwnerReference
	Immutable           *bool
	Data                map[string]string
}

// secrets returns the Secrets of both namespaces, by name.
func (in *install) secrets() map[string]secret {
	all := map[string]secret{}
	for _, namespace := range []string{in.namespace, in.namespace + "-system"} {
		var list corev1.SecretList
		must(in.T, in.api.List(in.Context(), &list, client.InNamespace(namespace)))
		for _, s := range list.Items {
			data := map[string]string{}
			for key, value := range s.Data {
				data[key] = string(value)
			}
			all[s.Name] = secret{s.UID, s.Labels, s.Annotations, s.OwnerReferences, s.Immutable, data}
		}
	}
	return all
}

func (in *install) workloads() []appsv1.Deployment {
	var list appsv1.DeploymentList
	must(in.T, in.api.List(in.Context(), &list, client.InNamespace(in.namespace)))
	return list.Items
}

// rollOut does the work of the workload controllers and the kubelet for one Deployment.
func (in *install) rollOut(name string) {
	ctx, d := in.Context(), &appsv1.Deployment{}
	must(in.T, in.api.Get(ctx, client.ObjectKey{Namespace: in.namespace, Name: name}, d))
	must(in.T, in.api.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(in.namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels)))

	hash, template := fmt.Sprint(d.Generation), d.Spec.Template.DeepCopy()
	template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = hash
	controlledBy := func(owner client.Object, kind string) []metav1.OwnerReference {
		return []metav1.OwnerReference{*metav1.NewControllerRef(owner, appsv1.SchemeGroupVersion.WithKind(kind))}
	}
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name + "-" + hash, Labels: template.Labels, OwnerReferences: controlledBy(d, "Deployment")},
		Spec:       appsv1.ReplicaSetSpec{Selector: &metav1.LabelSelector{MatchLabels: template.Labels}, Template: *template},
	}
	in.create(set)
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.GenerateName, pod.OwnerReferences = set.Name+"-", controlledBy(set, "ReplicaSet")
	in.create(pod)

	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	must(in.T, in.api.Status().Update(ctx, pod))
	d.Status = appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	must(in.T, in.api.Status().Update(ctx, d))
}
