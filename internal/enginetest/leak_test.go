package enginetest

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
	"github.com/secretkit/secretkit/snapshot"
)

const marker = "MARKER-4f9c2e7d1b"

// printed returns v as fmt, slog, logr and JSON show it.
func printed(v any) string {
	var b bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%X", "%d", "%c"} {
		fmt.Fprintf(&b, verb+"\n", v)
	}
	slog.New(slog.NewTextHandler(&b, nil)).Info("", "v", v)
	slog.New(slog.NewJSONHandler(&b, nil)).Info("", "v", v)
	funcr.New(func(_, line string) { b.WriteString(line) }, funcr.Options{}).Info("", "v", v)
	_ = json.NewEncoder(&b).Encode(v) // a refusal shows nothing either
	return b.String()
}

func leaks(text string) bool {
	raw := []byte(marker)
	for _, form := range []string{
		marker, fmt.Sprintf("%x", raw), fmt.Sprintf("%X", raw), base64.RawStdEncoding.EncodeToString(raw[:15]),
		strings.Trim(fmt.Sprintf("%d", raw), "[]"), strings.ReplaceAll(strings.Trim(fmt.Sprintf("%d", raw), "[]"), " ", ","), "0x4d, 0x41, 0x52, 0x4b",
	} {
		if strings.Contains(text, form) {
			return true
		}
	}
	return false
}

func noLeak(t *testing.T, values ...any) {
	t.Helper()
	for _, v := range values {
		for _, held := range []any{v, &v, []any{v}, map[string]any{"k": v}, struct{ V any }{v}} {
			if text := printed(held); leaks(text) {
				t.Errorf("%T shows the value:\n%.300s", v, text)
			}
		}
	}
}

func TestNoExportedTypePrintsAValue(t *testing.T) {
	t.Parallel()
	same(t, "the check sees a plain map", true, leaks(printed(map[string][]byte{"k": []byte(marker)})))
	w := newWorld(t)
	recorder := events.NewFakeRecorder(10)
	w.Recorder = recorder
	var logged strings.Builder
	ctx := logr.NewContext(ctx, funcr.New(func(_, line string) { logged.WriteString(line) }, funcr.Options{Verbosity: 10}))

	when := policy.Triggers{Inputs: policy.Text(marker), Token: policy.Text(marker)}
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{
		policy.Always("password", policy.Text(marker)), policy.Rotating("hash", policy.Generator(policy.Text(marker)), when),
	}}
	res, err := w.Ensure(ctx, w.owner, want)
	must(t, err)
	var template corev1.PodTemplateSpec
	_, err = res.Stamp(ctx, &template, "app")
	must(t, err)
	stored := policy.Stored{Data: res.Data}
	decision, err := policy.Decide(ctx, stored, want.Data)
	must(t, err)

	same(t, "the write is logged", true, strings.Contains(logged.String(), "key password Created"))
	noLeak(t, res, &res, res.Data, &res.Data, res.Change, res.Digest(), w.ensure(want), *w.Writer,
		want, want.Data[0], when, secretkit.Keys{Data: want.Data}, stored, &stored, decision, &decision,
		render.Setting{Key: "K", Value: marker}, []render.Setting{{Key: "K", Value: []byte(marker)}},
		template, w.stored().ObjectMeta, logged.String(), <-recorder.Events)
}

func noLeakInError(t *testing.T, err error) {
	t.Helper()
	if err == nil {
		t.Fatal("got no error")
	}
	noLeak(t, outcome.Of(ctx, err, outcome.Options{}))
	if status := apierrors.APIStatus(nil); errors.As(err, &status) {
		noLeak(t, status.Status())
	}
	for ; err != nil; err = errors.Unwrap(err) {
		noLeak(t, err)
	}
}

func TestNoErrorQuotesAValue(t *testing.T) {
	t.Parallel()
	next, value := worlds(t), policy.Text(marker)
	for name, spoil := range map[string]func(*world, *secretkit.Secret){
		"too large": func(_ *world, s *secretkit.Secret) {
			s.Data = append(s.Data, policy.Always("big", policy.Text(strings.Repeat(marker, 1<<16))))
		},
		"not JSON": func(_ *world, s *secretkit.Secret) {
			s.Type, s.Data[0].Key = corev1.SecretTypeDockerConfigJson, corev1.DockerConfigJsonKey
		},
		"as a label": func(_ *world, s *secretkit.Secret) { s.Ownership.Template.Labels = pairs{"k": marker + "!"} },
		"unowned":    func(w *world, _ *secretkit.Secret) { w.plant(pairs{"password": marker}) },
		"in a damaged record": func(w *world, _ *secretkit.Secret) {
			w.plant(nil, func(s *corev1.Secret) { s.Annotations = pairs{"secretkit/record": `{"v":1,"` + marker + `":1}`} })
		},
		"immutable": func(w *world, s *secretkit.Secret) {
			s.Immutable = true
			w.ensure(*s)
			s.Data[0].Value = policy.Text(marker + "2")
		},
		"a source that quotes it": func(_ *world, s *secretkit.Secret) {
			s.Data = append(s.Data, policy.Always("dsn", func(_ context.Context, d policy.Data) ([]byte, error) {
				return nil, fmt.Errorf("parsing %q", d["password"])
			}))
		},
		"a source that quotes a URI": func(_ *world, s *secretkit.Secret) {
			s.Data[0].Value = policy.Text("p@ss " + marker)
			s.Data = append(s.Data, policy.Always("dsn", func(_ context.Context, d policy.Data) ([]byte, error) {
				uri, _ := render.URI(render.Connection{Scheme: "redis", Host: "db", Password: string(d["password"])})
				return nil, fmt.Errorf("dialling %s", uri)
			}))
		},
		"a proxy that echoes the request": func(w *world, _ *secretkit.Secret) {
			w.around = func(func() error) error {
				return errors.New("bad body: " + base64.StdEncoding.EncodeToString([]byte(marker)))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			want := secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("password", value)}}
			spoil(w, &want)
			_, err := w.Ensure(ctx, w.owner, want)
			noLeakInError(t, err)
		})
	}
}

