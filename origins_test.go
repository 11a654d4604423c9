package secretkit_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// These sums were worked out from docs/stored-format.md, without the library. They must never change.
func TestOriginsAndIncludedContentAreStoredAsDocumented(t *testing.T) {
	w := newWorld(t)
	w.plant(pairs{"password": "old"}, func(s *corev1.Secret) {
		s.Annotations = pairs{"secretkit/record": `{"v":1,"salt":"AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="}`}
	})
	entry := policy.Rotating("password", w.password, policy.Triggers{MaxAge: time.Hour, Now: time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)})
	entry.Staged, entry.Supplied = true, policy.Text("new")
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{entry}}
	want.Ownership.Adopt = true
	res := w.ensure(want)
	same(t, "origins", `{"password":{"fingerprint":"dc2d8d3babbe30640d189dcb8b2e0918","made":"2030-01-02T03:04:05Z"},`+
		`"password.next":{"fingerprint":"9151b32d0f840c8c0df77491bb437ce4","made":"2030-01-02T03:04:05Z","supplied":true,"stageKey":true}}`,
		w.stored().Annotations["secretkit/origins"])

	values, err := snapshot.New(w.api).Read(ctx, w.owner, []snapshot.Ref{{Name: w.name, Key: "password"}}, snapshot.ReadOptions{})
	must(t, err)
	same(t, "digest", "sha256:65e69066a3c909649ed6bd2d1e64809255493d4fa3b8ee573d4ccf0b83ae91fa", res.Including(values...).IncludingDigest(digest.Of(nil)).Digest().String())
}
