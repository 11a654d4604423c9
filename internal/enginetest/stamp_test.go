package enginetest

import (
	"context"
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

func TestStampFollowsAUsersSecretAndIsKeyed(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	w, other := newWorld(t), newWorld(t)
	users := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: "users"}, StringData: pairs{"password": "hunter2"}}
	must(t, w.api.Create(ctx, users))
	including := func(w *world) secretkit.Result {
		values, err := snapshot.New(w.api).Read(ctx, w.owner, []snapshot.Ref{{Name: "users", Key: "password"}, {Name: "users", Key: "more", Optional: true}}, snapshot.ReadOptions{})
		must(t, err)
		return w.ensure(secretkit.Secret{Name: w.name}).Including(values...)
	}
	var pods corev1.PodTemplateSpec
	for _, step := range []struct {
		edit  string
		data  pairs
		rolls bool
	}{{"none", nil, true}, {"another key", pairs{"unread": "x"}, false}, {"the password", pairs{"password": "hunter3"}, true}, {"an empty optional key", pairs{"more": ""}, true}} {
		before := including(w)
		users.StringData = step.data
		must(t, w.api.Update(ctx, users))
		changed, err := including(w).Stamp(ctx, &pods, "db")
		must(t, err)
		same(t, "a rollout after "+step.edit, step.rolls, changed)
		if _, err := before.Stamp(ctx, &pods, "db"); step.rolls && step.data != nil {
			fails(t, secretkit.ErrStale, err)
		}
	}
	if including(w).Digest() == including(other).Digest() {
		t.Error("two salts give one digest")
	}
	same(t, "our own Secret's data", nil, w.stored().Data)
}

func TestChecksumGivesWayAtTheFirstChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	const checksum = "checksum/settings"
	ensure := func(flag string) secretkit.Result {
		return w.ensure(w.secret(flag)).ReplacingChecksum(checksum, "sum of "+flag)
	}
	legacy := w.deploymentConfig()
	legacy.Spec.WithReplicas(0).Template.WithAnnotations(pairs{checksum: "sum of old"})
	must(t, w.force(legacy))
	typed := w.deployment().Spec.Template

	for _, step := range []struct{ flag, annotation string }{{"old", checksum}, {"new", "secretkit/digest.db"}, {"old", "secretkit/digest.db"}} {
		res, d := ensure(step.flag), w.deploymentConfig()
		d.Spec.WithReplicas(0)
		_, typedErr := res.Stamp(ctx, &typed, "db")
		_, err := res.StampConfig(ctx, d, "db")
		must(t, errors.Join(typedErr, err, w.force(d)))
		same(t, "the two templates", typed, w.deployment().Spec.Template)
		if len(withoutEvidence(typed.Annotations)) != 1 || typed.Annotations[step.annotation] == "" {
			t.Fatalf("with the flag %s the annotations are %v", step.flag, typed.Annotations)
		}
		done, err := res.RolledOut(ctx, w.deployment(), "db")
		must(t, err)
		same(t, "RolledOut", true, done)
	}
	same(t, "generations", 3, w.deployment().Generation)
}

func TestSourceOfAResultIsConfirmedOnlyForAWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	copyOf := func(res secretkit.Result, key string) error {
		_, err := w.Ensure(ctx, w.owner, secretkit.Secret{Name: w.name + "-copy", Data: []policy.Entry{
			policy.Always("a", res.Source(key)),
			policy.Always("b", func(ctx context.Context, d policy.Data) ([]byte, error) { return res.Source("password")(ctx, d) }),
		}})
		return err
	}
	old := w.ensure(w.secret("old"))
	for _, want := range []int64{4, 0} { // three for any create, and the original once
		before := w.reads.Load()
		must(t, copyOf(old, "settings"))
		same(t, "live reads", want, w.reads.Load()-before)
	}
	must(t, copyOf(w.ensure(w.secret("new")), "settings"))
	fails(t, secretkit.ErrStale, copyOf(old, "settings"))
	if err := copyOf(old, "pasword"); err == nil || !strings.Contains(err.Error(), `"pasword" is not among`) {
		t.Errorf("for a misspelt key: %v", err)
	}
}

func TestRotationKeepsWhatIsIncludedAndOutdatesAChecksum(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	content := func(res secretkit.Result) secretkit.Result { return res.IncludingDigest(digest.Of(nil)) }
	stamps := func(res secretkit.Result, keys ...string) bool {
		pods := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Annotations: pairs{"checksum": "old"}}}
		changed, err := res.Stamp(ctx, &pods, "db", keys...)
		must(t, err)
		return changed && pods.Annotations["checksum"] == ""
	}
	proposed := content(w.reach(policy.Proposed)).ReplacingChecksum("checksum", "old")
	same(t, "clients, and a server, roll while Proposed", []bool{false, true}, []bool{stamps(proposed), stamps(proposed, "password", "password.next")})
	published := w.advance(proposed)
	same(t, "clients roll once it is published", true, stamps(published))
	same(t, "the digest in the next reconcile", published.Digest(), content(w.ensure(w.staged("2"))).Digest())
}

func TestNoValueIsIncludedWithoutASalt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.plant(pairs{"password": "hunter2"})
	values, err := snapshot.New(w.api).Read(ctx, w.owner, []snapshot.Ref{{Name: w.name, Key: "password"}}, snapshot.ReadOptions{})
	must(t, err)
	res, err := w.EnsureKeys(ctx, w.owner, secretkit.Keys{Name: w.name})
	must(t, err)
	if _, err := res.Including(values...).Stamp(ctx, &corev1.PodTemplateSpec{}, "db"); err == nil || res.Including(values...).Digest() != (digest.Digest{}) {
		t.Errorf("it gives an unkeyed digest, and the error %v", err)
	}
}
