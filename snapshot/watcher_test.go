package snapshot_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/snapshot"
)

func isWatch(req *http.Request) bool { return req.URL.Query().Has("watch") }

// inBothListModes runs test against a server that streams lists, and one that does not.
func inBothListModes(t *testing.T, test func(t *testing.T, noStream bool)) {
	t.Run("streamed list", func(t *testing.T) { test(t, false) })
	t.Run("paged list", func(t *testing.T) { test(t, true) })
}

// wantListMode fails unless every list so far went the way that noStream selects.
// The client falls back to pages silently, so nothing else would tell.
func (w *wire) wantListMode(t testing.TB) {
	t.Helper()
	streams := w.count(func(req *http.Request) bool { return req.URL.Query().Has("sendInitialEvents") })
	pages := w.count(func(req *http.Request) bool { return !isWatch(req) })
	if w.noStream && pages == 0 {
		t.Error("the watcher read no page, though it was refused a stream")
	}
	if !w.noStream && (streams == 0 || pages > 0) {
		t.Errorf("the list was not streamed: %d requests for a stream and %d for a page; "+
			"the server streams only on a current etcd, such as the one from hack/tools.sh", streams, pages)
	}
}

func TestEachChangeEnqueuesTheReferrersAndNobodyElse(t *testing.T) {
	plane := shared.Get(t)
	home, away := plane.Namespace(t), plane.Namespace(t)
	r := newRig(t, plane.Config)
	p := r.probe(&corev1.ConfigMap{}, func(obj client.Object) []client.ObjectKey {
		if ns := obj.GetNamespace(); ns != home && ns != away {
			return nil
		}
		return refsOf(obj)
	})
	r.create(referrer(home, "near", "db", "db"), referrer(away, "far", home+"/db"), referrer(home, "other", "cache"), referrer(home, "none"))
	r.start()
	p.expect(home, "the start", "far", "near", "other")

	db := secret(home, "db")
	r.create(db)
	p.expect(home, "a create", "far", "near")
	must(t, r.admin.Update(t.Context(), secret(home, "db", "k", "v")))
	p.expect(home, "an update of the data alone", "far", "near")
	must(t, r.admin.Delete(t.Context(), db))
	r.create(db)
	p.expect(home, "a delete and a create", "far", "near")

	r.create(secret(away, "db"), secret(home, "unrelated"))
	p.expect(home, "the same name in another namespace, and an unrelated Secret")

	must(t, r.admin.Update(t.Context(), referrer(home, "near", "cache")))
	p.expect(home, "an edit of a referrer")
	must(t, r.admin.Delete(t.Context(), db))
	p.expect(home, "a delete, with one reference dropped", "far")

	if n := r.wire.count(func(req *http.Request) bool {
		return !strings.Contains(req.Header.Get("Accept"), "as=PartialObjectMetadata")
	}); n > 0 {
		t.Errorf("%d requests asked for whole Secrets", n)
	}
}

func TestChangesMissedByABrokenWatchAreEnqueued(t *testing.T) {
	inBothListModes(t, func(t *testing.T, noStream bool) {
		plane := shared.Get(t)
		ns := plane.Namespace(t)
		r := newRig(t, plane.Config, ns)
		r.wire.noStream = noStream
		p := r.probe(&corev1.ConfigMap{}, refsOf)
		for _, name := range []string{"deleted", "replaced", "untouched", "updated"} {
			r.create(referrer(ns, name, name), secret(ns, name))
		}
		r.create(referrer(ns, "created", "created"))
		r.start()
		p.drain(ns)

		r.wire.during(t, func() {
			must(t, r.admin.Delete(t.Context(), secret(ns, "deleted")))
			must(t, r.admin.Delete(t.Context(), secret(ns, "replaced")))
			r.create(secret(ns, "replaced"), secret(ns, "created"))
			r.touch(secret(ns, "updated"))
		})
		// The sentinel must come after the new list, whose changes have no order.
		eventually(t, "the delete is noticed", func() bool { return !strings.Contains(fmt.Sprint(r.watcher.Cached()), "deleted") })
		p.expect(ns, "an outage", "created", "deleted", "replaced", "updated")
		r.wire.wantListMode(t)
	})
}

