package enginetest

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/snapshot"
)

// A copying world also has a source in another namespace, which w.name is to be a copy of.
type copying struct {
	*world
	want secretkit.Copy
}

func copyingWorlds(t *testing.T) func(rapid.TB) *copying {
	fresh, namespace := worlds(t), shared.Get(t).Namespace(t)
	return func(t rapid.TB) *copying {
		w := fresh(t)
		c := &copying{w, secretkit.Copy{Name: w.name, From: client.ObjectKey{Namespace: namespace, Name: w.name}, Consent: snapshot.ByAnnotation}}
		c.putSource("", pairs{"token": "first"})
		return c
	}
}

func newCopying(t *testing.T) *copying { return copyingWorlds(t)(t) }

// putSource replaces the source with one that is shared with the owner's namespace.
func (c *copying) putSource(kind corev1.SecretType, data pairs, edits ...func(*corev1.Secret)) {
	c.t.Helper()
	s := &corev1.Secret{Type: kind, StringData: data, ObjectMeta: metav1.ObjectMeta{
		Namespace: c.want.From.Namespace, Name: c.want.From.Name, Annotations: pairs{snapshot.SharedWith: c.owner.Namespace},
	}}
	for _, edit := range edits {
		edit(s)
	}
	c.deleteSource()
	must(c.t, c.api.Create(ctx, s))
}

func (c *copying) deleteSource() {
	c.t.Helper()
	must(c.t, client.IgnoreNotFound(c.api.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.want.From.Namespace, Name: c.want.From.Name}})))
}

func (c *copying) withdraw() {
	c.t.Helper()
	c.putSource("", pairs{"token": "first"}, func(s *corev1.Secret) { s.Annotations = nil })
}

func (c *copying) copyOnce() error {
	_, err := c.EnsureCopy(ctx, c.owner, c.want)
	return err
}

func (w *world) exists() bool {
	w.t.Helper()
	err := w.api.Get(ctx, w.key(), &corev1.Secret{})
	must(w.t, client.IgnoreNotFound(err))
	return err == nil
}

// afterRead lets another actor in once, after the live read of the Secret with this key.
func (w *world) afterRead(key client.ObjectKey, act func()) {
	w.Live = interceptor.NewClient(w.api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, got client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			err := c.Get(ctx, got, obj, opts...)
			if pending := act; got == key && pending != nil {
				act = nil
				pending()
			}
			return err
		},
	})
}

func hasReason(t rapid.TB, reason, text string, err error) {
	t.Helper()
	if got := outcome.Of(ctx, err, outcome.Options{}).Condition; got.Reason != reason || !strings.Contains(got.Message, text) || apierrors.IsNotFound(err) {
		t.Fatalf("got %s: %s\nwant %s with %q, and no NotFound", got.Reason, got.Message, reason, text)
	}
}

func TestCopyEqualsItsSourceAfterAnyHistory(t *testing.T) {
	t.Parallel()
	fresh := copyingWorlds(t)
	required := map[corev1.SecretType]pairs{
		corev1.SecretTypeOpaque: {}, "example.com/custom": {},
		corev1.SecretTypeTLS:              {"tls.crt": "c", "tls.key": "k"},
		corev1.SecretTypeDockerConfigJson: {".dockerconfigjson": "{}"},
	}
	genData := rapid.MapOf(rapid.SampledFrom([]string{"a", "a.next", "a.previous", "ca.crt"}), rapid.SampledFrom([]string{"", " ", "x\n", "\ufeffy", "\x00"}))
	rapid.Check(t, func(t *rapid.T) {
		c := fresh(t)
		c.want.Ownership.Fixed = metadata.Set{Labels: pairs{"ours": "yes"}}
		for range 3 {
			kind, data := rapid.SampledFrom(slices.Sorted(maps.Keys(required))).Draw(t, "type"), genData.Draw(t, "data")
			maps.Copy(data, required[kind])
			c.putSource(kind, data, func(s *corev1.Secret) {
				s.Labels, s.Annotations["theirs"], s.Immutable = pairs{"theirs": "yes"}, "yes", ptr.To(true)
			})
			res, err := c.EnsureCopy(ctx, c.owner, c.want)
			must(t, err)
			got := c.stored()
			same(t, "data", data, text(got.Data))
			same(t, "result", data, text(res.Data))
			same(t, "type", kind, got.Type)
			same(t, "labels", pairs{"ours": "yes", ownership.Label: string(c.owner.UID)}, got.Labels)
			same(t, "the source's annotations", "", got.Annotations["theirs"]+got.Annotations[snapshot.SharedWith])
			same(t, "immutable", nil, got.Immutable)
			before := c.requests()
			must(t, c.copyOnce())
			same(t, "requests at rest", 1, c.requests()-before)
		}
	})
}

