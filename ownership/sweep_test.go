package ownership_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/snapshot"
)

func TestSweepDeletesOrphansOnceTheyAreOldEnough(t *testing.T) {
	w := newWorld(t)
	w.shadowOf(w.owner("alive"), "alive")
	w.orphan("gone", ownership.Options{})
	w.orphan("gone-reclaim", ownership.Options{Reclaim: true})
	w.orphan("succeeded", ownership.Options{})
	w.owner("succeeded")
	w.orphan("succeeded-reclaim", ownership.Options{Reclaim: true})
	w.owner("succeeded-reclaim")
	w.copyTo(&corev1.Secret{}, w.shadow, "unlabelled")

	s := w.sweeper()
	s.MinAge = minAge
	with := func(orphans ownership.Reason) verdicts {
		return verdicts{
			"alive": ownership.ReasonOwnerExists, "succeeded-reclaim": ownership.ReasonOwnerExists,
			"gone": orphans, "gone-reclaim": orphans, "succeeded": orphans,
		}
	}
	w.sweep(s, with(ownership.ReasonTooYoung))
	w.wait(minAge - 1)
	w.sweep(s, with(ownership.ReasonTooYoung))
	w.wait(1)
	w.sweep(s, with(deleted))
	w.wantSecrets(w.shadow, "alive", "succeeded-reclaim", "unlabelled")
}

func TestSweepLeavesSecretsToASlowFinalizer(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("slow", holdFinalizer)
	w.shadowOf(owner, "slow")
	w.delete(owner)
	s := w.sweeper()
	s.MinAge = minAge
	for range 2 {
		w.sweep(s, verdicts{"slow": ownership.ReasonOwnerExists})
		w.wait(minAge)
	}

	w.must(w.c.Get(w.ctx, client.ObjectKeyFromObject(owner), owner))
	w.edit(owner, func() { owner.Finalizers = nil })
	w.sweep(s, verdicts{"slow": ownership.ReasonTooYoung})
	w.wait(minAge)
	w.sweep(s, verdicts{"slow": deleted})
}

func TestSweepForAnOwnerThatIsStuckInDeletion(t *testing.T) {
	w := newWorld(t)
	w.shadowOf(w.owner("alive"), "alive")
	stuck := w.owner("stuck", holdFinalizer)
	w.shadowOf(stuck, "stuck")
	w.delete(stuck)
	s := w.sweeper()
	s.MinAge, s.DeletingOwners = minAge, true
	w.sweep(s, verdicts{"alive": ownership.ReasonOwnerExists, "stuck": ownership.ReasonTooYoung})
	w.wait(minAge)
	w.sweep(s, verdicts{"alive": ownership.ReasonOwnerExists, "stuck": deleted})
}

func TestSweepWaitsTenMinutesByDefault(t *testing.T) {
	w := newWorld(t)
	w.orphan("app", ownership.Options{})
	s := w.sweeper()
	s.MinAge = 0
	w.sweep(s, verdicts{"app": ownership.ReasonTooYoung})
	w.wait(10*time.Minute - 1)
	w.sweep(s, verdicts{"app": ownership.ReasonTooYoung})
	w.wait(1)
	w.sweep(s, verdicts{"app": deleted})
}

func TestSweepBeginsTheWaitAgain(t *testing.T) {
	reclaim := ownership.Options{Reclaim: true}
	for name, event := range map[string]func(*world, *ownership.Sweeper) *ownership.Sweeper{
		"after a restart": func(w *world, _ *ownership.Sweeper) *ownership.Sweeper {
			s := w.sweeper()
			s.MinAge = minAge
			return s
		},
		"when the Secret is restored": func(w *world, s *ownership.Sweeper) *ownership.Sweeper {
			secret := w.get(w.shadow, "app")
			w.delete(secret)
			w.copyTo(secret, w.shadow, "app")
			return s
		},
		"when a successor took it back and went, between sweeps": func(w *world, s *ownership.Sweeper) *ownership.Sweeper {
			w.orphan("app", reclaim)
			return s
		},
		"when a successor was seen": func(w *world, s *ownership.Sweeper) *ownership.Sweeper {
			owner := w.owner("app")
			w.sweep(s, verdicts{"app": ownership.ReasonOwnerExists})
			w.delete(owner)
			return s
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.orphan("app", reclaim)
			s := w.sweeper()
			s.MinAge = minAge
			w.sweep(s, verdicts{"app": ownership.ReasonTooYoung})
			w.wait(minAge)
			s = event(w, s)
			w.sweep(s, verdicts{"app": ownership.ReasonTooYoung})
			w.wait(minAge)
			w.sweep(s, verdicts{"app": deleted})
		})
	}
}

