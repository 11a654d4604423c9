package enginetest

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

var (
	everything = metadata.Filter{Labels: []string{"*"}, Annotations: []string{"*"}}
	genPairs   = rapid.MapOf(rapid.SampledFrom([]string{"team", "tier", "example.com/a"}), rapid.SampledFrom([]string{"", "a", "b"}))
	salt       = regexp.MustCompile(`"salt":"[^"]+"`)
)

// genSecret draws edits of one Secret. Its password is always under None.
func genSecret(w *world) *rapid.Generator[secretkit.Secret] {
	return rapid.Custom(func(t *rapid.T) secretkit.Secret {
		s := w.secret(rapid.StringMatching(`on|off`).Draw(t, "flag"))
		s.Ownership = ownership.Options{
			Adopt: true, Retain: rapid.Bool().Draw(t, "retain"),
			Template: metadata.Set{Labels: genPairs.Draw(t, "labels"), Annotations: genPairs.Draw(t, "annotations")},
			Fixed:    metadata.Set{Labels: genPairs.Draw(t, "fixed")},
		}
		for _, key := range rapid.SliceOfDistinct(rapid.StringMatching(`[xy]`), rapid.ID).Draw(t, "keys") {
			s.Data = append(s.Data, policy.Always(key, policy.Text(rapid.StringMatching(`[12]?`).Draw(t, "value"))))
		}
		return s
	})
}

func TestEnsureTwiceIsEnsureOnce(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w := next(t)
		for _, want := range rapid.SliceOfN(genSecret(w), 1, 3).Draw(t, "edits") {
			reads, writes := w.reads.Load(), w.writes.Load()
			first, once := w.ensure(want), w.stored()
			if r, n := w.reads.Load()-reads, w.writes.Load()-writes; r > 3 || n > 1 {
				t.Fatalf("got %d live reads and %d writes, want at most 3 and 1", r, n)
			}
			reads, writes = w.reads.Load(), w.writes.Load()
			second := w.ensure(want)
			same(t, "Secret", once, w.stored())
			same(t, "live reads and writes", []int64{reads, writes}, []int64{w.reads.Load(), w.writes.Load()})
			same(t, "operation", controllerutil.OperationResultNone, second.Operation)
			same(t, "first data", text(once.Data), text(first.Data))
			same(t, "second data", text(once.Data), text(second.Data))
			same(t, "digest", first.Digest(), second.Digest())
		}
	})
}

func TestValueUnderNoneAndOthersKeysSurviveAnyEdits(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w := next(t)
		password := string(w.ensure(w.secret("on")).Data["password"])
		w.edit(func(s *corev1.Secret) {
			s.Labels["example.net/signed-by"], s.Annotations["example.net/signed-by"], s.Data["theirs"] = "them", "them", []byte("them")
		})
		for _, want := range rapid.SliceOfN(genSecret(w), 1, 4).Draw(t, "edits") {
			switch rapid.StringMatching(`edit|drop|text|restore|user`).Draw(t, "event") {
			case "drop":
				want.Data = want.Data[2:]
			case "text":
				want.Data[0] = policy.Entry{Key: "password", Value: policy.Text("other")}
			case "restore":
				w.restore()
			case "user":
				password = rapid.StringMatching(`hunter2?`).Draw(t, "theirs")
				w.edit(func(s *corev1.Secret) { s.Data["password"] = []byte(password) })
			}
			res, s := w.ensure(want), w.stored()
			got, present := s.Data["password"]
			same(t, "password", []any{password, true, int64(1)}, []any{string(got), present, w.made.Load()})
			same(t, "others' keys", "them them them", s.Labels["example.net/signed-by"]+" "+s.Annotations["example.net/signed-by"]+" "+string(s.Data["theirs"]))
			same(t, "keys in the Result", len(want.Data), len(res.Data))
		}
	})
}

func TestUpgradedSecretMatchesCreatedOne(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w := next(t)
		last := genSecret(w).Draw(t, "last")
		end := func() *corev1.Secret {
			w.ensure(last)
			s := w.stored()
			must(t, w.api.Delete(ctx, s))
			w.editOwner(func(c *corev1.ConfigMap) { delete(c.Annotations, "secretkit/issued."+w.name) })
			s.Annotations["secretkit/record"] = salt.ReplaceAllString(s.Annotations["secretkit/record"], "")
			delete(s.Annotations, "secretkit/changes")
			s.Data["settings"] = []byte(strings.TrimSuffix(string(s.Data["settings"]), string(s.Data["password"])))
			s.Data["password"] = nil
			return &corev1.Secret{Data: s.Data, ObjectMeta: metav1.ObjectMeta{Labels: s.Labels, Annotations: s.Annotations, OwnerReferences: s.OwnerReferences}}
		}
		created := end()
		if rapid.Bool().Draw(t, "made by older code") {
			w.plant(pairs{"password": "old", "settings": "on old"})
		}
		for _, want := range rapid.SliceOfN(genSecret(w), 0, 3).Draw(t, "edits") {
			w.ensure(want)
		}
		same(t, "upgraded Secret", created, end())
	})
}

