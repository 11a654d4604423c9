package enginetest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// marks returns the names in the live owner's annotations for Secrets.
func (w *world) marks() (names []string) {
	now := &corev1.ConfigMap{}
	must(w.t, w.api.Get(ctx, client.ObjectKeyFromObject(w.owner), now))
	for key := range now.Annotations {
		if name, ok := strings.CutPrefix(key, "secretkit/issued."); ok {
			names = append(names, name)
		}
	}
	return names
}

func (w *world) deleteSecret() *corev1.Secret {
	s := w.stored()
	must(w.t, w.api.Delete(ctx, s))
	s.UID, s.ResourceVersion, s.OwnerReferences = "", "", nil
	return s
}

// isLost checks that Ensure refuses and writes nothing, and returns the command in its message.
func (w *world) isLost(want secretkit.Secret) (command []string) {
	w.t.Helper()
	var res secretkit.Result
	var err error
	same(w.t, "writes", 0, w.writesOf(func() { res, err = w.Ensure(ctx, w.owner, want) }))
	fails(w.t, secretkit.ErrCredentialLost, err)
	same(w.t, "the Result has data", false, res.Data != nil)
	same(w.t, "reason", outcome.ReasonCredentialLost, outcome.Of(ctx, err, outcome.Options{}).Condition.Reason)
	_, text, _ := strings.Cut(err.Error(), ": kubectl ")
	return strings.Fields(text)
}

// realKubectl returns a function that runs kubectl against the tests' API server.
func realKubectl(t *testing.T) func(t *testing.T, args []string) {
	plane := shared.Get(t)
	program, err := exec.LookPath(filepath.Join(os.Getenv("KUBEBUILDER_ASSETS"), "kubectl"))
	if err != nil {
		if program, err = exec.LookPath("kubectl"); err != nil && os.Getenv("CI") != "true" {
			t.Skip(err)
		}
	}
	must(t, err)
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "config"), plane.Env.KubeConfig, 0o600))
	return func(t *testing.T, args []string) {
		t.Helper()
		args = append([]string{"--kubeconfig", filepath.Join(dir, "config"), "--cache-dir", dir}, args...)
		if out, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
			t.Fatalf("kubectl %q: %v: %s", args, err, out)
		}
	}
}

func TestLostCredentialIsRefusedUntilItIsRestoredOrGivenUp(t *testing.T) {
	t.Parallel()
	kubectl, newWorld := realKubectl(t), worlds(t)
	type entry struct {
		key  string
		want func(*world) secretkit.Secret
	}
	for kind, e := range map[string]entry{
		"Once":   {"password", func(w *world) secretkit.Secret { return w.secret("on") }},
		"staged": {"password", func(w *world) secretkit.Secret { return w.staged("1") }},
		"a CA": {pki.CAKey, func(w *world) secretkit.Secret {
			return secretkit.Secret{Name: w.name, Data: []policy.Entry{pki.CA{CommonName: "ca", Now: time.Now()}.Entry()}}
		}},
	} {
		for loss, lose := range map[string]func(*world){
			"deleted":     func(w *world) { w.deleteSecret() },
			"key removed": func(w *world) { w.edit(func(s *corev1.Secret) { delete(s.Data, e.key) }) },
			"blanked":     func(w *world) { w.edit(func(s *corev1.Secret) { s.Data[e.key] = []byte("\n") }) },
			"replaced by another manager": func(w *world) {
				w.deleteSecret()
				w.ensure(secretkit.Secret{Name: w.name, Ownership: ownership.Options{Manager: "other"}, Data: []policy.Entry{policy.Always("host", policy.Text("db"))}})
			},
		} {
			t.Run(kind+", "+loss, func(t *testing.T) {
				w := newWorld(t)
				first := w.ensure(e.want(w))
				backup := w.stored()
				backup.UID, backup.ResourceVersion = "", ""
				lose(w)
				w.isLost(e.want(w))
				must(t, client.IgnoreNotFound(w.api.Delete(ctx, backup)))
				must(t, w.api.Create(ctx, backup))
				same(t, "the digest after a restore", first.Digest(), w.ensure(e.want(w)).Digest())

				lose(w)
				kubectl(t, w.isLost(e.want(w)))
				w.rereadOwner()
				if value := w.ensure(e.want(w)).Data[e.key]; len(value) < 16 || string(value) == string(first.Data[e.key]) {
					t.Fatal("there is no new value")
				}
				lose(w)
				w.isLost(e.want(w))
			})
		}
	}
}