func TestSweepKeepsTheAgeThroughFailures(t *testing.T) {
	w := newWorld(t)
	w.orphan("app", ownership.Options{})
	var listErr, getErr error
	s := w.sweeper()
	s.MinAge = minAge
	s.Live = interceptor.NewClient(w.beforeList(func(*client.ListOptions) error { return listErr }).(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
			if getErr != nil {
				return getErr
			}
			return c.Get(ctx, key, obj)
		},
	})
	w.sweep(s, verdicts{"app": ownership.ReasonTooYoung})
	w.wait(minAge)
	listErr = errInjected
	_, err := s.Sweep(w.ctx)
	w.wantErr(err, errInjected)
	listErr, getErr = nil, errInjected
	w.sweep(s, verdicts{"app": ownership.ReasonOwnerReadFailed})
	getErr = nil
	w.sweep(s, verdicts{"app": deleted})
}

func TestSweepKeepsWhatItCannotBeSureOf(t *testing.T) {
	w := newWorld(t)
	spoil := func(name string, change func(*corev1.Secret)) {
		secret := w.orphan(name, ownership.Options{})
		w.edit(secret, func() { change(secret) })
	}
	inRecord := func(old, with string) func(*corev1.Secret) {
		return func(s *corev1.Secret) {
			s.Annotations[recordKey] = strings.Replace(s.Annotations[recordKey], old, with, 1)
		}
	}
	spoil("empty-label", func(s *corev1.Secret) { s.Labels[ownership.Label] = "" })
	spoil("wrong-label", func(s *corev1.Secret) { s.Labels[ownership.Label] = "another" })
	spoil("no-label", func(s *corev1.Secret) { s.Labels = nil })
	spoil("no-record", func(s *corev1.Secret) { s.Annotations = nil })
	spoil("damaged-record", inRecord(`{`, ``))
	spoil("newer-record", inRecord(`"v":1`, `"v":2`))
	w.orphan("retained", ownership.Options{Retain: true})

	original := w.orphan("plain-orphan", ownership.Options{})
	w.copyTo(original, w.shadow, "renamed-copy")
	original.Annotations = nil
	w.copyTo(original, w.shadow, "copy-of-labels")

	unsaved := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.shadow, Name: "owner-without-uid"}}
	_, err := ownership.SetInheritedDataAndOwnership(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.home, Name: "unsaved"}}, unsaved, w.c.Scheme(), ownership.Options{})
	w.must(err)
	w.must(w.c.Create(w.ctx, unsaved))

	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: w.home, Name: "account"}}
	w.must(w.c.Create(w.ctx, account))
	w.shadowOf(account, "other-kind")
	w.delete(account)

	stuck := w.owner("stuck", holdFinalizer)
	w.ensure(stuck, withPassword(w.home, "beside-owner", ownership.Options{}))
	w.delete(stuck)

	global := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: uniqueName(), Finalizers: []string{holdFinalizer}}}
	w.must(w.c.Create(w.ctx, global))
	w.shadowOf(global, "cluster-scoped-owner")
	w.delete(global)

	second := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.shadow, Name: "second"}}
	w.must(w.c.Create(w.ctx, second))
	spoil("second-owner", func(s *corev1.Secret) {
		s.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: second.Name, UID: second.UID}}
	})

	want := verdicts{
		"plain-orphan":         deleted,
		"empty-label":          ownership.ReasonUIDMissing,
		"wrong-label":          ownership.ReasonUIDMissing,
		"owner-without-uid":    ownership.ReasonUIDMissing,
		"no-record":            ownership.ReasonUnreadableRecord,
		"damaged-record":       ownership.ReasonUnreadableRecord,
		"newer-record":         ownership.ReasonUnreadableRecord,
		"retained":             ownership.ReasonRetained,
		"renamed-copy":         ownership.ReasonCopied,
		"copy-of-labels":       ownership.ReasonCopied,
		"other-kind":           ownership.ReasonKindNotListed,
		"beside-owner":         ownership.ReasonGarbageCollected,
		"cluster-scoped-owner": ownership.ReasonGarbageCollected,
		"second-owner":         ownership.ReasonGarbageCollected,
	}
	s := w.sweeper()
	s.Owners = append(s.Owners, global)
	w.sweep(s, want)
	delete(want, "plain-orphan")
	delete(want, "beside-owner")
	w.wantSecrets(w.shadow, append(sortedKeys(want), "no-label")...)
	w.wantSecrets(w.home, "beside-owner")
}

