package ownership_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

func (w *world) cleaner() *ownership.Cleaner { return &ownership.Cleaner{Client: w.c, Live: w.c} }

func (w *world) deleteAll(owner client.Object, want verdicts) {
	w.t.Helper()
	report, err := w.cleaner().DeleteAll(w.ctx, owner)
	w.must(err)
	w.wantReport(report, want)
}

func (w *world) prune(owner client.Object, opts ownership.PruneOptions, want verdicts) {
	w.t.Helper()
	report, err := w.cleaner().Prune(w.ctx, owner, opts)
	w.must(err)
	w.wantReport(report, want)
}

// cachedAs returns a client that writes to the server, and reads only these objects.
func (w *world) cachedAs(objects ...client.Object) client.Client {
	c, err := client.New(w.plane.Config, client.Options{Cache: &client.CacheOptions{Reader: fake.NewClientBuilder().WithObjects(objects...).Build()}})
	w.must(err)
	return c
}

func TestDeleteAllDeletesWhatTheOwnerHasAndReportsTheRest(t *testing.T) {
	w := newWorld(t)
	owner, neighbour := w.owner("app", holdFinalizer), w.owner("neighbour")
	w.ensure(owner, withPassword(w.home, "beside", ownership.Options{}))
	w.shadowOf(owner, "away")
	w.ensure(owner, withPassword(w.shadow, "other-manager", ownership.Options{Manager: "backup"}))
	w.ensure(owner, withPassword(w.shadow, "retained", ownership.Options{Retain: true}))
	w.shadowOf(neighbour, "neighbours")
	held, damaged, mislabelled := w.shadowOf(owner, "held"), w.shadowOf(owner, "damaged"), w.shadowOf(neighbour, "mislabelled")
	w.edit(held, func() { held.Finalizers = []string{holdFinalizer} })
	w.edit(damaged, func() { damaged.Annotations[recordKey] = "{" })
	w.edit(mislabelled, func() { mislabelled.Labels[ownership.Label] = string(owner.UID) })
	both := w.ensure(owner, withPassword(w.home, "two-owners", ownership.Options{}))
	w.edit(both, func() {
		both.OwnerReferences = append(both.OwnerReferences, metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: neighbour.Name, UID: neighbour.UID})
	})

	w.delete(owner)
	remains := verdicts{"retained": ownership.ReasonRetained, "held": ownership.ReasonTerminating, "damaged": ownership.ReasonUnreadableRecord, "two-owners": ownership.ReasonGarbageCollected}
	first := verdicts{"beside": deleted, "away": deleted, "other-manager": deleted}
	for name, reason := range remains {
		first[name] = reason
	}
	w.deleteAll(owner, first)
	w.deleteAll(owner, remains)
	w.wantSecrets(w.home, "two-owners")
	w.wantSecrets(w.shadow, "retained", "neighbours", "held", "damaged", "mislabelled")
}

func TestDeleteAllServesAClusterScopedOwner(t *testing.T) {
	w := newWorld(t)
	owner := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: uniqueName(), Finalizers: []string{holdFinalizer}}}
	w.must(w.c.Create(w.ctx, owner))
	w.shadowOf(owner, "app")
	w.delete(owner)
	w.deleteAll(owner, verdicts{"app": deleted})
}

