package enginetest

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/digest"
	"github.com/secretkit/secretkit/policy"
)

func TestStampFollowsItsKeysAlone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var template corev1.PodTemplateSpec
	stamp := func(want secretkit.Secret) (changed []bool) {
		res := w.ensure(want)
		for name, keys := range [][]string{nil, {"password"}, {"settings", "password", "password"}} {
			c, err := res.Stamp(ctx, &template, string(rune('a'+name)), keys...)
			must(t, err)
			changed = append(changed, c)
		}
		return changed
	}
	same(t, "at first", []bool{true, true, true}, stamp(w.secret("on")))
	w.edit(func(s *corev1.Secret) { s.Data["theirs"] = nil })
	labelled := w.secret("on")
	labelled.Ownership.Fixed.Labels = pairs{"team": "a"}
	same(t, "after a label and another's key", []bool{false, false, false}, stamp(labelled))
	same(t, "after a flag", []bool{true, false, true}, stamp(w.secret("off")))

	if _, err := w.ensure(w.secret("off")).Stamp(ctx, &template, "a", "theirs"); err == nil {
		t.Error("stamped an undeclared key")
	}
}

func TestDigestIsSaltedAndDescribesWhatIsStored(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	data := pairs{"password": "hunter2", "settings": "on hunter2"}
	seen := map[digest.Digest]bool{digest.Of(map[string][]byte{"password": []byte(data["password"]), "settings": []byte(data["settings"])}): true}
	for range 2 {
		w := next(t)
		w.plant(data)
		want := w.secret("on")
		want.Ownership.Adopt = true
		res := w.ensure(want)
		d := res.Digest()
		clear(res.Data["password"])
		same(t, "digest after the caller wiped its copy", d, res.Digest())
		same(t, "digest seen before", false, seen[d])
		seen[d] = true
	}
}

func TestConfirmSeesWhatMattersAlone(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, c := range map[string]struct {
		act  func(*world)
		want error
	}{
		"another's label": {func(w *world) { w.edit(func(s *corev1.Secret) { s.Labels["a"] = "b" }) }, nil},
		"another's key":   {func(w *world) { w.edit(func(s *corev1.Secret) { s.Data["a"] = nil }) }, nil},
		"a value":         {func(w *world) { w.edit(func(s *corev1.Secret) { s.Data["password"] = nil }) }, secretkit.ErrStale},
		"the salt":        {func(w *world) { w.edit(func(s *corev1.Secret) { s.Annotations = nil }) }, secretkit.ErrStale},
		"deleted":         {func(w *world) { must(w.t, w.api.Delete(ctx, w.stored())) }, secretkit.ErrStale},
		"replaced":        {(*world).restore, secretkit.ErrStale},
		"a failed read":   {func(w *world) { w.Live = getter(func(client.ObjectKey, client.Object) error { return errNetwork }) }, errNetwork},
	} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			res := w.ensure(w.secret("on"))
			c.act(w)
			fails(t, c.want, res.Confirm(ctx))
		})
	}
}

func TestStaleValueIsNotPassedOnToAnotherSecret(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	from, to := next(t), next(t)
	passOn := func(res secretkit.Result) error {
		_, err := to.Ensure(ctx, to.owner, secretkit.Secret{
			Name: to.name, Confirm: res.Confirm,
			Data: []policy.Entry{policy.Always("copy", policy.Text(string(res.Data["settings"])))},
		})
		return err
	}
	old, current := from.ensure(from.secret("on")), from.ensure(from.secret("off"))
	fails(t, secretkit.ErrStale, passOn(old))
	must(t, passOn(current))
	reads := from.reads.Load()
	must(t, passOn(current))
	same(t, "reads with nothing to do", reads, from.reads.Load())
	fails(t, secretkit.ErrStale, passOn(old))
	same(t, "writes", 1, to.writes.Load())
}