func TestReplicatedCopyIsNeverSweptPrunedOrCountedAsOurs(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	elsewhere := w.namespace()
	twin := w.copyTo(w.shadowOf(owner, "app"), elsewhere, "app")

	_, err := w.writer.Ensure(w.ctx, owner, withPassword(elsewhere, "app", ownership.Options{}))
	w.wantErr(err, ownership.ErrUnowned)
	cleaner := &ownership.Cleaner{Client: w.c, Live: w.c, Namespaces: []string{elsewhere}}
	report, err := cleaner.Prune(w.ctx, owner, ownership.PruneOptions{DeleteGenerated: true})
	w.must(err)
	w.wantReport(report, verdicts{"app": ownership.ReasonCopied})

	w.delete(owner)
	report, err = cleaner.DeleteAll(w.ctx, owner)
	w.must(err)
	w.wantReport(report, verdicts{"app": ownership.ReasonCopied})
	s := w.sweeper()
	s.Namespaces = []string{elsewhere}
	w.sweep(s, verdicts{"app": ownership.ReasonCopied})
	w.equal("the copy's version", w.get(elsewhere, "app").ResourceVersion, twin.ResourceVersion)
}

func TestSweepKeepsASecretWhoseOwnerItMayNotRead(t *testing.T) {
	w := newWorld(t)
	w.orphan("app", ownership.Options{})
	s := w.sweeper()
	s.Live = w.client(w.plane.As(t, rbacv1.Role{Rules: []rbacv1.PolicyRule{rule("", "secrets", "list")}}))
	report := w.sweep(s, verdicts{"app": ownership.ReasonOwnerReadFailed})
	if err := report.Kept[0].Err; !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want Forbidden", err)
	}
	w.wantSecrets(w.shadow, "app")
}

func TestSweepKeepsSecretsOfAKindThatIsNotServed(t *testing.T) {
	versions := func(served bool) []any {
		schema := map[string]any{"openAPIV3Schema": map[string]any{"type": "object"}}
		return []any{
			map[string]any{"name": "v1", "served": served, "storage": true, "schema": schema},
			map[string]any{"name": "v2", "served": true, "storage": false, "schema": schema},
		}
	}
	for name, withdraw := range map[string]func(*world, *unstructured.Unstructured){
		"the CRD is deleted": func(w *world, crd *unstructured.Unstructured) {
			w.delete(crd)
			w.awaitGone(crd)
		},
		"the version is no longer served": func(w *world, crd *unstructured.Unstructured) {
			w.eventually("the CRD is changed", func() bool {
				w.reload(crd)
				w.must(unstructured.SetNestedSlice(crd.Object, versions(false), "spec", "versions"))
				return w.c.Update(w.ctx, crd) == nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			group := uniqueName() + ".example.com"
			crd := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
				"metadata": map[string]any{"name": "apps." + group},
				"spec": map[string]any{
					"group": group, "scope": "Namespaced", "versions": versions(true),
					"names": map[string]any{"kind": "App", "plural": "apps"},
				},
			}}
			w.must(w.c.Create(w.ctx, crd))
			app := &unstructured.Unstructured{Object: map[string]any{
				"apiVersion": group + "/v1", "kind": "App", "metadata": map[string]any{"namespace": w.home, "name": "app"},
			}}
			w.eventually("the kind is served", func() bool { return w.c.Create(w.ctx, app) == nil })
			w.shadowOf(app, "app")
			s := w.sweeper()
			s.Owners = []client.Object{app}
			w.sweep(s, verdicts{"app": ownership.ReasonOwnerExists})

			withdraw(w, crd)
			// While a CRD is being deleted its objects are truly absent, hence the dry run.
			s.DryRun = true
			w.eventually("the server withdraws the kind", func() bool {
				report, _ := s.Sweep(w.ctx)
				return report.Counts[ownership.ReasonKindNotServed] == 1
			})
			s.DryRun = false
			// This client remembers the kind, and gets a 404 for the whole path.
			w.sweep(s, verdicts{"app": ownership.ReasonKindNotServed})

			restarted := w.sweeper()
			restarted.Owners = s.Owners
			fresh, err := client.New(w.plane.Config, client.Options{})
			w.must(err)
			restarted.Live = fresh
			w.sweep(restarted, verdicts{"app": ownership.ReasonKindNotServed})

			if _, err := (&ownership.Cleaner{Client: w.c, Live: w.c}).DeleteAll(w.ctx, app); err == nil {
				t.Error("DeleteAll took a kind that is not served for an owner that is gone")
			}
			w.wantSecrets(w.shadow, "app")
		})
	}
}