func TestDeleteAllRefusesWithoutProofThatTheOwnerIsGoing(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	w.shadowOf(owner, "app")
	refuses := func(cleaner *ownership.Cleaner, owner client.Object, reason, text string) {
		t.Helper()
		if _, err := cleaner.DeleteAll(w.ctx, owner); reasonOf(err) != reason || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %s with %q", err, reason, text)
		}
	}
	claimsDeletion := owner.DeepCopy()
	now := metav1.Now()
	claimsDeletion.DeletionTimestamp = &now
	nameOnly := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.home, Name: "app"}}
	refuses(w.cleaner(), claimsDeletion, outcome.ReasonInvalidInput, "not being deleted")
	refuses(w.cleaner(), nameOnly, outcome.ReasonInvalidInput, "no UID")
	refuses(w.cleaner(), nil, outcome.ReasonInvalidInput, "nil")

	w.delete(owner)
	refuses(w.cleaner(), nameOnly, outcome.ReasonInvalidInput, "no UID")
	refuses(&ownership.Cleaner{Client: w.c}, owner, outcome.ReasonInvalidInput, "Live is nil")
	refuses(&ownership.Cleaner{Client: w.c, Live: w.c, Namespaces: []string{"a,b"}}, owner, outcome.ReasonInvalidInput, `"a,b"`)
	refuses(&ownership.Cleaner{Client: w.c, Live: w.beforeGet(func(string) error { return errInjected })}, owner, outcome.ReasonFailed, "injected")
	refuses(&ownership.Cleaner{Client: w.c, Live: w.beforeList(func(*client.ListOptions) error { return errInjected })}, owner, outcome.ReasonFailed, "injected")
	w.wantSecrets(w.shadow, "app")
}

func TestDeleteAllForAPredecessorSparesWhatItsSuccessorHasOrCanReclaim(t *testing.T) {
	w := newWorld(t)
	old := w.owner("app")
	w.shadowOf(old, "old")
	w.ensure(old, withPassword(w.shadow, "reclaimable", ownership.Options{Reclaim: true}))
	w.delete(old)
	w.shadowOf(w.owner("app"), "new")
	w.deleteAll(old, verdicts{"old": deleted, "reclaimable": ownership.ReasonOwnerExists})
	w.wantSecrets(w.shadow, "new", "reclaimable")
}

func TestDeleteAllGoesOnAfterAFailureAndReturnsIt(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	changing := w.shadowOf(owner, "a")
	w.shadowOf(owner, "b")
	w.shadowOf(owner, "c")
	w.delete(owner)
	cleaner := w.cleaner()
	cleaner.Client = w.beforeDelete(func(name string) error {
		switch name {
		case "a":
			w.edit(changing, func() { changing.Labels["touched"] = "yes" })
		case "b":
			return errInjected
		}
		return nil
	})
	report, err := cleaner.DeleteAll(w.ctx, owner)
	w.wantErr(err, errInjected)
	w.equal("reason", reasonOf(err), outcome.ReasonFailed)
	w.wantReport(report, verdicts{"a": ownership.ReasonChanged, "b": ownership.ReasonDeleteFailed, "c": deleted})
	w.deleteAll(owner, verdicts{"a": deleted, "b": deleted})
}