func TestCopyOfSomeKeysKeepsTheTypeIfTheyAreEnough(t *testing.T) {
	t.Parallel()
	c := newCopying(t)
	c.putSource(corev1.SecretTypeTLS, pairs{"tls.crt": "c", "tls.key": "k", "ca.crt": "ca"})
	for _, step := range []struct {
		keys []string
		kind corev1.SecretType
		data pairs
	}{
		{[]string{"tls.key", "tls.crt", "tls.key"}, corev1.SecretTypeTLS, pairs{"tls.crt": "c", "tls.key": "k"}},
		{[]string{"ca.crt"}, corev1.SecretTypeOpaque, pairs{"ca.crt": "ca"}},
	} {
		c.want.Keys = step.keys
		must(t, c.copyOnce())
		same(t, "type", step.kind, c.stored().Type)
		same(t, "data", step.data, text(c.stored().Data))
	}
}

func TestUnusableSourceChangesNothing(t *testing.T) {
	t.Parallel()
	const unmet, invalid = outcome.ReasonPreconditionsNotMet, outcome.ReasonInvalidInput
	fresh := copyingWorlds(t)
	for name, tc := range map[string]struct {
		spoil        func(*copying)
		reason, text string
	}{
		"it is deleted":     {(*copying).deleteSource, unmet, "does not exist, or is not shared"},
		"it lacks a key":    {func(c *copying) { c.want.Keys = []string{"Token"} }, unmet, `has ["token"]`},
		"a key is invalid":  {func(c *copying) { c.want.Keys = []string{"a/b"} }, invalid, `invalid key "a/b"`},
		"it has no name":    {func(c *copying) { c.want.From.Name = "" }, invalid, "names no Secret"},
		"it is the copy":    {func(c *copying) { c.want.From.Namespace = "" }, invalid, "a copy of itself"},
		"nobody is asked":   {func(c *copying) { c.want.Consent = nil }, invalid, "sets no Consent"},
		"the role lacks it": {func(c *copying) { c.Live = readerWithoutSecrets(t) }, outcome.ReasonFailed, "forbidden"},
		"the hook fails": {func(c *copying) {
			c.want.Consent = func(context.Context, snapshot.Request) (bool, error) { return false, errNetwork }
		}, outcome.ReasonFailed, "connection reset"},
		"it is a service account's token": {func(c *copying) {
			c.putSource(corev1.SecretTypeServiceAccountToken, pairs{"token": "t"}, func(s *corev1.Secret) { s.Annotations[corev1.ServiceAccountNameKey] = "default" })
			c.want.Keys = []string{"token"}
		}, unmet, "never copied"},
		"it is a bootstrap token": {func(c *copying) { c.putSource(corev1.SecretTypeBootstrapToken, pairs{"token": "t"}) }, unmet, "never copied"},
	} {
		t.Run(name, func(t *testing.T) {
			c := fresh(t)
			must(t, c.copyOnce())
			before := c.stored()
			tc.spoil(c)
			hasReason(t, tc.reason, tc.text, c.copyOnce())
			same(t, "the copy", before, c.stored())
		})
	}
}

func readerWithoutSecrets(t *testing.T) client.Reader {
	reader, err := client.New(shared.Get(t).As(t, rbacv1.Role{Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}}}}), client.Options{})
	must(t, err)
	return reader
}

func TestWithdrawnConsentDeletesEvenARetainedCopy(t *testing.T) {
	t.Parallel()
	c := newCopying(t)
	recorder := events.NewFakeRecorder(5)
	c.want.Ownership.Retain = true
	must(t, c.copyOnce())
	c.Recorder = recorder
	c.withdraw()
	hasReason(t, outcome.ReasonPreconditionsNotMet, snapshot.SharedWith, c.copyOnce())
	same(t, "the copy exists", false, c.exists())
	same(t, "event", fmt.Sprintf("Normal SecretDeleted Secret %s deleted: secret %s is no longer shared", c.key(), c.want.From), <-recorder.Events)

	c.putSource("", pairs{"token": "second"})
	must(t, c.copyOnce())
	same(t, "data", pairs{"token": "second"}, text(c.stored().Data))
}