func TestSweepKeepsASecretWhoseOwnerIsMissingOnlyFromTheCache(t *testing.T) {
	w := newWorld(t)
	w.shadowOf(w.owner("app"), "app")
	s := w.sweeper()
	var err error
	s.Client, err = client.New(w.plane.Config, client.Options{Cache: &client.CacheOptions{Reader: fake.NewFakeClient()}})
	w.must(err)
	w.sweep(s, verdicts{"app": ownership.ReasonOwnerExists})
	w.wantSecrets(w.shadow, "app")
}

func TestSweepSparesASecretThatChangesBeforeTheDelete(t *testing.T) {
	reclaim := ownership.Options{Reclaim: true}
	for name, meanwhile := range map[string]func(*world){
		"deleted and created again": func(w *world) {
			secret := w.get(w.shadow, "app")
			w.delete(secret)
			w.copyTo(secret, w.shadow, "app")
		},
		"taken back": func(w *world) { w.ensure(w.owner("app"), withPassword(w.shadow, "app", reclaim)) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			before := w.orphan("app", reclaim)
			s := w.sweeper()
			s.Client = w.beforeDelete(func(string) error { meanwhile(w); return nil })
			w.sweep(s, verdicts{"app": ownership.ReasonChanged})
			w.equal("data", w.get(w.shadow, "app").Data, before.Data)
		})
	}
}

func TestSweepSparesASecretWhoseOwnerIsRestoredDuringTheList(t *testing.T) {
	w := newWorld(t)
	w.orphan("a", ownership.Options{Reclaim: true})
	w.shadowOf(w.owner("b"), "b")
	s := w.sweeper()
	s.Live = w.beforeGet(func(name string) error {
		if name == "b" {
			w.owner("a")
		}
		return nil
	})
	w.sweep(s, verdicts{"a": ownership.ReasonOwnerExists, "b": ownership.ReasonOwnerExists})
}

func TestSweepDoesNotCheckANewOwnerByAnEarlierRead(t *testing.T) {
	w := newWorld(t)
	first, second := w.shadow, w.namespace()
	if first > second {
		first, second = second, first
	}
	w.shadow = first
	w.orphan("app", ownership.Options{})
	s := w.sweeper()
	s.MinAge, s.Namespaces = minAge, []string{first, second}
	s.Live = w.beforeList(func(opts *client.ListOptions) error {
		if opts.Namespace == second {
			w.ensure(w.owner("app"), withPassword(second, "new", ownership.Options{}))
		}
		return nil
	})
	w.sweep(s, verdicts{"app": ownership.ReasonTooYoung, "new": ownership.ReasonOwnerExists})
}