func TestOneWatchServesManyControllers(t *testing.T) {
	plane := shared.Get(t)
	ns := plane.Namespace(t)
	r := newRig(t, plane.Config, ns)
	byName := func(obj client.Object) []client.ObjectKey { return []client.ObjectKey{{Name: obj.GetName()}, {}} }
	probes := []*probe{r.probe(&corev1.ConfigMap{}, refsOf)}
	r.create(referrer(ns, "app", "db"), referrer(ns, "db"))
	r.start()
	probes[0].drain(ns)
	for _, form := range []string{"typed", "unstructured", "metadata"} { // these join a running manager
		p := r.probe(inForm(form, "ConfigMap", false).(client.Object), byName)
		p.drain(ns)
		probes = append(probes, p)
	}

	r.create(secret(ns, "db"))
	probes[0].expect(ns, "a create", "app")
	for _, p := range probes[1:] {
		p.expect(ns, "a create", "db")
	}
	if n := r.wire.count(isWatch); n > 2 { // a server may refuse the first, which asks it to stream
		t.Errorf("four controllers opened %d watches", n)
	}
}

func namespacedUser(namespaces ...string) (roles []rbacv1.Role) {
	for _, ns := range namespaces {
		roles = append(roles, rbacv1.Role{ObjectMeta: metav1.ObjectMeta{Namespace: ns}, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: []string{"list", "watch"}},
		}})
	}
	return roles
}

func TestWatcherWorksUnderNamespacedRoles(t *testing.T) {
	plane := shared.Get(t)
	home, away := plane.Namespace(t), plane.Namespace(t)
	r := newRig(t, plane.As(t, namespacedUser(home, away)...), home, away, home)
	p := r.probe(&corev1.ConfigMap{}, refsOf)
	r.create(referrer(home, "app", "db", away+"/ca"))
	r.start()
	p.drain(home)
	r.create(secret(home, "db"))
	p.expect(home, "a create at home", "app")
	r.create(secret(away, "ca"))
	p.expect(away, "a create in the other namespace", "app")
}

func TestForbiddenWatchSaysWhatToGrant(t *testing.T) {
	plane := shared.Get(t)
	ns := plane.Namespace(t)
	r := newRig(t, plane.As(t, namespacedUser(ns)...), ns)
	var err error
	r.watcher, err = snapshot.NewWatcher(r.Manager, snapshot.WatchOptions{})
	must(t, err)
	p := r.probe(&corev1.ConfigMap{}, refsOf)
	r.start()
	eventually(t, "the sync fails as forbidden", func() bool {
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		err = p.source.(source.SyncingSource).WaitForSync(ctx)
		return apierrors.IsForbidden(err)
	})
	if !strings.Contains(err.Error(), "WatchOptions.Namespaces") {
		t.Errorf("error = %v", err)
	}
}

func TestManagersOwnSecretCachesStayWhole(t *testing.T) {
	plane := shared.Get(t)
	s := secret(plane.Namespace(t), "db", "k", "v")
	s.Annotations = map[string]string{"note": "kept"}
	r := newRig(t, plane.Config, s.Namespace)
	p := r.probe(&corev1.ConfigMap{}, refsOf)
	r.create(s)
	r.start()
	p.synced()
	for _, form := range []string{"typed", "metadata"} {
		got := inForm(form, "Secret", false).(client.Object)
		must(t, r.GetClient().Get(t.Context(), client.ObjectKeyFromObject(s), got))
		if got.GetAnnotations()["note"] != "kept" || len(got.GetManagedFields()) == 0 {
			t.Errorf("the %s cache holds %v", form, got)
		}
	}
}