// visible returns a Secret's labels and annotations, less the library's own.
func visible(s *corev1.Secret) pairs {
	all := maps.Clone(s.Labels)
	maps.Copy(all, s.Annotations)
	maps.DeleteFunc(all, func(k, _ string) bool { return strings.HasPrefix(k, "secretkit/") })
	return all
}

func TestInheritedMetadataFollowsTheOwner(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.secret("on")
	want.Ownership.Inherit = everything
	ensure := func() { w.ensure(want) }

	w.editOwner(func(o *corev1.ConfigMap) {
		o.Labels = pairs{"argocd.argoproj.io/instance": "shop", "app.kubernetes.io/instance": "shop"}
		o.Annotations = pairs{corev1.LastAppliedConfigAnnotation: "{}", "note": "n"}
	})
	ensure()
	same(t, "with last-applied and tracking keys on the owner", pairs{"note": "n"}, visible(w.stored()))

	w.editOwner(func(o *corev1.ConfigMap) { o.Labels["team"] = "a" })
	same(t, "writes for a new label", 1, w.writesOf(ensure))
	w.edit(func(s *corev1.Secret) { s.Annotations["example.net/signed-by"] = "them" })
	same(t, "writes after another controller's", 0, w.writesOf(ensure))
	same(t, "with the label", pairs{"note": "n", "team": "a", "example.net/signed-by": "them"}, visible(w.stored()))

	w.editOwner(func(o *corev1.ConfigMap) { delete(o.Labels, "team") })
	same(t, "writes for a removed label", 1, w.writesOf(ensure))
	same(t, "without the label", pairs{"note": "n", "example.net/signed-by": "them"}, visible(w.stored()))
}

func TestOwnerWithAVeryLongName(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.owner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: strings.Repeat("n", 200)}}
	must(t, w.api.Create(ctx, w.owner))
	var template corev1.PodTemplateSpec
	for _, suffix := range []string{"-app", strings.Repeat("-x", 40) + "1", strings.Repeat("-x", 40) + "2"} {
		w.name = metadata.Name(w.owner.Name + suffix)
		res := w.ensure(w.secret("on"))
		same(t, "operation", controllerutil.OperationResultCreated, res.Operation)
		_, err := res.Stamp(ctx, &template, res.Name)
		must(t, err)
	}
	same(t, "stamps", 3, len(template.Annotations))
	must(t, w.api.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: "stamped", Annotations: template.Annotations}}))
}

func TestSecretFromOlderCodeGetsItsLabelsAtOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	data := pairs{"password": "old", "settings": "on old"}
	w.plant(data, func(s *corev1.Secret) { must(t, controllerutil.SetControllerReference(w.owner, s, w.api.Scheme())) })
	w.editOwner(func(o *corev1.ConfigMap) { o.Labels = pairs{"team": "a"} })
	want := w.secret("on")
	want.Ownership.Inherit = everything
	same(t, "change", "updated: labels team; ownership", w.ensure(want).Change.String())
	same(t, "labels", pairs{"team": "a"}, visible(w.stored()))
	same(t, "data", data, text(w.stored().Data))
}

func TestRestoreBringsTheReferenceBackAndRollsNoPod(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	before, predecessor := w.ensure(w.secret("on")), w.owner
	w.restore()
	after := w.ensure(w.secret("on"))
	same(t, "data", text(before.Data), text(after.Data))
	same(t, "digest", before.Digest(), after.Digest())
	same(t, "controlled by the new owner", true, metav1.IsControlledBy(w.stored(), w.owner))

	_, err := w.Ensure(ctx, predecessor, w.secret("on"))
	fails(t, ownership.ErrOwnerGone, err)
}

