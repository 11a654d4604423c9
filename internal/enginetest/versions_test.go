package enginetest

import (
	"errors"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

func TestFrozenDataIsAnErrorAndMetadataStillConverges(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, c := range map[string]struct {
		immutable bool
		change    func(*world, *secretkit.Secret)
		want      error
	}{
		"nothing else":         {true, func(*world, *secretkit.Secret) {}, nil},
		"the flag dropped":     {true, func(_ *world, s *secretkit.Secret) { s.Immutable = false }, nil},
		"a value":              {true, func(w *world, s *secretkit.Secret) { s.Data = w.secret("off").Data }, secretkit.ErrImmutable},
		"a new password":       {true, func(w *world, s *secretkit.Secret) { s.Data = append(s.Data, policy.Once("new", w.password)) }, secretkit.ErrImmutable},
		"a key dropped":        {true, func(_ *world, s *secretkit.Secret) { s.Data = s.Data[:1] }, secretkit.ErrImmutable},
		"a mutable one's type": {false, func(_ *world, s *secretkit.Secret) { s.Type = corev1.SecretTypeBasicAuth }, secretkit.ErrImmutable},
	} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			want := w.secret("on")
			want.Immutable = c.immutable
			w.ensure(want)
			before := w.stored()
			want.Ownership.Fixed.Labels = pairs{"team": "a"}
			c.change(w, &want)
			for range 2 {
				_, err := w.Ensure(ctx, w.owner, want)
				fails(t, c.want, err)
			}
			after := w.stored()
			same(t, "UID", before.UID, after.UID)
			same(t, "data", text(before.Data), text(after.Data))
			same(t, "labels", pairs{"team": "a"}, visible(after))
			same(t, "writes and passwords", []int64{2, 1}, []int64{w.writes.Load(), w.made.Load()})
		})
	}
}

func TestSecretCanChangeAndFreezeInOneWrite(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("on"))
	want := w.secret("off")
	want.Immutable = true
	same(t, "change", "updated: key settings Replaced (SourceChanged); immutable", w.ensure(want).Change.String())
	same(t, "immutable", true, *w.stored().Immutable)
}

// versions returns the owner's immutable Secrets, by their flag.
func (w *world) versions() map[string]corev1.Secret {
	var list corev1.SecretList
	must(w.t, w.api.List(ctx, &list, client.InNamespace(w.owner.Namespace), client.MatchingLabels{ownership.Label: string(w.owner.UID)}))
	found := map[string]corev1.Secret{}
	for _, s := range list.Items {
		if flag, _, _ := strings.Cut(string(s.Data["settings"]), " "); s.Immutable != nil && *s.Immutable {
			same(w.t, "a second version for "+flag, "", found[flag].Name)
			found[flag] = s
		}
	}
	return found
}

func TestNewestVersionsStayWhateverFails(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w, keep := next(t), rapid.IntRange(1, 3).Draw(t, "keep")
		var newest []string
		passwords := map[string]bool{}
		for _, flag := range rapid.SliceOfN(rapid.StringMatching(`[abcd]`), 1, 5).Draw(t, "flags") {
			want := w.secret(flag)
			want.Type, want.Ownership.Retain = corev1.SecretTypeBasicAuth, rapid.Bool().Draw(t, "retain")
			failAt, stored := w.writes.Load()+rapid.Int64Range(0, 5).Draw(t, "failing write"), rapid.Bool().Draw(t, "stored")
			w.around = func(send func() error) error {
				if w.writes.Load() != failAt {
					return send()
				} else if stored {
					must(t, send())
				}
				return errNetwork
			}
			res, err := w.EnsureVersioned(ctx, w.owner, want, keep)
			if errors.Is(err, errNetwork) {
				res, err = w.EnsureVersioned(ctx, w.owner, want, keep)
			}
			must(t, err)

			newest = append([]string{flag}, slices.DeleteFunc(newest, func(f string) bool { return f == flag })...)
			newest = newest[:min(keep, len(newest))]
			versions := w.versions()
			same(t, "versions", len(newest), len(versions))
			for _, f := range newest {
				same(t, "type of version "+f, want.Type, versions[f].Type)
				same(t, "retained", want.Ownership.Retain, len(versions[f].OwnerReferences) == 0)
				passwords[string(versions[f].Data["password"])] = true
			}
			same(t, "passwords", 1, len(passwords))
			same(t, "name", versions[flag].Name, res.Name)
			same(t, "data", text(versions[flag].Data), text(res.Data))

			w.rereadOwner()
			before := []int64{w.reads.Load(), w.writes.Load()}
			_, err = w.EnsureVersioned(ctx, w.owner, want, keep)
			must(t, err)
			same(t, "live reads and writes once settled", before, []int64{w.reads.Load(), w.writes.Load()})
		}
	})
}

func TestVersionsAreGuarded(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	ensure := func(w *world, flag string) (secretkit.Result, error) {
		return w.EnsureVersioned(ctx, w.owner, w.secret(flag), 1)
	}
	t.Run("a stale head brings no old version back", func(t *testing.T) {
		w := next(t)
		_, err := ensure(w, "on")
		old := w.stored()
		_, err2 := ensure(w, "off")
		must(t, errors.Join(err, err2))
		w.rereadOwner()
		w.cache = getter(func(key client.ObjectKey, obj client.Object) error {
			if key == w.key() {
				return frozenAt(old).Get(ctx, key, obj)
			}
			return w.api.Get(ctx, key, obj)
		})
		same(t, "writes", 0, w.writesOf(func() { _, err = ensure(w, "on") }))
		fails(t, secretkit.ErrStale, err)
	})
	t.Run("a name in the list is no licence to delete", func(t *testing.T) {
		w := next(t)
		_, err := ensure(w, "on")
		must(t, err)
		bystander := w.secret("on")
		bystander.Name = w.name + "-bystander"
		before := w.ensure(bystander)
		w.edit(func(s *corev1.Secret) {
			s.Annotations["secretkit/record"] = strings.Replace(s.Annotations["secretkit/record"], `"versions":[`, `"versions":["`+bystander.Name+`",`, 1)
		})
		_, err = ensure(w, "off")
		must(t, errors.Join(err, before.Confirm(ctx)))
	})
	t.Run("a restore keeps the name", func(t *testing.T) {
		w := next(t)
		before, err := ensure(w, "on")
		w.restore()
		after, err2 := ensure(w, "on")
		must(t, errors.Join(err, err2))
		same(t, "name", before.Name, after.Name)
	})
	t.Run("bad input writes nothing", func(t *testing.T) {
		w := next(t)
		want := w.secret("on")
		_, noneKept := w.EnsureVersioned(ctx, w.owner, want, 0)
		want.Type = corev1.SecretTypeTLS
		_, keyless := w.EnsureVersioned(ctx, w.owner, want, 1)
		if noneKept == nil || keyless == nil || w.writes.Load() > 0 {
			t.Errorf("got %v, %v and %d writes", noneKept, keyless, w.writes.Load())
		}
	})
}