func TestMisusedWatcherReturnsErrors(t *testing.T) {
	plane := shared.Get(t)
	r := newRig(t, plane.Config, plane.Namespace(t))
	_, err := snapshot.NewWatcher(r.Manager, snapshot.WatchOptions{Namespaces: strings.Split("a, b,", ",")})
	must(t, err)

	_, noManager := snapshot.NewWatcher(nil, snapshot.WatchOptions{})
	_, pattern := snapshot.NewWatcher(r.Manager, snapshot.WatchOptions{Namespaces: []string{"*"}})
	_, noKind := r.watcher.Source(t.Context(), nil, refsOf)
	_, noRefs := r.watcher.Source(t.Context(), &corev1.ConfigMap{}, nil)
	_, zero := new(snapshot.Watcher).Source(t.Context(), &corev1.ConfigMap{}, refsOf)
	for i, err := range []error{noManager, pattern, noKind, noRefs, zero} {
		if reasonOf(err) != outcome.ReasonInvalidInput {
			t.Errorf("misuse %d: error = %v", i, err)
		}
	}
	type unregistered struct{ corev1.ConfigMap }
	if _, err := r.watcher.Source(t.Context(), &unregistered{}, refsOf); err == nil {
		t.Error("a kind that the scheme lacks was accepted")
	}

	p := r.probe(&corev1.ConfigMap{}, refsOf)
	r.start()
	p.synced()
	if err := p.source.Start(t.Context(), nil); err == nil || !strings.Contains(err.Error(), "once for each controller") {
		t.Errorf("second start: %v", err)
	}
}

func TestIndexAgreesWithAScan(t *testing.T) {
	plane := shared.Get(t)
	ctx, namespaces := t.Context(), []string{plane.Namespace(t), plane.Namespace(t)}
	r := newRig(t, plane.Config, namespaces...)
	p := r.probe(&corev1.ConfigMap{}, refsOf)
	r.start()
	p.synced()
	genRef := rapid.Map(rapid.IntRange(0, 5), func(i int) string {
		return []string{"", namespaces[0] + "/", namespaces[1] + "/"}[i/2] + []string{"s", "s-2"}[i%2]
	})
	stored := map[client.ObjectKey][]string{}

	rapid.Check(t, func(t *rapid.T) {
		for range rapid.IntRange(1, 3).Draw(t, "edits") {
			refs := rapid.SliceOfN(genRef, 0, 4).Draw(t, "refs")
			obj := referrer(namespaces[rapid.IntRange(0, 1).Draw(t, "namespace")], rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "name"), refs...)
			key := client.ObjectKeyFromObject(obj)
			if _, exists := stored[key]; !exists {
				must(t, r.admin.Create(ctx, obj))
			} else if rapid.Bool().Draw(t, "delete") {
				must(t, r.admin.Delete(ctx, obj))
				delete(stored, key)
				eventually(t, "the cache drops it", func() bool { return apierrors.IsNotFound(r.GetCache().Get(ctx, key, obj)) })
				continue
			} else {
				must(t, r.admin.Update(ctx, obj))
			}
			stored[key] = refs
			eventually(t, "the cache has it", func() bool {
				var cached corev1.ConfigMap
				return r.GetCache().Get(ctx, key, &cached) == nil && cached.ResourceVersion == obj.ResourceVersion
			})
		}
		for _, ns := range namespaces {
			for _, name := range []string{"s", "s-2"} {
				var want []string
				for key, refs := range stored {
					if slices.Contains(refs, ns+"/"+name) || key.Namespace == ns && slices.Contains(refs, name) {
						want = append(want, key.String())
					}
				}
				slices.Sort(want)
				if got := p.referrers(ns, name); !slices.Equal(got, want) {
					t.Fatalf("%s/%s: the index has %q, a scan finds %q", ns, name, got, want)
				}
			}
		}
	})
}