func TestSweepGoesOnAfterAFailure(t *testing.T) {
	w := newWorld(t)
	for _, name := range []string{"a-unread", "b-undeleted", "c-held", "d-orphan"} {
		w.orphan(name, ownership.Options{})
	}
	held := w.get(w.shadow, "c-held")
	w.edit(held, func() { held.Finalizers = []string{holdFinalizer} })
	failing := func(which string) func(string) error {
		return func(name string) error {
			if name == which {
				return errInjected
			}
			return nil
		}
	}
	s := w.sweeper()
	s.Live, s.Client = w.beforeGet(failing("a-unread")), w.beforeDelete(failing("b-undeleted"))
	want := verdicts{"a-unread": ownership.ReasonOwnerReadFailed, "b-undeleted": ownership.ReasonDeleteFailed, "c-held": ownership.ReasonTerminating, "d-orphan": deleted}
	report := w.sweep(s, want)
	w.wantErr(report.Kept[0].Err, errInjected)
	w.wantErr(report.Kept[1].Err, errInjected)
	w.sweep(w.sweeper(), verdicts{"a-unread": deleted, "b-undeleted": deleted, "c-held": ownership.ReasonTerminating})
}

func TestSweepGoesOnAfterANamespaceThatItMayNotList(t *testing.T) {
	w := newWorld(t)
	w.orphan("app", ownership.Options{})
	s := w.sweeper()
	s.Namespaces = []string{"a-forbidden", w.shadow}
	s.Live = w.client(w.plane.As(t,
		rbacv1.Role{Rules: []rbacv1.PolicyRule{rule("", "configmaps", "get")}},
		rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: w.shadow}, Rules: []rbacv1.PolicyRule{rule("", "secrets", "list")}}))
	report, err := s.Sweep(w.ctx)
	if !apierrors.IsForbidden(err) {
		t.Errorf("got %v, want Forbidden", err)
	}
	w.wantReport(report, verdicts{"app": deleted})
}

func TestSweepDryRunDeletesNothing(t *testing.T) {
	w := newWorld(t)
	w.orphan("app", ownership.Options{})
	s := w.sweeper()
	s.DryRun = true
	w.sweep(s, verdicts{"app": deleted})
	w.wantSecrets(w.shadow, "app")
}

func TestSweepStaysInItsNamespaces(t *testing.T) {
	w := newWorld(t)
	inside := w.shadow
	w.orphan("inside", ownership.Options{})
	w.shadow = w.namespace()
	w.orphan("outside", ownership.Options{})

	s := w.sweeper()
	s.Namespaces = strings.Split(w.home+", "+inside+","+inside+",", ",")
	w.sweep(s, verdicts{"inside": deleted})
	w.wantSecrets(w.shadow, "outside")

	s = w.sweeper()
	s.Namespaces = nil
	_, err := s.Sweep(w.ctx)
	w.must(err)
	w.wantSecrets(w.shadow)
}

func TestSweepRequests(t *testing.T) {
	const alive, orphans = 498, 4
	w := newWorld(t)
	owners := []*corev1.ConfigMap{w.owner("a"), w.owner("b"), w.owner("c"), w.owner("gone")}
	for i := range alive + orphans {
		owner := owners[i%3]
		if i >= alive {
			owner = owners[3]
		}
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.shadow, Name: fmt.Sprint("s", i)}}
		_, err := ownership.SetInheritedDataAndOwnership(owner, secret, w.c.Scheme(), ownership.Options{})
		w.must(err)
		w.must(w.c.Create(w.ctx, secret))
	}
	w.delete(owners[3])

	requests := map[string]int{}
	c := w.client(tap(w.plane.Config, func(r *http.Request, _ int) {
		kind := r.Method + " " + path.Base(path.Dir(r.URL.Path))
		if query := r.URL.Query(); path.Base(r.URL.Path) == "secrets" {
			kind = fmt.Sprintf("list %s by %s", query.Get("labelSelector"), query.Get("limit"))
		}
		if r.Method == http.MethodGet && !strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata") {
			kind += " with data"
		}
		requests[kind]++
	}))
	s := w.sweeper()
	s.Client, s.Live, s.Namespaces = c, c, []string{w.shadow}
	report, err := s.Sweep(w.ctx)
	w.must(err)
	w.equal("requests", requests, map[string]int{
		"list secretkit/owner-uid by 500": 2, "GET configmaps": len(owners) + orphans, "DELETE secrets": orphans,
	})
	w.equal("deleted and kept", []int{len(report.Deleted), report.Counts[ownership.ReasonOwnerExists]}, []int{orphans, alive})
}

