package enginetest

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

// outdate edits the owner, and returns the copy from before.
func (w *world) outdate() *corev1.ConfigMap {
	old := w.owner
	w.editOwner(func(o *corev1.ConfigMap) { o.Data = pairs{"edits": o.Data["edits"] + "."} })
	return old
}

// secrets returns the resourceVersion of each Secret with the owner's label.
func (w *world) secrets() pairs {
	var list corev1.SecretList
	must(w.t, w.api.List(ctx, &list, client.InNamespace(w.owner.Namespace), client.MatchingLabels{ownership.Label: string(w.owner.UID)}))
	all := pairs{}
	for _, s := range list.Items {
		all[s.Name] = s.ResourceVersion
	}
	return all
}

func TestOldOwnerCanOnlyAddKeysAndSetLabels(t *testing.T) {
	t.Parallel()
	type S = secretkit.Secret
	next := worlds(t)
	for name, c := range map[string]struct {
		old       func(*world, *S)
		versioned bool
		want      error
	}{
		"a new key":                 {old: func(w *world, s *S) { s.Data = append(s.Data, policy.Once("new", w.password)) }},
		"a new and a changed label": {old: func(_ *world, s *S) { s.Ownership.Fixed.Labels = pairs{"team": "b", "tier": "a"} }},
		"Replace in place of None":  {old: func(_ *world, s *S) { s.Data[0].Update = policy.Replace }, want: secretkit.ErrStale},
		"Once in place of a token":  {old: func(w *world, s *S) { s.Data[1] = policy.Once("rotating", w.password) }, want: secretkit.ErrStale},
		"no token":                  {old: func(_ *world, s *S) { s.Data[1].When = policy.Triggers{} }, want: secretkit.ErrStale},
		"Immutable":                 {old: func(_ *world, s *S) { s.Immutable = true }, want: secretkit.ErrStale},
		"Retain":                    {old: func(_ *world, s *S) { s.Ownership.Retain = true }, want: secretkit.ErrStale},
		"Reclaim":                   {old: func(_ *world, s *S) { s.Ownership.Reclaim = true }, want: secretkit.ErrStale},
		"a label fewer":             {old: func(_ *world, s *S) { s.Ownership.Fixed.Labels = nil }, want: secretkit.ErrStale},
		"an annotation":             {old: func(_ *world, s *S) { s.Ownership.Fixed.Annotations = pairs{"a": "b"} }, want: secretkit.ErrStale},
		"another's key":             {old: func(_ *world, s *S) { s.Data = append(s.Data, policy.Always("theirs", policy.Text("x"))) }, want: secretkit.ErrStale},
		"another name":              {old: func(_ *world, s *S) { s.Name += "-old" }, want: secretkit.ErrStale},
		"fewer keys in a version":   {old: func(_ *world, s *S) { s.Data = s.Data[1:] }, versioned: true, want: secretkit.ErrStale},
	} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			old := w.outdate()
			declare := func() S {
				return S{Name: w.name, Ownership: ownership.Options{Fixed: metadata.Set{Labels: pairs{"team": "a"}}}, Data: []policy.Entry{
					policy.Once("password", w.password), policy.Rotating("rotating", w.password, policy.Triggers{Token: policy.Text("1")}),
				}}
			}
			ensure := w.Ensure
			if c.versioned {
				ensure = func(ctx context.Context, owner client.Object, want S) (secretkit.Result, error) {
					return w.EnsureVersioned(ctx, owner, want, 1)
				}
			}
			_, err := ensure(ctx, w.owner, declare())
			must(t, err)
			w.edit(func(s *corev1.Secret) { s.Data["theirs"] = []byte("x") })

			want := declare()
			c.old(w, &want)
			writes := w.writesOf(func() { _, err = ensure(ctx, old, want) })
			fails(t, c.want, err)
			same(t, "it wrote", c.want == nil, writes > 0)
		})
	}
}

// A rotator is one of several that declare the same rotating key.
type rotator func(w *world, when policy.Triggers)

func asManager(name string) rotator {
	return func(w *world, when policy.Triggers) {
		w.ensure(secretkit.Secret{Name: w.name, Ownership: ownership.Options{Manager: name}, Data: []policy.Entry{policy.Rotating("key", w.password, when)}})
	}
}

func asGuest(w *world, when policy.Triggers) {
	_, err := w.EnsureKeys(ctx, w.owner, secretkit.Keys{Name: w.name, Data: []policy.Entry{policy.Rotating("key", w.password, when)}})
	must(w.t, err)
}

var triggers = map[string]func(string) policy.Triggers{
	"token":  func(s string) policy.Triggers { return policy.Triggers{Token: policy.Text(s)} },
	"inputs": func(s string) policy.Triggers { return policy.Triggers{Inputs: policy.Text(s)} },
}