func TestBlankStageKeyIsNeverHandedToAServer(t *testing.T) {
	t.Parallel()
	for key, stage := range map[string]policy.Stage{"password.next": policy.Proposed, "password.previous": policy.Published, "password": policy.Published} {
		w := newWorld(t)
		w.reach(stage)
		w.edit(func(s *corev1.Secret) { s.Data[key] = []byte{} })
		w.isLost(w.staged("2"))
		_, err := w.DryRun(ctx, w.owner, w.staged("2"))
		fails(t, secretkit.ErrCredentialLost, err)
	}
}

func TestValuesThatMayBeReplacedComeBack(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for name, change := range map[string]func(*world, *secretkit.Secret){
		"Regenerate": func(_ *world, s *secretkit.Secret) { s.Regenerate = true },
		"unstaged": func(w *world, s *secretkit.Secret) {
			s.Data[0] = policy.Rotating("password", w.password, policy.Triggers{})
		},
		"a staged source": func(_ *world, s *secretkit.Secret) {
			s.Data[0] = policy.Entry{Key: "password", Update: policy.Replace, Value: policy.Text("derived"), Staged: true}
		},
	} {
		w := newWorld(t)
		want := w.secret("on")
		change(w, &want)
		w.ensure(want)
		w.deleteSecret()
		w.ensure(want)
		w.edit(func(s *corev1.Secret) { s.Data["password"] = []byte{} })
		if values := w.ensure(want).Values("password"); len(values) != 1 || len(values[0]) == 0 {
			t.Errorf("%s: the server would get %q", name, values)
		}
		same(t, name+": the owner's annotations", nil, w.marks())
	}
}

func TestBlankThatAGeneratorMadeIsNotLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{{Group: policy.Group{Keys: []string{"user", "password"}, Generate: func(context.Context, policy.Data, policy.Data) (policy.Data, error) {
		return policy.Data{"user": nil, "password": []byte("generated")}, nil
	}}}}}
	w.ensure(want)
	same(t, "writes", 0, w.writesOf(func() { w.ensure(want) }))
}

func TestNewKeyAndOneThatRenewMakesAgainAreNotLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := w.secret("on")
	w.ensure(want)
	pair := func(_ context.Context, current, _ policy.Data) (policy.Data, error) {
		private := cmp.Or(string(current["private"]), rand.Text())
		return policy.Data{"private": []byte(private), "public": []byte("of " + private)}, nil
	}
	want.Data = append(want.Data, policy.Entry{Update: policy.Replace, Staged: true, Group: policy.Group{Keys: []string{"private", "public"}, Generate: pair, Renew: pair}})
	first := w.ensure(want)
	w.edit(func(s *corev1.Secret) { delete(s.Data, "public") })
	same(t, "data", first.Data, w.ensure(want).Data)
}

// A certificate made anew would lack the name and the constraints of an adopted one.
func TestCAWithoutItsCertificateIsLost(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{pki.CA{CommonName: "ca", Now: time.Now()}.Entry()}}
	w.ensure(want)
	w.edit(func(s *corev1.Secret) { delete(s.Data, pki.CACert) })
	w.isLost(want)
}

func TestOwnerThatComesBeforeItsSecret(t *testing.T) {
	t.Parallel()
	newWorld, elsewhere := worlds(t), shared.Get(t).Namespace(t)
	for name, c := range map[string]struct {
		change      func(*corev1.ConfigMap)
		adopt, lost bool
	}{
		"restored":                        {func(*corev1.ConfigMap) {}, false, true},
		"restored into another namespace": {func(c *corev1.ConfigMap) { c.Namespace = elsewhere }, true, true},
		"copied into another namespace":   {func(c *corev1.ConfigMap) { c.Namespace = elsewhere }, false, false},
		"copied under another name":       {func(c *corev1.ConfigMap) { c.Name += "-copy" }, true, false},
		"created again from Git":          {func(c *corev1.ConfigMap) { c.Annotations = nil }, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			want := w.secret("on")
			want.Ownership.Adopt = c.adopt
			first := w.ensure(want)
			backup := w.deleteSecret()
			must(t, w.api.Delete(ctx, w.owner))
			w.owner = w.owner.DeepCopy()
			w.owner.UID, w.owner.ResourceVersion = "", ""
			c.change(w.owner)
			must(t, w.api.Create(ctx, w.owner))
			if c.lost {
				w.isLost(want)
				backup.Namespace = w.owner.Namespace
				must(t, w.api.Create(ctx, backup))
			}
			same(t, "it has the first value", c.lost, w.ensure(want).Digest() == first.Digest())
			want.Ownership.Adopt = false
			w.deleteSecret()
			w.isLost(want)
		})
	}
}