func TestReportListsAThousandForEachReasonAndCountsAll(t *testing.T) {
	secrets := make([]client.Object, 1001)
	for i := range secrets {
		secrets[i] = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "a", Name: fmt.Sprint(i), Labels: map[string]string{ownership.Label: "1"}}}
	}
	c := fake.NewClientBuilder().WithObjects(secrets...).Build()
	report, err := (&ownership.Sweeper{Client: c, Live: c, Owners: []client.Object{&corev1.ConfigMap{}}}).Sweep(t.Context())
	if counted := report.Counts[ownership.ReasonUnreadableRecord]; err != nil || len(report.Kept) != 1000 || counted != 1001 {
		t.Errorf("listed %d and counted %d, error %v; want 1000 and 1001", len(report.Kept), counted, err)
	}
}

// expire compacts the test's etcd as the API server does every five minutes,
// and returns once the server refuses the page token.
func (w *world) expire(token string) {
	etcd := func(method, body string) {
		resp, err := http.Post(w.plane.Env.ControlPlane.Etcd.URL.JoinPath("v3/kv", method).String(), "application/json", strings.NewReader(body))
		w.must(err)
		defer resp.Body.Close()
		w.equal("etcd's status for "+method, resp.StatusCode, http.StatusOK)
	}
	revision, encode := w.owner(uniqueName()).ResourceVersion, base64.StdEncoding.EncodeToString
	// The server's watch cache, which also serves pages, follows this key.
	etcd("put", fmt.Sprintf(`{"key":%q,"value":%q}`, encode([]byte("compact_rev_key")), encode([]byte(revision))))
	etcd("compaction", fmt.Sprintf(`{"revision":%q}`, revision))
	w.eventually("the token has expired", func() bool {
		time.Sleep(200 * time.Millisecond)
		return apierrors.IsResourceExpired(w.c.List(w.ctx, &corev1.SecretList{}, client.InNamespace(w.shadow), client.Limit(1), client.Continue(token)))
	})
}

func TestSweepGoesOnAfterAPageTokenExpires(t *testing.T) {
	for name, tc := range map[string]struct {
		expire     func(w *world, token string) error
		wantStarts int
	}{
		"the server offers a new token": {func(w *world, token string) error { w.expire(token); return nil }, 1},
		"the server offers none":        {func(*world, string) error { return apierrors.NewResourceExpired("too old") }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.shadowOf(w.owner("a"), "a")
			for _, name := range []string{"b", "c", "d", "e"} {
				w.orphan(name, ownership.Options{})
			}
			expired, starts := false, 0
			s := w.sweeper()
			s.Namespaces = []string{w.shadow}
			s.Live = w.beforeList(func(opts *client.ListOptions) error {
				if opts.Limit = 2; opts.Continue == "" {
					starts++
				} else if !expired {
					expired = true
					return tc.expire(w, opts.Continue)
				}
				return nil
			})
			w.sweep(s, verdicts{"a": ownership.ReasonOwnerExists, "b": deleted, "c": deleted, "d": deleted, "e": deleted})
			w.equal("a token expired", expired, true)
			w.equal("starts of the list", starts, tc.wantStarts)
		})
	}
}

func TestSweepEndsWhenEveryTokenExpires(t *testing.T) {
	w := newWorld(t)
	w.orphan("a", ownership.Options{})
	w.orphan("b", ownership.Options{})
	s := w.sweeper()
	s.Live = w.beforeList(func(opts *client.ListOptions) error {
		if opts.Limit = 1; opts.Continue != "" {
			return apierrors.NewResourceExpired("too old")
		}
		return nil
	})
	report, err := s.Sweep(w.ctx)
	w.equal("the error is the expiry", apierrors.IsResourceExpired(err), true)
	w.wantReport(report, verdicts{"a": deleted})
}