func TestATriggerIsCarriedOutOnceWhoeverSeesIt(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for trigger, when := range triggers {
		for name, second := range map[string]rotator{"manager": asManager("second"), "guest": asGuest} {
			t.Run(trigger+"/another "+name, func(t *testing.T) {
				w, first := next(t), asManager("")
				first(w, when("1"))
				second(w, when("2")) // It joins as the trigger changes.
				same(t, "values made", 2, w.made.Load())
				for i, value := range []string{"3", "4", "2"} {
					first, second = second, first
					same(t, "writes", 1, w.writesOf(func() {
						for range 3 {
							first(w, when(value))
							second(w, when(value))
						}
					}))
					same(t, "values made", int64(3+i), w.made.Load())
				}
				for range 2 { // The trigger goes back, and the one that was told sees that first.
					second(w, when("4"))
					first(w, when("4"))
				}
				same(t, "values made", 6, w.made.Load())
			})
		}
		t.Run(trigger+"/a rename and its rollback", func(t *testing.T) {
			w := next(t)
			asManager("old")(w, when("1"))
			for _, value := range []string{"2", "1", "2"} {
				asManager("renamed")(w, when(value))
			}
			same(t, "writes after the rollback", 0, w.writesOf(func() { asManager("old")(w, when("2")) }))
			same(t, "values made", 4, w.made.Load())
		})
	}
}

func TestManagersWithTheirOwnTokensSettle(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w := next(t)
		var tokens [2]string
		round := func() {
			for i, rotate := range []rotator{asManager(""), asGuest} {
				rotate(w, triggers["token"](tokens[i]))
			}
		}
		round()
		for request := range rapid.IntRange(1, 4).Draw(t, "requests") {
			tokens[rapid.IntRange(0, 1).Draw(t, "whose")] = fmt.Sprint(request)
			round()
			round()
			same(t, "writes once both have seen it", 0, w.writesOf(round))
			same(t, "values made", int64(2+request), w.made.Load())
		}
		_, err := w.RemoveKeys(ctx, w.owner, secretkit.Keys{Name: w.name})
		must(t, err)
		same(t, "a note is left for the guest", false, strings.Contains(w.stored().Annotations["secretkit/overwritten-tokens"], "guest"))
	})
}

func TestAnotherOwnersTokenIsAnotherRequest(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	host, guest := next(t), next(t)
	guest.name = host.name
	for _, tokens := range [][2]string{{"a", "a"}, {"b", "a"}, {"b", "a"}, {"b", "c"}, {"b", "c"}} {
		asManager("")(host, triggers["token"](tokens[0]))
		asGuest(guest, triggers["token"](tokens[1]))
	}
	same(t, "values made", []int64{2, 1}, []int64{host.made.Load(), guest.made.Load()})
}

func TestAnotherOwnersInputsReplaceNothing(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	host, guest := next(t), next(t)
	guest.name = host.name
	for range 3 {
		asManager("")(host, triggers["inputs"]("a"))
		asGuest(guest, triggers["inputs"]("b"))
	}
	same(t, "values made", []int64{1, 0}, []int64{host.made.Load(), guest.made.Load()})
}

func TestFormerManagerHandsItsShareOver(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("a", policy.Text("1")), policy.Always("b", policy.Text("2"))}}
	want.Ownership = ownership.Options{Retain: true, Fixed: metadata.Set{Labels: pairs{"old": ""}}}
	for range 2 {
		_, err := w.EnsureVersioned(ctx, w.owner, want, 1)
		must(t, err)
		want.Data, want.Ownership = want.Data[:1], ownership.Options{Manager: "named", FormerManagers: []string{""}}
	}
	same(t, "keys", []string{"a", "secretkit.version-key"}, slices.Sorted(maps.Keys(w.stored().Data)))
	same(t, "labels", nil, visible(w.stored()))
	same(t, "the head and its versions", 2, len(w.secrets()))

	_, err := (&ownership.Cleaner{Client: w.api, Live: w.api}).Prune(ctx, w.owner, ownership.PruneOptions{Manager: "named"})
	must(t, err)
	same(t, "what Prune leaves", nil, w.secrets())
}

func TestInputsMayNameAPreviousKeyThatIsYetToCome(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	ensure := func(token string) pairs {
		password := policy.Rotating("password", w.password, policy.Triggers{Token: policy.Text(token)})
		password.Previous = "previous"
		acl := policy.Rotating("acl", w.password, policy.Triggers{Inputs: policy.ValuesOf("previous")})
		return text(w.ensure(secretkit.Secret{Name: w.name, Data: []policy.Entry{password, acl}}).Data)
	}
	first := ensure("1")
	same(t, "with no rotation", first, ensure("1"))
	same(t, "the acl follows the first rotation", false, ensure("2")["acl"] == first["acl"])
}

func TestAGroupsKeyWithTheSameBytesIsNotReplaced(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var change secretkit.Change
	for _, token := range []string{"1", "2"} {
		change = w.ensure(secretkit.Secret{Name: w.name, Data: []policy.Entry{{
			Update: policy.Replace, When: policy.Triggers{Token: policy.Text(token)},
			Group: policy.Group{Keys: []string{"a.key", "b.crt"}, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
				return policy.Data{"a.key": []byte("kept"), "b.crt": fmt.Appendf(nil, "for %s", token)}, nil
			}},
		}}}).Change
	}
	same(t, "change", "updated: key b.crt Replaced (TokenChanged)", change.String())
}