func TestRefusalsWriteNothing(t *testing.T) {
	t.Parallel()
	type S = secretkit.Secret
	with := func(entries ...policy.Entry) func(*S) { return func(s *S) { s.Data = append(s.Data, entries...) } }
	typed := func(kind corev1.SecretType, entries ...policy.Entry) func(*S) {
		return func(s *S) { s.Type, s.Data = kind, entries }
	}
	empty := policy.Text("")
	next := worlds(t)
	for want, spoil := range map[string]func(*S){
		`"App": invalid name`:               func(s *S) { s.Name = "App" },
		`"": invalid name`:                  func(s *S) { s.Name = "" },
		"metadata.Name shortens":            func(s *S) { s.Name = strings.Repeat("n", 254) },
		`invalid namespace "a.b"`:           func(s *S) { s.Namespace = "a.b" },
		`invalid key "a/b"`:                 with(policy.Always("a/b", empty)),
		`invalid key "..a"`:                 with(policy.Entry{Key: "a", Previous: "..a", Value: empty}),
		`"password" is declared twice`:      with(policy.Always("password", empty)),
		`unknown update policy "Sometimes"`: with(policy.Entry{Key: "a", Update: "Sometimes", Value: empty}),
		"total 1048577 bytes":               typed("", policy.Always("a", policy.Text("x")), policy.Once("b", policy.Bytes(1<<20))),
		"tls.crt and tls.key":               typed(corev1.SecretTypeTLS, policy.Always("tls.crt", empty)),
		"username or password":              typed(corev1.SecretTypeBasicAuth),
		"ssh-privatekey":                    typed(corev1.SecretTypeSSHAuth, policy.Always("ssh-privatekey", empty)),
		"key .dockerconfigjson":             typed(corev1.SecretTypeDockerConfigJson, policy.Always(".dockerconfigjson", policy.Text("[1]"))),
		"key .dockercfg":                    typed(corev1.SecretTypeDockercfg),
		"service-account.name":              typed(corev1.SecretTypeServiceAccountToken),
		`Template: label "cost centre"`:     func(s *S) { s.Ownership.Template.Labels = pairs{"cost centre": "R&D"} },
		"annotations size":                  func(s *S) { s.Ownership.Template.Annotations = pairs{"a": strings.Repeat("x", 256<<10-100)} },
		`"pasword" is in Issued`:            func(s *S) { s.Issued = []string{"pasword"} },
	} {
		t.Run(want, func(t *testing.T) {
			w := next(t)
			s := w.secret("on")
			spoil(&s)
			res, err := w.Ensure(ctx, w.owner, s)
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Fatalf("got %v", err)
			}
			same(t, "reason", outcome.ReasonInvalidInput, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
			same(t, "writes", 0, w.writes.Load())
			same(t, "data", nil, res.Data)
			if _, err := res.Stamp(ctx, &corev1.PodTemplateSpec{}, "app"); err == nil || res.Confirm(ctx) == nil {
				t.Error("the empty Result could be used")
			}
		})
	}
}

func TestWhatTheServerAcceptsIsAccepted(t *testing.T) {
	t.Parallel()
	next, empty := worlds(t), policy.Text("")
	for kind, entries := range map[corev1.SecretType][]policy.Entry{
		corev1.SecretTypeOpaque:           {policy.Once(strings.Repeat("k", 253), policy.Bytes(1<<20))},
		"example.com/none":                nil,
		corev1.SecretTypeTLS:              {policy.Always("tls.crt", empty), policy.Always("tls.key", empty)},
		corev1.SecretTypeBasicAuth:        {policy.Always("username", empty)},
		corev1.SecretTypeDockerConfigJson: {policy.Always(".dockerconfigjson", policy.Text("{}"))},
	} {
		w := next(t)
		want := secretkit.Secret{Name: w.name, Type: kind, Data: entries}
		same(t, string(kind)+": writes", 1, w.writesOf(func() { w.ensure(want); w.ensure(want) }))
	}
}

func TestTakingOverIsExplicit(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	w, other := next(t), next(t)
	w.plant(pairs{"password": "theirs"})
	want := w.secret("on")
	_, err := w.Ensure(ctx, w.owner, want)
	fails(t, ownership.ErrUnowned, err)
	same(t, "writes", 0, w.writes.Load())

	want.Ownership.Adopt = true
	same(t, "adopted data", pairs{"password": "theirs", "settings": "on theirs"}, text(w.ensure(want).Data))
	_, err = other.Ensure(ctx, other.owner, want)
	fails(t, ownership.ErrOwnedByOther, err)
	same(t, "the other owner's writes", 0, other.writes.Load())
}

