package enginetest

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// These sums were worked out from docs/reference/stored-format.md, without the library. They must never change.
func TestOriginsAndIncludedContentAreStoredAsDocumented(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.plant(nil, func(s *corev1.Secret) {
		s.Annotations = pairs{"secretkit/record": `{"v":1,"salt":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}`}
	})
	entry := policy.Rotating("password", policy.Generator(policy.Text("old")), policy.Triggers{MaxAge: time.Hour, NoJitter: true, Now: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)})
	entry.Staged = true
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{entry}}
	want.Ownership.Adopt = true
	w.ensure(want)
	want.Data[0].Supplied = policy.Text("new")
	res := w.ensure(want)
	same(t, "origins", `{"password":{"fingerprint":"dc2d8d3babbe30640d189dcb8b2e0918","made":"2030-01-02T03:04:05Z"},`+
		`"password.next":{"made":"2030-01-02T03:04:05Z","supplied":true,"stageKey":true}}`,
		w.stored().Annotations["secretkit/origins"])

	values, err := snapshot.New(w.api).Read(ctx, w.owner, []snapshot.Ref{{Name: w.name, Key: "password"}}, snapshot.ReadOptions{})
	must(t, err)
	same(t, "digest", "sha256:65e69066a3c909649ed6bd2d1e64809255493d4fa3b8ee573d4ccf0b83ae91fa", res.Including(values...).IncludingDigest(digest.Of(nil)).Digest().String())
}

func TestOwnersAnnotationIsStoredAsDocumented(t *testing.T) {
	t.Parallel()
	w, elsewhere := storedWorld(t, "marked")
	must(t, w.api.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: elsewhere, Name: "app", Annotations: pairs{
		"secretkit/record": `{"v":1,"salt":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}`,
	}}}))
	want := w.secret("on")
	want.Namespace, want.Name = elsewhere, "app"
	want.Ownership = ownership.Options{Adopt: true, Family: "users", Manager: "sql"}
	w.ensure(want)
	same(t, "annotations", pairs{"secretkit/issued.marked-system_app__dbd66adf": "e3f4bc28761b95af190a55ad83325d75eea54aae"}, w.owner.Annotations)
}