func TestCleanerSparesASecretCreatedAgainBeforeTheDelete(t *testing.T) {
	for name, clean := range map[string]func(*world, *ownership.Cleaner, client.Object) (ownership.Report, error){
		"DeleteAll": func(w *world, c *ownership.Cleaner, owner client.Object) (ownership.Report, error) {
			w.delete(owner)
			return c.DeleteAll(w.ctx, owner)
		},
		"Prune": func(w *world, c *ownership.Cleaner, owner client.Object) (ownership.Report, error) {
			return c.Prune(w.ctx, owner, ownership.PruneOptions{DeleteGenerated: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner := w.owner("app")
			secret := w.shadowOf(owner, "app")
			cleaner := w.cleaner()
			cleaner.Client = w.beforeDelete(func(string) error {
				w.delete(secret)
				w.shadowOf(w.owner("another"), "app")
				return nil
			})
			report, err := clean(w, cleaner, owner)
			w.wantErr(err, secretkit.ErrStale)
			w.wantReport(report, verdicts{"app": ownership.ReasonChanged})
			w.wantSecrets(w.shadow, "app")
		})
	}
}

func TestPruneDeletesOnlyWhatIsUnwantedAndCanBeMadeAgain(t *testing.T) {
	w := newWorld(t)
	owner, none := w.owner("app"), ownership.Options{}
	w.ensure(owner, withText(w.home, "wanted", none))
	w.ensure(owner, withText(w.shadow, "wanted-away", none))
	w.ensure(owner, withText(w.home, "renamed", none))
	w.ensure(owner, withText(w.shadow, "renamed-away", none))
	w.ensure(owner, withText(w.home, "retained", ownership.Options{Retain: true}))
	w.ensure(owner, withText(w.home, "backups", ownership.Options{Manager: "backup"}))
	w.ensure(owner, withText(w.home, "shared", none))
	w.ensure(owner, withText(w.home, "shared", ownership.Options{Manager: "backup"}))
	w.ensure(owner, withText(w.home, "visited", none))
	neighbour := w.owner("neighbour")
	_, err := w.writer.EnsureKeys(w.ctx, neighbour, secretkit.Keys{Name: "visited", Data: withPassword("", "", none).Data})
	w.must(err)
	w.ensure(neighbour, withText(w.home, "neighbours", none))

	w.ensure(owner, withPassword(w.home, "generated", none))
	w.ensure(owner, withPassword(w.home, "once-generated", none))
	w.ensure(owner, withText(w.home, "once-generated", none))
	w.ensure(owner, secretkit.Secret{Namespace: w.home, Name: "frozen", Data: []policy.Entry{{Key: "seed", Value: policy.Text("first")}}})
	foreign := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.home, Name: "own-write-path"}, StringData: map[string]string{"password": "unknown"}}
	_, err = ownership.SetInheritedDataAndOwnership(owner, foreign, w.c.Scheme(), none)
	w.must(err)
	w.must(w.c.Create(w.ctx, foreign))

	with := func(irreplaceable ownership.Reason) verdicts {
		return verdicts{
			"retained": ownership.ReasonRetained, "backups": ownership.ReasonOtherManager, "shared": ownership.ReasonOtherManager, "visited": ownership.ReasonOtherManager,
			"generated": irreplaceable, "once-generated": irreplaceable, "frozen": irreplaceable, "own-write-path": irreplaceable,
		}
	}
	w.must(w.c.Get(w.ctx, client.ObjectKeyFromObject(owner), owner))
	opts := ownership.PruneOptions{Keep: []client.ObjectKey{{Name: "wanted"}, {Namespace: w.shadow, Name: "wanted-away"}}}
	want := with(ownership.ReasonGenerated)
	want["renamed"], want["renamed-away"] = deleted, deleted
	w.prune(owner, opts, want)
	w.prune(owner, opts, with(ownership.ReasonGenerated))
	opts.DeleteGenerated = true
	w.prune(owner, opts, with(deleted))
	w.wantSecrets(w.home, "wanted", "retained", "backups", "shared", "visited", "neighbours")
	w.wantSecrets(w.shadow, "wanted-away")

	w.prune(owner, ownership.PruneOptions{Manager: "backup"}, verdicts{
		"backups": deleted, "retained": ownership.ReasonRetained, "shared": ownership.ReasonOtherManager,
		"visited": ownership.ReasonOtherManager, "wanted": ownership.ReasonOtherManager, "wanted-away": ownership.ReasonOtherManager,
	})
}

func TestPruneTreatsVersionsLikeTheirHead(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	version := func(want secretkit.Secret) string {
		res, err := w.writer.EnsureVersioned(w.ctx, owner, want, 2)
		w.must(err)
		return res.Name
	}
	wanted := version(withText(w.home, "wanted", ownership.Options{}))
	plain := version(withText(w.home, "plain", ownership.Options{}))
	generated := version(withPassword(w.home, "generated", ownership.Options{}))
	headless := version(withPassword(w.home, "headless", ownership.Options{}))
	w.delete(w.get(w.home, "headless"))

	opts := ownership.PruneOptions{Keep: []client.ObjectKey{{Name: "wanted"}}}
	w.prune(owner, opts, verdicts{"plain": deleted, plain: deleted, "generated": ownership.ReasonGenerated, generated: ownership.ReasonGenerated, headless: ownership.ReasonGenerated})
	opts.DeleteGenerated = true
	w.prune(owner, opts, verdicts{"generated": deleted, generated: deleted, headless: deleted})
	w.wantSecrets(w.home, "wanted", wanted)
}