func TestOwnerThatIsGoingGainsNothing(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, finalizers := range map[string][]string{"deleted": nil, "being deleted": {"example.com/hold"}} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			w.editOwner(func(o *corev1.ConfigMap) { o.Finalizers = finalizers })
			w.ensure(w.secret("on"))
			w.edit(func(s *corev1.Secret) { s.OwnerReferences = nil }) // as --cascade=orphan does
			must(t, w.api.Delete(ctx, w.owner.DeepCopy()))

			// w.owner does not show the deletion yet.
			for _, w.name = range []string{w.name, w.name + "-new"} {
				_, err := w.Ensure(ctx, w.owner, w.secret("on"))
				fails(t, ownership.ErrOwnerGone, err)
			}
			same(t, "writes and passwords", []int64{1, 1}, []int64{w.writes.Load(), w.made.Load()})
		})
	}
}

func TestStaleOwnerCannotEndRetain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stale, want := w.owner, w.secret("on")
	w.editOwner(func(o *corev1.ConfigMap) { o.Data = pairs{"retain": "true"} })
	want.Ownership.Retain = true
	w.ensure(want)
	_, err := w.Ensure(ctx, stale, w.secret("on"))
	fails(t, secretkit.ErrStale, err)
	same(t, "references", nil, w.stored().OwnerReferences)
}

func TestFailedReadIsNoAbsence(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for name, failing := range map[string]func(client.Object) bool{
		"the Secret": func(obj client.Object) bool { _, ok := obj.(*corev1.Secret); return ok },
		"the owner":  func(obj client.Object) bool { _, ok := obj.(*corev1.Secret); return !ok },
	} {
		t.Run(name, func(t *testing.T) {
			w := next(t)
			w.Live = getter(func(key client.ObjectKey, obj client.Object) error {
				if failing(obj) {
					return apierrors.NewInternalError(errNetwork)
				}
				return w.api.Get(ctx, key, obj)
			})
			_, err := w.Ensure(ctx, w.owner, w.secret("on"))
			same(t, "the read's error", true, apierrors.IsInternalError(err))
			same(t, "writes and passwords", []int64{0, 0}, []int64{w.writes.Load(), w.made.Load()})
		})
	}
	t.Run("a source", func(t *testing.T) {
		w := next(t)
		want := w.secret("on")
		want.Data = append(want.Data, policy.Always("host", policy.Text("db")))
		w.ensure(want)
		want = w.secret("off")
		want.Data = append(want.Data, policy.Always("host", func(context.Context, policy.Data) ([]byte, error) { return nil, errNetwork }))
		_, err := w.Ensure(ctx, w.owner, want)
		fails(t, errNetwork, err)
		same(t, "writes", 1, w.writes.Load())
	})
}

func TestUnreadableRecordIsNeverOverwritten(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	for _, record := range []string{`{"v":2}`, `{"v":1,"sal`, `{"v":1,"managers":{"":{"keys":{"saltless":{"token":"00"}}}}}`} {
		w := next(t)
		want := w.secret("on")
		w.ensure(want)
		w.edit(func(s *corev1.Secret) { s.Annotations["secretkit/record"] = record })
		want.Ownership.Adopt = true
		_, err := w.Ensure(ctx, w.owner, want)
		fails(t, metadata.ErrUnreadableRecord, err)
		same(t, "writes", 1, w.writes.Load())
	}
}

func TestIssuedCredentialIsNeverMadeAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("on"))
	want := w.secret("on")
	want.Issued = []string{"password"}
	w.ensure(want)
	w.edit(func(s *corev1.Secret) { delete(s.Data, "password") })
	_, keyLost := w.Ensure(ctx, w.owner, want)
	must(t, w.api.Delete(ctx, w.stored()))
	_, secretLost := w.Ensure(ctx, w.owner, want)
	fails(t, secretkit.ErrCredentialLost, keyLost)
	fails(t, secretkit.ErrCredentialLost, secretLost)
	same(t, "writes and passwords", []int64{1, 1}, []int64{w.writes.Load(), w.made.Load()})
}

func TestManagersShareASecretWithoutPruningEachOther(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	as := func(manager string, keys ...string) {
		want := secretkit.Secret{Name: w.name, Ownership: ownership.Options{Manager: manager, Fixed: metadata.Set{Labels: pairs{}}}}
		for _, k := range keys {
			want.Data, want.Ownership.Fixed.Labels[k] = append(want.Data, policy.Always(k, policy.Text("v"))), "v"
		}
		w.ensure(want)
	}
	has := func(want pairs) {
		t.Helper()
		same(t, "data", want, text(w.stored().Data))
		same(t, "labels", want, visible(w.stored()))
	}
	same(t, "writes", 2, w.writesOf(func() {
		for range 2 {
			as("", "a", "both")
			as("backup", "b", "both")
		}
	}))
	has(pairs{"a": "v", "b": "v", "both": "v"})
	as("")
	has(pairs{"b": "v", "both": "v"})
	as("backup")
	has(nil)
}

