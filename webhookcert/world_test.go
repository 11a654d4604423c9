package webhookcert_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/secrettest/controlplane"
	"github.com/secretkit/secretkit/webhookcert"
)

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme)))
	return scheme
}

// A world is a namespace with a Service, and webhooks of each kind that point at it.
type world struct {
	*testing.T
	plane   *controlplane.ControlPlane
	c       client.Client
	ns      string
	opts    webhookcert.Options
	service *service
	config  *rest.Config
}

func newWorld(t *testing.T) *world {
	t.Parallel()
	plane := shared.Get(t)
	ns := plane.Namespace(t)
	w := &world{T: t, plane: plane, c: plane.Client, ns: ns, service: newService(t), opts: webhookcert.Options{
		Service: "app-webhook", Namespace: ns, Settle: 200 * time.Millisecond,
		Validating: []string{ns}, Mutating: []string{ns}, CRDs: []string{"apps." + ns + ".example.com"},
	}}
	w.create(&corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: w.opts.Service},
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "127.0.0.1"},
	})
	w.create(w.validating(), w.mutating(), w.crd())
	return w
}

func (w *world) create(objects ...client.Object) {
	w.Helper()
	for _, obj := range objects {
		must(w, w.c.Create(w.Context(), obj))
	}
}

func (w *world) validating() *admissionv1.ValidatingWebhookConfiguration {
	return &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Webhooks: []admissionv1.ValidatingWebhook{{
		Name: "app.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: ptr.To(admissionv1.SideEffectClassNone), TimeoutSeconds: ptr.To[int32](30),
		ClientConfig: admissionv1.WebhookClientConfig{
			Service: &admissionv1.ServiceReference{Namespace: w.ns, Name: "app-webhook", Path: ptr.To("/admit"), Port: &w.service.port},
		},
		NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.ns}},
		Rules: []admissionv1.RuleWithOperations{{
			Operations: []admissionv1.OperationType{admissionv1.Create},
			Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
		}},
	}}}
}

func (w *world) mutating() *admissionv1.MutatingWebhookConfiguration {
	v := w.validating().Webhooks[0]
	return &admissionv1.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Webhooks: []admissionv1.MutatingWebhook{{
		Name: v.Name, AdmissionReviewVersions: v.AdmissionReviewVersions, SideEffects: v.SideEffects, TimeoutSeconds: v.TimeoutSeconds,
		ClientConfig: v.ClientConfig, NamespaceSelector: v.NamespaceSelector, Rules: v.Rules,
	}}}
}

func (w *world) crd() *apiextensionsv1.CustomResourceDefinition {
	schema := &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}}
	return &apiextensionsv1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: "apps." + w.ns + ".example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: w.ns + ".example.com", Scope: apiextensionsv1.NamespaceScoped,
			Names: apiextensionsv1.CustomResourceDefinitionNames{Plural: "apps", Kind: "App"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{
				{Name: "v1", Served: true, Storage: true, Schema: schema}, {Name: "v2", Served: true, Schema: schema},
			},
			Conversion: &apiextensionsv1.CustomResourceConversion{Strategy: apiextensionsv1.WebhookConverter, Webhook: &apiextensionsv1.WebhookConversion{
				ConversionReviewVersions: []string{"v1"},
				ClientConfig: &apiextensionsv1.WebhookClientConfig{
					Service: &apiextensionsv1.ServiceReference{Namespace: w.ns, Name: "app-webhook", Path: ptr.To("/convert"), Port: &w.service.port},
				},
			}},
		},
	}
}

// roles returns the roles in the guide, with this world's names.
func (w *world) roles() []rbacv1.Role {
	guide, err := os.ReadFile("../docs/guide/webhooks.md")
	must(w, err)
	text := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(string(guide))[1]
	text = strings.NewReplacer("app-system", w.ns, "app-validating", w.ns, "app-mutating", w.ns, "apps.example.com", w.crd().Name).Replace(text)
	var roles []rbacv1.Role
	for document := range strings.SplitSeq(text, "---\n") {
		var role rbacv1.Role
		must(w, yaml.UnmarshalStrict([]byte(document), &role))
		roles = append(roles, role)
	}
	return roles
}

// without returns the config of a user who has the guide's roles, but for one verb.
func (w *world) without(verb, resource string) *rest.Config {
	roles := w.roles()
	for i, role := range roles {
		roles[i].Rules = nil
		for _, rule := range role.Rules {
			if rule.Resources[0] == resource {
				rule.Verbs = slices.DeleteFunc(rule.Verbs, func(v string) bool { return v == verb })
			}
			if len(rule.Verbs) > 0 {
				roles[i].Rules = append(roles[i].Rules, rule)
			}
		}
	}
	return w.plane.As(w, roles...)
}