func TestPruneRefusesAnOwnerThatIsNotCurrent(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	stale := owner.DeepCopy()
	w.edit(owner, func() { owner.Data = map[string]string{"secretName": "new"} })
	w.ensure(owner, withText(w.shadow, "new", ownership.Options{}))
	old := ownership.PruneOptions{Keep: []client.ObjectKey{{Namespace: w.shadow, Name: "old"}}}
	_, err := w.cleaner().Prune(w.ctx, stale, old)
	w.wantErr(err, secretkit.ErrStale)

	_, err = w.cleaner().Prune(w.ctx, owner, ownership.PruneOptions{Keep: []client.ObjectKey{{Namespace: w.shadow}}})
	w.equal("reason for an empty name", reasonOf(err), outcome.ReasonInvalidInput)

	w.delete(owner)
	_, err = w.cleaner().Prune(w.ctx, owner, old)
	w.wantErr(err, ownership.ErrOwnerGone)
	w.wantSecrets(w.shadow, "new")
}

func TestPruneIsRightWithAnyCache(t *testing.T) {
	for name, cached := range map[string]func(wanted, unwanted, saved *corev1.Secret) []client.Object{
		"one from before Retain was set": func(wanted, unwanted, saved *corev1.Secret) []client.Object {
			return []client.Object{wanted, unwanted, saved}
		},
		"one that filters the Secrets out": func(_, _, _ *corev1.Secret) []client.Object { return nil },
		"one that strips annotations": func(wanted, unwanted, _ *corev1.Secret) []client.Object {
			wanted.Annotations, unwanted.Annotations = nil, nil
			return []client.Object{wanted, unwanted}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner := w.owner("app")
			text := func(name string, retain bool) *corev1.Secret {
				return w.ensure(owner, withText(w.home, name, ownership.Options{Retain: retain}))
			}
			cleaner := w.cleaner()
			cleaner.Client = w.cachedAs(cached(text("wanted", false), text("unwanted", false), text("saved", false))...)
			text("saved", true)
			report, err := cleaner.Prune(w.ctx, owner, ownership.PruneOptions{Keep: []client.ObjectKey{{Name: "wanted"}}})
			w.must(err)
			w.wantReport(report, verdicts{"unwanted": deleted, "saved": ownership.ReasonRetained})
		})
	}
}

func TestPruneMakesNoRequestWithNothingToDelete(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	labelsOnly := w.shadowOf(owner, "wanted")
	labelsOnly.Annotations = nil
	w.copyTo(labelsOnly, w.shadow, "replica")
	w.shadowOf(owner, "generated")
	var requests atomic.Int32
	mgr := w.manager(tap(w.plane.Config, func(r *http.Request, _ int) {
		if r.URL.Query().Get("watch") == "" {
			requests.Add(1)
		}
	}), manager.Options{Cache: ownership.CacheOptions(w.shadow)})
	runUntilStopped(t, mgr)
	w.eventually("the cache has started", func() bool { return mgr.GetClient().List(context.Background(), &corev1.SecretList{}) == nil })

	requests.Store(0)
	cleaner := &ownership.Cleaner{Client: mgr.GetClient(), Live: mgr.GetAPIReader()}
	report, err := cleaner.Prune(w.ctx, owner, ownership.PruneOptions{Keep: []client.ObjectKey{{Namespace: w.shadow, Name: "wanted"}}})
	w.must(err)
	w.wantReport(report, verdicts{"generated": ownership.ReasonGenerated, "replica": ownership.ReasonCopied})
	w.equal("requests", requests.Load(), int32(0))
}
