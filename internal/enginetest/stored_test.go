package enginetest

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/render"
)

// A release is what one format version left in a cluster. The files in
// testdata/stored are frozen: to change one is to break users' clusters.
type release struct {
	Secrets  []corev1.Secret
	Template corev1.PodTemplateSpec
	Names    []string
}

// operate is an operator that uses all that gets stored.
func operate(w *world, elsewhere, flag string, template *corev1.PodTemplateSpec) (names []string) {
	app := secretkit.Secret{
		Name:      "app",
		Ownership: ownership.Options{Fixed: metadata.Set{Labels: pairs{"team": "a", "tier": "b"}, Annotations: pairs{"note": "<é>"}}},
		Data: []policy.Entry{
			policy.Once("key", w.password),
			{Key: "password", Previous: "previous", Update: policy.Replace, Generate: w.password, When: policy.Triggers{Token: policy.Text(flag)}},
			policy.Rotating("hash", w.password, policy.Triggers{Inputs: policy.ValuesOf("key", "password")}),
			{Update: policy.Replace, When: policy.Triggers{Token: policy.Text(""), Inputs: policy.Text("db.shop.svc")}, Group: policy.Group{
				Keys: []string{"tls.key", "tls.crt"},
				Generate: func(ctx context.Context, _, _ policy.Data) (policy.Data, error) {
					v, err := w.password(ctx, nil)
					return policy.Data{"tls.key": v, "tls.crt": bytes.ToUpper(v)}, err
				},
			}},
			policy.Always("settings.py", func(_ context.Context, d policy.Data) ([]byte, error) {
				return render.Python([]render.Setting{{Key: "KEY", Value: d["key"]}, {Key: "MORE", Value: pairs{"b": "é\n", "a": `"`}}})
			}),
		},
	}
	long := strings.Repeat("long.", 60) + "name"
	res := w.ensure(app)
	for name, keys := range map[string][]string{"app": nil, "shop/db key": {"key"}, long: {"hash"}} {
		_, err := res.Stamp(ctx, template, name, keys...)
		must(w.t, err)
	}
	_, err := metadata.Apply(template, app.Ownership.Fixed)
	must(w.t, err)

	once := []policy.Entry{policy.Once("token", w.password)}
	w.ensure(secretkit.Secret{Name: "app", Data: once, Ownership: ownership.Options{Manager: "backup"}})
	w.ensure(secretkit.Secret{Name: "shadow", Namespace: elsewhere, Data: once, Ownership: ownership.Options{Retain: true, Reclaim: true}})
	_, err = w.EnsureKeys(ctx, w.owner, secretkit.Keys{Name: "shadow", Namespace: elsewhere, Manager: "guest", Data: append(once, policy.Always("url", policy.Text("u")))})
	must(w.t, err)
	res, err = w.EnsureVersioned(ctx, w.owner, secretkit.Secret{Name: "config", Data: w.secret(flag).Data}, 2)
	must(w.t, err)
	return []string{res.Name, metadata.Name(long), metadata.ShortName(long), metadata.ShortName("1.a")}
}

// storedWorld has the names that the fixtures have. Only the owner's UID is new.
func storedWorld(t *testing.T, name string) (w *world, elsewhere string) {
	w = newWorld(t)
	for _, ns := range []string{name, name + "-system"} {
		must(t, client.IgnoreAlreadyExists(w.api.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: ns}})))
		must(t, w.api.DeleteAllOf(ctx, &corev1.Secret{}, client.InNamespace(ns)))
	}
	w.owner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: name, Name: "db"}}
	must(t, client.IgnoreNotFound(w.api.Delete(ctx, w.owner)))
	must(t, w.api.Create(ctx, w.owner))
	return w, name + "-system"
}

func TestWhatReleasesStoredOpensWithNoWriteAndNoRollout(t *testing.T) {
	t.Parallel()
	files, _ := filepath.Glob("../../testdata/stored/*.json")
	if len(files) == 0 {
		t.Fatal("the fixtures are missing")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			w, elsewhere := storedWorld(t, "shop")
			text, err := os.ReadFile(file)
			must(t, err)
			var old release
			must(t, json.Unmarshal(bytes.ReplaceAll(text, []byte("OWNER-UID"), []byte(w.owner.UID)), &old))
			for _, s := range old.Secrets {
				must(t, w.api.Create(ctx, s.DeepCopy()))
			}

			template := old.Template.DeepCopy()
			same(t, "names", old.Names, operate(w, elsewhere, "second", template))
			same(t, "writes and generated values", []int64{0, 0}, []int64{w.writes.Load(), w.made.Load()})
			same(t, "pod template", &old.Template, template)

			// What is written today is the same, byte for byte.
			template = &corev1.PodTemplateSpec{}
			for _, s := range old.Secrets {
				// Another owner UID makes the library write each record again.
				s := s.DeepCopy()
				s.Annotations["secretkit/record"] = strings.Replace(s.Annotations["secretkit/record"], string(w.owner.UID), "earlier", 1)
				must(t, w.api.Update(ctx, s))
			}
			operate(w, elsewhere, "second", template)
			same(t, "a new pod template", &old.Template, template)
			for _, s := range old.Secrets {
				now := &corev1.Secret{}
				must(t, w.api.Get(ctx, client.ObjectKeyFromObject(&s), now))
				same(t, s.Name+": rewritten record", s.Annotations, now.Annotations)
			}
		})
	}
}