// deny has the server refuse an operation on the namespace's Secrets, and quote the password.
func deny(t *testing.T, w *world, operation admissionv1.OperationType, object string) {
	name := metav1.ObjectMeta{Name: w.owner.Namespace}
	must(t, w.api.Create(ctx, &admissionv1.ValidatingAdmissionPolicy{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: pairs{corev1.LabelMetadataName: w.owner.Namespace}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{operation},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"secrets"}},
			}}},
		},
		Validations: []admissionv1.Validation{{Expression: "false", MessageExpression: "'too weak: ' + string(" + object + ".data.password)"}},
	}}))
	must(t, w.api.Create(ctx, &admissionv1.ValidatingAdmissionPolicyBinding{ObjectMeta: name, Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
		PolicyName: name.Name, ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
	}}))
}

func TestAdmissionPolicyThatQuotesAValueIsMasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	deny(t, w, admissionv1.Create, "object")
	eventually(t, "the server quotes the value", func() bool {
		probe := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: "probe"}, StringData: pairs{"password": marker}}
		err := w.api.Create(ctx, probe, client.DryRunAll)
		return err != nil && leaks(err.Error())
	})

	_, err := w.Ensure(ctx, w.owner, secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("password", policy.Text(marker))}})
	noLeakInError(t, err)
	if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "too weak: [redacted]") {
		t.Errorf("the cause is lost: %v", err)
	}
}

func TestRefusedDeleteThatQuotesAValueIsMasked(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	declare := func(password string) secretkit.Secret {
		return secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("password", policy.Text(password))}}
	}
	_, err := w.EnsureVersioned(ctx, w.owner, declare(marker), 1)
	must(t, err)
	deny(t, w, admissionv1.Delete, "oldObject")
	eventually(t, "the server quotes the value", func() bool {
		err := w.api.Delete(ctx, w.stored(), client.DryRunAll)
		return err != nil && leaks(err.Error())
	})

	report, pruneErr := (&ownership.Cleaner{Client: w.api, Live: w.api}).Prune(ctx, w.owner, ownership.PruneOptions{})
	noLeak(t, report)
	_, expiryErr := w.EnsureVersioned(ctx, w.owner, declare("another"), 1)
	for _, err := range []error{pruneErr, expiryErr} {
		noLeakInError(t, err)
		if !apierrors.IsInvalid(err) || !strings.Contains(err.Error(), "too weak: [redacted]") {
			t.Errorf("the cause is lost: %v", err)
		}
	}

	blind := interceptor.NewClient(w.api, interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
		if _, whole := list.(*corev1.SecretList); whole {
			return errNetwork
		}
		return c.List(ctx, list, opts...)
	}})
	_, err = (&ownership.Cleaner{Client: blind, Live: blind}).Prune(ctx, w.owner, ownership.PruneOptions{})
	noLeakInError(t, err)
	same(t, "withheld where the values cannot be read", true, strings.Contains(err.Error(), "422 Invalid; the message is withheld"))
}

func TestMostVerboseLogHoldsNoValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var logged strings.Builder
	ctx := logr.NewContext(ctx, funcr.New(func(_, line string) { logged.WriteString(line) }, funcr.Options{Verbosity: 10}))
	// JSON, since a body in protobuf is logged as a hex dump.
	config := rest.CopyConfig(shared.Get(t).Config)
	config.ContentType = "application/json"
	c, err := client.New(config, client.Options{})
	must(t, err)
	w.Client, w.Live = c, c

	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("password", policy.Text(marker))}}
	for _, want.Ownership.Fixed.Annotations = range []pairs{nil, {corev1.LastAppliedConfigAnnotation: marker}} {
		res, err := w.Ensure(ctx, w.owner, want)
		must(t, errors.Join(err, res.Confirm(ctx)))
	}
	inNamespace := client.InNamespace(w.owner.Namespace)
	must(t, errors.Join(snapshot.New(c).Get(ctx, w.key(), &corev1.Secret{}), snapshot.New(c).List(ctx, &corev1.SecretList{}, inNamespace)))
	_, err = (&ownership.Sweeper{Client: c, Live: c, Owners: []client.Object{w.owner}, DryRun: true}).Sweep(ctx)
	must(t, err)
	_, err = (&ownership.Cleaner{Client: c, Live: c}).Prune(ctx, w.owner, ownership.PruneOptions{Keep: []client.ObjectKey{w.key()}})
	must(t, err)
	same(t, "a value is logged", false, leaks(logged.String()))

	must(t, c.Get(ctx, w.key(), &corev1.Secret{}))
	same(t, "a plain read logs it", true, leaks(logged.String()))
}