// start starts a pod behind the Service, under the guide's roles unless w.config is set.
func (w *world) start(how podOptions) *pod {
	w.Helper()
	if w.config == nil {
		w.config = w.plane.As(w, w.roles()...)
	}
	p := startPod(w, w.config, w.opts, how)
	w.service.add(p)
	return p
}

func (w *world) startReady() *pod {
	w.Helper()
	p := w.start(podOptions{})
	eventually(w, "the pod is ready", p.ready)
	return p
}

func (w *world) host() string { return "app-webhook." + w.ns + ".svc" }

// admit makes a request that both admission webhooks have to allow.
func (w *world) admit() error {
	return w.c.Create(context.Background(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "probe"}}, client.DryRunAll)
}

// stream makes requests until the returned function is called. That fails the test if one has
// failed, and returns their number.
func (w *world) stream(request func() error) (stop func() int) {
	var count int
	var failures []error
	ctx, cancel := context.WithCancel(w.Context())
	var running sync.WaitGroup
	var mu sync.Mutex
	for range 3 {
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
				err := request()
				mu.Lock()
				count++
				if err != nil {
					failures = append(failures, err)
				}
				mu.Unlock()
			}
		})
	}
	return func() int {
		w.Helper()
		cancel()
		running.Wait()
		if len(failures) > 0 {
			w.Errorf("%d of %d requests failed, the first with: %v", len(failures), count, failures[0])
		}
		return count
	}
}

func (w *world) blankSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "app-webhook-ca"}}
}

// secret returns a Secret with no data if there is none.
func (w *world) secret() *corev1.Secret {
	secret := w.blankSecret()
	must(w, client.IgnoreNotFound(w.c.Get(w.Context(), client.ObjectKeyFromObject(secret), secret)))
	return secret
}

func (w *world) ca() []byte { return w.secret().Data[pki.CACert] }

func (w *world) askForCA(token string) {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, webhookcert.RotateAnnotation, token)
	must(w, w.c.Patch(w.Context(), w.blankSecret(), client.RawPatch(types.MergePatchType, patch)))
}

func (w *world) deleteSecret() { must(w, w.c.Delete(w.Context(), w.blankSecret())) }

// replaced returns an error unless the Secret has a CA other than old, and no rotation.
func (w *world) replaced(old []byte) error {
	data := w.secret().Data
	return holds(len(data[pki.CACert]) > 0 && !bytes.Equal(data[pki.CACert], old) && data["ca.crt.next"] == nil && data["ca.crt.previous"] == nil)
}

// awaitNewCA waits until the pods serve certificates from the successor of old.
func (w *world) awaitNewCA(old []byte, pods ...*pod) {
	w.Helper()
	eventually(w, "the CA is replaced", func() error { return w.replaced(old) })
	for _, p := range pods {
		eventually(w, "the pod has moved to the new CA", func() error { return p.serves(w.host(), w.ca()) })
	}
}

// bundles returns the caBundle of the first webhook of each target.
func (w *world) bundles() [][]byte {
	validating, mutating, crd := w.validating(), w.mutating(), w.crd()
	w.reload(validating, mutating, crd)
	return [][]byte{validating.Webhooks[0].ClientConfig.CABundle, mutating.Webhooks[0].ClientConfig.CABundle, crd.Spec.Conversion.Webhook.ClientConfig.CABundle}
}

// trustOnly returns an error unless each caBundle has exactly the CAs, in any order.
func (w *world) trustOnly(cas ...[]byte) error {
	want := certificates(slices.Concat(cas...))
	for i, text := range w.bundles() {
		got := certificates(text)
		for _, ca := range want {
			if !slices.ContainsFunc(got, ca.Equal) {
				return fmt.Errorf("caBundle %d lacks a CA:\n%s", i, text)
			}
		}
		if len(got) != len(want) {
			return fmt.Errorf("caBundle %d has %d certificates, want %d:\n%s", i, len(got), len(want), text)
		}
	}
	return nil
}

// setBundles overwrites each caBundle, as Helm or another injector would.
func (w *world) setBundles(text []byte) {
	validating, mutating, crd := w.validating(), w.mutating(), w.crd()
	w.edit(validating, func() { validating.Webhooks[0].ClientConfig.CABundle = text })
	w.edit(mutating, func() { mutating.Webhooks[0].ClientConfig.CABundle = text })
	w.edit(crd, func() { crd.Spec.Conversion.Webhook.ClientConfig.CABundle = text })
}

func (w *world) reload(objects ...client.Object) {
	w.Helper()
	for _, obj := range objects {
		must(w, w.c.Get(w.Context(), client.ObjectKeyFromObject(obj), obj))
	}
}

func (w *world) edit(obj client.Object, change func()) {
	w.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 100
	must(w, retry.RetryOnConflict(backoff, func() error {
		w.reload(obj)
		change()
		return w.c.Update(w.Context(), obj)
	}))
}