func TestOnlyTheLeaderSweeps(t *testing.T) {
	w := newWorld(t)
	replica := func(sweeps *atomic.Int32) (stop func()) {
		lease, renew, retry := 5*time.Minute, 4*time.Minute, 100*time.Millisecond
		mgr := w.manager(w.plane.Config, manager.Options{
			LeaderElection: true, LeaderElectionID: "sweeper", LeaderElectionNamespace: w.shadow,
			LeaderElectionReleaseOnCancel: true, LeaseDuration: &lease, RenewDeadline: &renew, RetryPeriod: &retry,
		})
		s := w.sweeper()
		s.Client, s.Live, s.Interval = mgr.GetClient(), mgr.GetAPIReader(), 50*time.Millisecond
		s.OnSweep = func(ownership.Report, error) { sweeps.Add(1) }
		w.must(mgr.Add(s))
		running := make(chan struct{})
		w.must(mgr.Add(everyReplica(running)))
		stop = runUntilStopped(t, mgr)
		<-running
		return stop
	}
	var leader, standby atomic.Int32
	stopLeader := replica(&leader)
	w.eventually("the leader sweeps", func() bool { return leader.Load() > 0 })
	replica(&standby)
	w.awaitGone(w.orphan("first", ownership.Options{}))
	later := leader.Load() + 10
	w.eventually("the leader sweeps on", func() bool { return leader.Load() > later })
	w.equal("sweeps of the standby", standby.Load(), int32(0))

	stopLeader()
	w.awaitGone(w.orphan("second", ownership.Options{}))
}

// everyReplica is closed once its manager runs, as leader or not.
type everyReplica chan struct{}

func (everyReplica) NeedLeaderElection() bool      { return false }
func (c everyReplica) Start(context.Context) error { close(c); return nil }

func TestSweeperOutlivesAFailedSweep(t *testing.T) {
	w := newWorld(t)
	orphan := w.orphan("app", ownership.Options{})
	var failures atomic.Int32
	s := w.sweeper()
	s.Interval, s.Jitter = time.Millisecond, -1
	s.Live = w.beforeList(func(*client.ListOptions) error {
		if failures.Load() < 2 {
			return errInjected
		}
		return nil
	})
	s.OnSweep = func(_ ownership.Report, err error) {
		if err != nil {
			failures.Add(1)
		}
	}
	runUntilStopped(t, s)
	w.awaitGone(orphan)
	w.equal("failures reported", failures.Load(), int32(2))
}

func TestMisconfiguredSweeperFailsAtOnce(t *testing.T) {
	w := newWorld(t)
	informers, err := cache.New(w.plane.Config, cache.Options{})
	w.must(err)
	type unregistered struct{ corev1.ConfigMap }
	for name, tc := range map[string]struct {
		spoil func(*ownership.Sweeper)
		want  string
	}{
		"no client":           {func(s *ownership.Sweeper) { s.Client = nil }, "Client is nil"},
		"no reader":           {func(s *ownership.Sweeper) { s.Live = nil }, "Live is nil"},
		"a cache":             {func(s *ownership.Sweeper) { s.Live = informers }, "GetAPIReader"},
		"a snapshot":          {func(s *ownership.Sweeper) { s.Live = snapshot.New(w.c) }, "GetAPIReader"},
		"no kinds":            {func(s *ownership.Sweeper) { s.Owners = nil }, "Owners is empty"},
		"a nil kind":          {func(s *ownership.Sweeper) { s.Owners = []client.Object{nil} }, "Owners"},
		"an unknown kind":     {func(s *ownership.Sweeper) { s.Owners = []client.Object{&unregistered{}} }, "unregistered"},
		"an unsplit list":     {func(s *ownership.Sweeper) { s.Namespaces = []string{"a,b"} }, `"a,b"`},
		"a star for anywhere": {func(s *ownership.Sweeper) { s.Namespaces = []string{"*"} }, "list none"},
	} {
		s := w.sweeper()
		tc.spoil(s)
		_, err := s.Sweep(w.ctx)
		if err == nil || !strings.Contains(err.Error(), tc.want) || reasonOf(err) != outcome.ReasonInvalidInput {
			t.Errorf("%s: got %v, want invalid input with %q", name, err, tc.want)
		} else if started := s.Start(w.ctx); started == nil {
			t.Errorf("%s: Start returned no error", name)
		}
	}
}

func reasonOf(err error) string {
	return outcome.Of(context.Background(), err, outcome.Options{}).Condition.Reason
}

func rule(group, resource string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, Verbs: verbs}
}