func TestWriterNeedsALiveReader(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	informers, err := cache.New(shared.Get(t).Config, cache.Options{})
	must(t, err)
	for _, live := range []client.Reader{nil, snapshot.New(w.api), informers} {
		w.Live = live
		if _, err := w.Ensure(ctx, w.owner, w.secret("on")); err == nil || !strings.Contains(err.Error(), "GetAPIReader") {
			t.Errorf("Live is %T: got %v", live, err)
		}
	}
	w.Live = w.api
	_, nilOwner := w.Ensure(ctx, (*corev1.ConfigMap)(nil), w.secret("on"))
	_, noClient := new(secretkit.Writer).Ensure(ctx, w.owner, w.secret("on"))
	if nilOwner == nil || noClient == nil || errors.Is(nilOwner, ownership.ErrOwnerGone) {
		t.Errorf("got %v and %v", nilOwner, noClient)
	}
}

func TestDryRunForetellsEnsureAndSpendsNothing(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	rapid.Check(t, func(t *rapid.T) {
		w := next(t)
		for _, want := range rapid.SliceOfN(genSecret(w), 1, 3).Draw(t, "edits") {
			before := []int64{w.writes.Load(), w.made.Load()}
			foretold, err := w.DryRun(ctx, w.owner, want)
			must(t, err)
			same(t, "writes and passwords", before, []int64{w.writes.Load(), w.made.Load()})
			happened := w.ensure(want).Change
			for i, v := range foretold.Keys {
				if v.Action == policy.Undecided {
					foretold.Keys[i] = happened.Keys[i]
				}
			}
			same(t, "change", happened, foretold)
		}
	})
}

func TestStaleOwnerCannotOverwriteOrRemoveAValue(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	stale := w.owner
	w.editOwner(func(o *corev1.ConfigMap) { o.Data = pairs{"spec": "newer"} })
	rotating := secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Rotating("key", w.password, policy.Triggers{})}}
	stored := text(w.ensure(rotating).Data)
	for _, old := range [][]policy.Entry{nil, {policy.Always("key", policy.Text("old"))}} {
		_, err := w.Ensure(ctx, stale, secretkit.Secret{Name: w.name, Data: old})
		fails(t, secretkit.ErrStale, err)
	}
	same(t, "data", stored, text(w.stored().Data))
}

func TestNewStatusAloneDoesNotMakeAnOwnerStale(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	owner := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: "db"}}
	must(t, w.api.Create(ctx, owner))
	newer := owner.DeepCopy()
	newer.Status.ExpectedPods = 1
	must(t, w.api.Status().Update(ctx, newer))
	for _, flag := range []string{"on", "off"} {
		_, err := w.Ensure(ctx, owner, w.secret(flag))
		must(t, err)
	}
	must(t, w.api.Get(ctx, client.ObjectKeyFromObject(owner), newer))
	newer.Spec.Selector = &metav1.LabelSelector{}
	must(t, w.api.Update(ctx, newer))
	_, err := w.Ensure(ctx, owner, w.secret("on"))
	fails(t, secretkit.ErrStale, err)
}

func TestOwnerWithNoUIDIsBadInputAndNotGone(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.owner.UID = ""
	_, err := w.Ensure(ctx, w.owner, w.secret("on"))
	same(t, "reason", outcome.ReasonInvalidInput, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
}

func TestAdoptedCloneKeepsItsValuesAndNotItsHistory(t *testing.T) {
	t.Parallel()
	next := worlds(t)
	a, b := next(t), next(t)
	declare := func(w *world, token string, keys ...string) secretkit.Secret {
		want := secretkit.Secret{Name: w.name, Ownership: ownership.Options{Adopt: true, Fixed: metadata.Set{Labels: pairs{token: ""}}}}
		for _, k := range keys {
			want.Data = append(want.Data, policy.Rotating(k, w.password, policy.Triggers{Token: policy.Text(token)}))
		}
		return want
	}
	a.ensure(declare(a, "a", "password", "extra"))
	a.ensure(secretkit.Secret{Name: a.name, Ownership: ownership.Options{Manager: "backup", Retain: true}})
	original := a.stored()
	b.plant(text(original.Data), func(s *corev1.Secret) { s.Labels, s.Annotations = original.Labels, original.Annotations })

	b.ensure(declare(b, "b", "password"))
	same(t, "data", text(original.Data), text(b.stored().Data))
	same(t, "labels", pairs{"b": ""}, visible(b.stored()))
	same(t, "controlled", true, metav1.IsControlledBy(b.stored(), b.owner))
}