func TestOwnerIsAnnotatedAfterTheSecretAndBeforeTheValueIsReturned(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	intact := w.Client
	w.Client = interceptor.NewClient(w.api, interceptor.Funcs{Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
		return errNetwork
	}})
	passed := w.owner.DeepCopy()
	res, err := w.Ensure(ctx, w.owner, w.secret("on"))
	fails(t, errNetwork, err)
	same(t, "the Result has data", false, res.Data != nil)

	w.Client = intact
	_, err = w.Ensure(ctx, w.owner, w.secret("on"))
	must(t, err)
	same(t, "the caller's owner", passed, w.owner)
	same(t, "annotations, and values made", fmt.Sprint([]string{w.name}, 1), fmt.Sprint(w.marks(), w.made.Load()))
}

func TestCreateBetweenTheTwoReadsIsNoLoss(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	first := secretkit.Writer{Client: w.api, Live: w.api}
	w.Live = getter(func(key client.ObjectKey, obj client.Object) error {
		if key.Name == w.owner.Name {
			_, err := first.Ensure(ctx, w.owner, w.secret("on"))
			must(t, err)
		}
		return w.api.Get(ctx, key, obj)
	})
	w.ensure(w.secret("on"))
	same(t, "values made", 1, w.made.Load())
}

func TestStaleCacheDoesNotTakeBackThePermission(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("on"))
	w.cache = frozenAt(w.stored())
	w.deleteSecret()
	w.editOwner(func(c *corev1.ConfigMap) { c.Annotations = nil })
	w.ensure(w.secret("on"))
	same(t, "values made", 2, w.made.Load())
}

func TestOwnerThatIsBeingDeletedIsNotPatched(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("on"))
	w.editOwner(func(c *corev1.ConfigMap) { c.Annotations, c.Finalizers = nil, []string{"example.com/hold"} })
	must(t, w.api.Delete(ctx, w.owner))
	w.ensure(w.secret("on"))
	same(t, "annotations", nil, w.marks())
}

func TestRoleWithoutPatchStopsNothingAndIsReportedOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	config := shared.Get(t).As(t, rbacv1.Role{Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps/finalizers"}, Verbs: []string{"get", "create", "update"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get"}},
	}})
	user, err := client.New(config, client.Options{})
	must(t, err)
	recorder := events.NewFakeRecorder(10)
	w.Recorder = recorder
	w.Client = interceptor.NewClient(w.client().(client.WithWatch), interceptor.Funcs{Patch: func(ctx context.Context, _ client.WithWatch, obj client.Object, patch client.Patch, _ ...client.PatchOption) error {
		return user.Patch(ctx, obj, patch)
	}})
	w.ensure(w.secret("on"))
	<-recorder.Events
	if event := <-recorder.Events; !strings.HasPrefix(event, "Warning SecretUnprotected") || !strings.Contains(event, `the verb "patch"`) {
		t.Errorf("got the event %q", event)
	}
	reads := w.reads.Load()
	w.ensure(w.secret("on"))
	same(t, "reads and events at rest", [2]int64{reads, 0}, [2]int64{w.reads.Load(), int64(len(recorder.Events))})
	w.edit(func(s *corev1.Secret) { delete(s.Data, "password") })
	w.isLost(w.secret("on"))
}

func TestWebhookThatRefusesTheAnnotationStopsNothingWhateverItsCode(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for _, code := range []int32{400, 403, 409, 422, 500} {
		w, patches := newWorld(t), 0
		w.Client = interceptor.NewClient(w.api, interceptor.Funcs{Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			patches++
			return &apierrors.StatusError{ErrStatus: metav1.Status{Code: code, Message: `admission webhook "example.com" denied the request`}}
		}})
		w.ensure(w.secret("on"))
		w.ensure(w.secret("on"))
		same(t, fmt.Sprint("patches after a ", code), 1, patches)
	}
}

func TestPruneForgetsWhatIsNoLongerWanted(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for _, deletedByHand := range []bool{false, true} {
		w := newWorld(t)
		item, admin := w.secret("on"), w.secret("on")
		item.Ownership.Family, admin.Name = "users", w.owner.Name+"-admin"
		w.ensure(admin)
		w.ensure(item)
		must(t, w.api.Delete(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: admin.Name}}))
		prune := func(keep ...client.ObjectKey) {
			_, err := w.Cleaner().Prune(ctx, w.owner, ownership.PruneOptions{Family: "users", Keep: keep, DeleteGenerated: true})
			must(t, err)
			w.rereadOwner()
		}
		if deletedByHand {
			w.deleteSecret()
			prune(w.key())
			w.isLost(item)
		}
		prune()
		same(t, "annotations", []string{admin.Name}, w.marks())
		w.ensure(item)
		w.isLost(admin)
	}
}

func TestKeysInAnothersSecretAreLostWithItUnlessTheyWereRemoved(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	keys := secretkit.Keys{Name: w.name, Data: w.secret("on").Data}
	ensureKeys := func() error { _, err := w.EnsureKeys(ctx, w.owner, keys); return err }
	w.plant(nil)
	must(t, ensureKeys())
	w.deleteSecret()
	w.plant(nil)
	fails(t, secretkit.ErrCredentialLost, ensureKeys())
	for range 2 {
		_, err := w.RemoveKeys(ctx, w.owner, keys)
		must(t, err)
		same(t, "annotations", nil, w.marks())
		w.rereadOwner()
		must(t, ensureKeys())
	}
}