func TestTenantCannotTellARefusalFromAMissingSource(t *testing.T) {
	t.Parallel()
	c := newCopying(t)
	must(t, c.copyOnce())
	c.want.From.Name += "-guess"
	type seen struct {
		Error    string
		Requests int64
		Copy     *corev1.Secret
	}
	look := func() seen {
		before := c.requests()
		_, many := c.EnsureCopies(ctx, c.owner, c.want, []string{c.owner.Namespace})
		return seen{errors.Join(c.copyOnce(), many).Error(), c.requests() - before, c.stored()}
	}
	missing := look()
	c.withdraw()
	same(t, "a refusal", missing, look())
	c.putSource(corev1.SecretTypeBootstrapToken, nil, func(s *corev1.Secret) { s.Annotations[snapshot.SharedWith] = "others" })
	same(t, "a refusal of a type that is never copied", missing, look())
}

func TestCopyGoesWithItsConsentWhateverElseIsWrong(t *testing.T) {
	t.Parallel()
	fresh := copyingWorlds(t)
	for name, spoil := range map[string]func(*copying){
		"the spec names a missing source": func(c *copying) { c.want.From.Name += "-typo" },
		"it names no source":              func(c *copying) { c.want.From.Name = "" },
		"it names an invalid key":         func(c *copying) { c.want.Keys = []string{"a/b"} },
		"it names a token": func(c *copying) {
			c.want.From.Name += "-token"
			c.putSource(corev1.SecretTypeBootstrapToken, nil)
		},
		"the owner has been restored": func(c *copying) { c.restore() },
	} {
		for _, many := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", many=", many), func(t *testing.T) {
				c := fresh(t)
				call := c.copyOnce
				if many {
					call = func() error { return c.copyTo(c.owner.Namespace) }
				}
				must(t, call())
				c.withdraw()
				spoil(c)
				if call() == nil || c.exists() {
					t.Error("want an error, and no copy")
				}
			})
		}
	}
}

func TestCopyNeverAdoptsItsOwnSource(t *testing.T) {
	t.Parallel()
	c := newCopying(t)
	c.want.Namespace, c.want.Ownership.Adopt = c.want.From.Namespace, true
	_, err := c.In(target{c.api}, "hub", "local").EnsureCopy(ctx, c.owner, c.want)
	hasReason(t, outcome.ReasonInvalidInput, "a copy of itself", err)
}

func TestWithdrawalLeavesWhatWasNotCopied(t *testing.T) {
	t.Parallel()
	fresh := copyingWorlds(t)
	for name, add := range map[string]func(*copying){
		"a key added by hand": func(c *copying) { c.edit(func(s *corev1.Secret) { s.Data["other"] = []byte("kept") }) },
		"another writer's key": func(c *copying) {
			_, err := c.EnsureKeys(ctx, c.owner, secretkit.Keys{Name: c.name, Data: []policy.Entry{policy.Always("other", policy.Text("kept"))}})
			must(c.t, err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := fresh(t)
			c.putSource(corev1.SecretTypeTLS, pairs{"tls.crt": "c", "tls.key": "k"})
			must(t, c.copyOnce())
			add(c)
			c.withdraw()
			hasReason(t, outcome.ReasonPreconditionsNotMet, "is not shared", c.copyOnce())
			same(t, "data", pairs{"other": "kept"}, text(c.stored().Data))
			same(t, "writes of the next call", 0, c.writesOf(func() { _ = c.copyOnce() }))
		})
	}
}

func TestWithdrawalReachesAnInterruptedRecreation(t *testing.T) {
	t.Parallel()
	c := newCopying(t)
	must(t, c.copyOnce())
	c.putSource("example.com/other", pairs{"token": "second"})
	c.around = func(send func() error) error {
		if !c.exists() {
			return errNetwork
		}
		return send()
	}
	fails(t, errNetwork, c.copyOnce())
	c.around = nil
	c.withdraw()
	hasReason(t, outcome.ReasonPreconditionsNotMet, "is not shared", c.copyOnce())
	var left corev1.SecretList
	must(t, c.api.List(ctx, &left, client.InNamespace(c.owner.Namespace)))
	same(t, "Secrets", 0, len(left.Items))
}

