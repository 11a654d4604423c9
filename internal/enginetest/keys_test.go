package enginetest

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

func TestGuestsLeaveTheSecretAsTheyFoundIt(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		host := next(t)
		if rapid.Bool().Draw(t, "written by the library") {
			host.ensure(host.secret("on"))
		} else {
			host.plant(pairs{"password": "theirs"}, func(s *corev1.Secret) { s.Type = corev1.SecretTypeBasicAuth })
		}
		found := host.stored()
		guests := []*world{next(t), next(t)}
		for range rapid.IntRange(1, 4).Draw(t, "visits") {
			g := guests[rapid.IntRange(0, 1).Draw(t, "guest")]
			keys := secretkit.Keys{Name: host.name, Data: rapid.SliceOfDistinct(rapid.SampledFrom([]policy.Entry{
				policy.Once("password", g.password), policy.Once(g.name, g.password), policy.Always(g.name+".url", policy.Text("u")),
			}), func(e policy.Entry) string { return e.Key }).Draw(t, "entries")}
			res, err := g.EnsureKeys(ctx, g.owner, keys)
			must(t, err)
			now := host.stored()
			for _, e := range keys.Data {
				same(t, e.Key, string(now.Data[e.Key]), string(res.Data[e.Key]))
			}
			same(t, "labels", found.Labels, now.Labels)
			same(t, "references", found.OwnerReferences, now.OwnerReferences)
			same(t, "writes the second time", 0, g.writesOf(func() { _, err = g.EnsureKeys(ctx, g.owner, keys) }))
			must(t, err)
		}
		for i, g := range guests {
			before := host.stored().Data[guests[1].name]
			_, err := g.RemoveKeys(ctx, g.owner, secretkit.Keys{Name: host.name})
			must(t, err)
			if i == 0 {
				same(t, "the other guest's key", before, host.stored().Data[guests[1].name])
			}
		}
		same(t, "data", text(found.Data), text(host.stored().Data))
		same(t, "annotations", found.Annotations, host.stored().Annotations)
	})
}

func TestGuestNeverCreatesOwnsOrOutstays(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := secretkit.Keys{Name: w.name, Data: w.secret("on").Data}
	_, err := w.EnsureKeys(ctx, w.owner, keys)
	same(t, "NotFound", true, apierrors.IsNotFound(err))
	_, err = w.RemoveKeys(ctx, w.owner, keys)
	must(t, err)
	same(t, "writes", 0, w.writes.Load())

	w.plant(nil)
	empty := w.stored()
	_, err = w.EnsureKeys(ctx, w.owner, keys)
	must(t, err)
	_, err = w.Ensure(ctx, w.owner, w.secret("on"))
	fails(t, ownership.ErrUnowned, err)

	must(t, w.api.Delete(ctx, w.owner.DeepCopy()))
	w.cache = frozenAt(empty)
	change, err := w.RemoveKeys(ctx, w.owner, keys)
	must(t, err)
	same(t, "change", "updated: key password Removed (Undeclared); key settings Removed (Undeclared)", change.String())
	_, err = w.EnsureKeys(ctx, w.owner, keys)
	fails(t, ownership.ErrOwnerGone, err)
	same(t, "data", nil, w.stored().Data)
}

func TestGuestCanAlwaysDepart(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for immutable, left := range map[bool]pairs{false: {"tls.crt": "c", "tls.key": "k"}, true: {"tls.crt": "c", "tls.key": "k", "ca.crt": "a"}} {
		w := next(t)
		w.plant(pairs{"tls.crt": "", "tls.key": ""}, func(s *corev1.Secret) { s.Type = corev1.SecretTypeTLS })
		keys := secretkit.Keys{Name: w.name, Data: []policy.Entry{
			policy.Always("tls.crt", policy.Text("c")), policy.Always("tls.key", policy.Text("k")), policy.Always("ca.crt", policy.Text("a")),
		}}
		_, err := w.EnsureKeys(ctx, w.owner, keys)
		must(t, err)
		w.edit(func(s *corev1.Secret) { s.Immutable = &immutable })
		_, err = w.RemoveKeys(ctx, w.owner, keys)
		must(t, err)
		same(t, "data", left, text(w.stored().Data))
		same(t, "annotations", nil, w.stored().Annotations)
	}
}

func TestGuestIsRefusedByAnImmutableSecret(t *testing.T) {
	t.Parallel()
	w, immutable := worlds(t)(t), true
	w.plant(pairs{"theirs": "x"}, func(s *corev1.Secret) { s.Immutable = &immutable })
	_, err := w.EnsureKeys(ctx, w.owner, secretkit.Keys{Name: w.name, Data: []policy.Entry{policy.Always("ours", policy.Text("y"))}})
	fails(t, secretkit.ErrImmutable, err)
	_, advice, _ := strings.Cut(err.Error(), "; ")
	same(t, "advice", "name a mutable Secret", advice)
	same(t, "data", pairs{"theirs": "x"}, text(w.stored().Data))
}

func TestRemoveKeysSparesThoseOfWhoeverWantsThemNow(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.plant(nil)
	keys := secretkit.Keys{Name: w.name, Data: []policy.Entry{policy.Once("password", w.password)}}
	ensure := func() pairs {
		res, err := w.EnsureKeys(ctx, w.owner, keys)
		must(t, err)
		return text(res.Data)
	}
	old := w.outdate()
	stored := ensure()
	_, err := w.RemoveKeys(ctx, old, keys)
	fails(t, secretkit.ErrStale, err)
	same(t, "after an old copy of the owner", stored, text(w.stored().Data))

	_, err = w.RemoveKeys(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: old.Namespace, Name: old.Name}}, keys)
	same(t, "an owner with no UID is refused", true, strings.Contains(fmt.Sprint(err), "has no UID"))

	predecessor := w.owner
	must(t, w.api.Delete(ctx, predecessor.DeepCopy()))
	_, err = w.RemoveKeys(ctx, predecessor, keys)
	must(t, err)
	w.owner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: predecessor.Namespace, Name: predecessor.Name}}
	must(t, w.api.Create(ctx, w.owner))
	stored = ensure()
	same(t, "writes of a finalizer that runs again", 0, w.writesOf(func() { _, err = w.RemoveKeys(ctx, predecessor, keys) }))
	must(t, err)
	same(t, "the successor's keys", stored, text(w.stored().Data))
}

func TestResultIsAccurateWhenTheLastKeyTakesTheRecordWithIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.plant(pairs{"theirs": "x"})
	_, err := w.EnsureKeys(ctx, w.owner, secretkit.Keys{Name: w.name, Data: []policy.Entry{policy.Always("ours", policy.Text("y"))}})
	must(t, err)
	res, err := w.EnsureKeys(ctx, w.owner, secretkit.Keys{Name: w.name})
	must(t, err)
	same(t, "annotations", nil, w.stored().Annotations)
	must(t, res.Confirm(ctx))
}