func TestFakeClientsOwnerOnlyGainsTheAnnotation(t *testing.T) {
	t.Parallel()
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Data: pairs{"spec": "kept"}}
	c := fake.NewClientBuilder().WithObjects(owner).Build()
	_, err := (&secretkit.Writer{Client: c, Live: c}).Ensure(ctx, owner, secretkit.Secret{Name: "db", Data: []policy.Entry{policy.Once("password", policy.Password(8))}})
	must(t, errors.Join(err, c.Get(ctx, client.ObjectKeyFromObject(owner), owner)))
	same(t, "annotations and data", fmt.Sprint(1, pairs{"spec": "kept"}), fmt.Sprint(len(owner.Annotations), owner.Data))
}

// The names are long enough for the longest annotation keys.
func TestManyProtectedSecretsCostRequestsInProportion(t *testing.T) {
	t.Parallel()
	const count = 100
	w := newWorld(t)
	reconcile := func() int64 {
		before := w.requests()
		for i := range count {
			want := w.secret("on")
			want.Name = fmt.Sprintf("%s-%s-%d", w.name, strings.Repeat("n", 200), i)
			_, err := w.Ensure(ctx, w.owner, want)
			must(t, err)
		}
		return w.requests() - before
	}
	same(t, "requests of the first reconcile", 5*count, reconcile())
	same(t, "annotations", count, len(w.marks()))
	w.rereadOwner()
	same(t, "requests at rest", 0, reconcile())
	size := 0
	for key, value := range w.owner.Annotations {
		size += len(key) + len(value)
	}
	if room := 192 << 10 * count / size; room < 1700 {
		t.Errorf("the owner has room for %d such Secrets, want 1,700", room)
	}
}

func TestFullOwnerKeepsRoomForOthers(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.editOwner(func(c *corev1.ConfigMap) { c.Annotations = pairs{"theirs": strings.Repeat("x", 200<<10)} })
	recorder := events.NewFakeRecorder(10)
	w.Recorder = recorder
	w.ensure(w.secret("on"))
	same(t, "annotations", nil, w.marks())
	same(t, "events", 2, len(recorder.Events))
}

func TestRegenerateReplacesWhatIsLeftOfAnEntry(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.reach(policy.Proposed)
	w.edit(func(s *corev1.Secret) { delete(s.Data, "password") })
	want := w.staged("2")
	want.Regenerate = true
	same(t, "values", 1, len(w.ensure(want).Values("password")))
}

func TestEachManagersValuesAreProtectedByThemselves(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	as := func(manager string, former ...string) secretkit.Secret {
		key := cmp.Or(append(former, manager)...)
		return secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Once(key, w.password)}, Ownership: ownership.Options{Manager: manager, FormerManagers: former, Adopt: true}}
	}
	w.ensure(as("a"))
	w.ensure(as("b"))
	w.deleteSecret()
	same(t, "words in the command that gives up both", 7, len(w.isLost(as("renamed"))))
	w.plant(pairs{"a": "put back by hand"})
	w.ensure(as("renamed", "a"))
	same(t, "annotations", 2, len(w.marks()))
	_, err := w.RemoveKeys(ctx, w.owner, secretkit.Keys{Name: w.name, Manager: "b"})
	must(t, err)
	w.isLost(as("b"))
}

func TestPruneForgetsNothingOutsideItsNamespaces(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	away := w.secret("on")
	away.Namespace = shared.Get(t).Namespace(t)
	w.ensure(away)
	_, err := w.Cleaner(w.owner.Namespace).Prune(ctx, w.owner, ownership.PruneOptions{})
	must(t, err)
	same(t, "annotations", 1, len(w.marks()))
}

// A controller may set a condition in memory before it calls Ensure, and call it concurrently.
func TestOneReconcileIsEnoughForManyProtectedSecrets(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for _, concurrent := range []bool{false, true} {
		w := newWorld(t)
		if !concurrent {
			w.owner.Data = pairs{"status": "not yet written"}
		}
		errs := make([]error, 30)
		var calls sync.WaitGroup
		for i := range errs {
			want := w.staged("1")
			want.Name += fmt.Sprint(i)
			calls.Go(func() { _, errs[i] = w.Ensure(ctx, w.owner, want) })
			if !concurrent {
				calls.Wait()
			}
		}
		calls.Wait()
		must(t, errors.Join(errs...))
		same(t, "annotations", len(errs), len(w.marks()))
	}
}