func TestSlowReplicaActsOnNoOldRead(t *testing.T) {
	t.Parallel()
	fresh := copyingWorlds(t)
	second := func(c *copying) { c.putSource("", pairs{"token": "second"}) }
	for name, tc := range map[string]struct{ before, meanwhile func(*copying) }{
		"the value changes":     {second, func(c *copying) { c.putSource("", pairs{"token": "third"}) }},
		"the type changes":      {second, func(c *copying) { c.putSource("example.com/other", pairs{"token": "second"}) }},
		"consent is withdrawn":  {second, (*copying).withdraw},
		"the source is deleted": {second, (*copying).deleteSource},
		"consent comes back":    {(*copying).withdraw, second},
		"the owner is edited": {(*copying).withdraw, func(c *copying) {
			old := c.owner
			c.editOwner(func(o *corev1.ConfigMap) { o.Data = pairs{"a": "b"} })
			c.owner = old
		}},
	} {
		t.Run(name, func(t *testing.T) {
			c := fresh(t)
			must(t, c.copyOnce())
			tc.before(c)
			c.afterRead(c.key(), func() { tc.meanwhile(c) })
			if c.copyOnce() == nil {
				t.Error("got no error")
			}
			same(t, "data", pairs{"token": "first"}, text(c.stored().Data))
		})
	}
}

func TestCopyAndAnotherSecretDoNotTakeEachOthersPlace(t *testing.T) {
	t.Parallel()
	fresh := copyingWorlds(t)
	c := fresh(t)
	c.ensure(c.secret("on"))
	before := c.stored()
	hasReason(t, outcome.ReasonNotOwned, "no copy", c.copyOnce())
	c.withdraw()
	hasReason(t, outcome.ReasonPreconditionsNotMet, "is not shared", c.copyOnce())
	same(t, "the Secret", before, c.stored())

	c.putSource("", pairs{"token": "first"})
	c.want.Ownership.Adopt = true
	must(t, c.copyOnce())
	c.withdraw()
	hasReason(t, outcome.ReasonPreconditionsNotMet, "is not shared", c.copyOnce())
	same(t, "what stays of an adopted one", pairs{"password": string(before.Data["password"])}, text(c.stored().Data))

	c = fresh(t)
	must(t, c.copyOnce())
	want := c.secret("on")
	_, err := c.Ensure(ctx, c.owner, want)
	hasReason(t, outcome.ReasonNotOwned, "the owner's copy of", err)
	want.Ownership.Adopt = true
	c.ensure(want)
	c.withdraw()
	hasReason(t, outcome.ReasonPreconditionsNotMet, "is not shared", c.copyOnce())
	same(t, "keys", []string{"password", "settings"}, slices.Sorted(maps.Keys(c.stored().Data)))

	c = fresh(t)
	c.plant(pairs{"token": "theirs"})
	fails(t, ownership.ErrUnowned, c.copyOnce())
}

func TestOnlyTheOperatorSharesItsOwnSecrets(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	share := metadata.Set{Annotations: pairs{snapshot.SharedWith: "*"}}
	w.editOwner(func(o *corev1.ConfigMap) { o.Annotations = share.Annotations })
	want := w.secret("on")
	want.Ownership = ownership.Options{Template: share}
	_, err := w.Ensure(ctx, w.owner, want)
	hasReason(t, outcome.ReasonInvalidInput, snapshot.SharedWith, err)

	want.Ownership = ownership.Options{Fixed: share}
	same(t, "annotations in the change", []string{snapshot.SharedWith}, w.ensure(want).Change.Annotations)
	same(t, "annotation", "*", w.stored().Annotations[snapshot.SharedWith])
	want.Ownership = ownership.Options{Inherit: metadata.Filter{Annotations: []string{"*"}}}
	w.ensure(want)
	same(t, "inherited annotation", "", w.stored().Annotations[snapshot.SharedWith])
}

func TestStampOfACopyChangesWhenARotationPublishesOrGoesBack(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	supply := func(value string) secretkit.Result {
		password := policy.Always("password", policy.Text(value))
		password.Staged = true
		return w.ensure(secretkit.Secret{Name: w.name, Data: []policy.Entry{password}})
	}
	copied := func() secretkit.Result {
		res, err := w.EnsureCopy(ctx, w.owner, secretkit.Copy{Name: w.name + "-copy", From: w.key()})
		must(t, err)
		return res
	}
	supply("first")
	before := copied()
	proposed := supply("second")
	same(t, "the stamp while the next value is proposed", before.Digest(), copied().Digest())
	_, err := proposed.Advance(ctx, "password")
	must(t, err)
	copied()
	supply("first")
	if after := copied(); string(after.Data["password"]) != "first" || after.Digest() == before.Digest() {
		t.Error("want the first value under a new stamp, since a pod with the first stamp may have restarted with the second value")
	}
}
