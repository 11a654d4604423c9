package ownership_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
)

// recordingQueue passes on every request, in order and with none folded.
type recordingQueue struct {
	workqueue.TypedRateLimitingInterface[reconcile.Request]
	enqueued chan client.ObjectKey
}

func (q recordingQueue) Add(r reconcile.Request) { q.enqueued <- r.NamespacedName }

// enqueues watches Secrets as a controller would, and returns a check of the next
// owner that is enqueued. One namespace's events come in order.
func (w *world) enqueues(t *testing.T, namespace string, ownerType client.Object) func(why string, owner client.Object) {
	informers, err := cache.New(w.plane.Config, ownership.CacheOptions(namespace))
	w.must(err)
	runUntilStopped(t, informers)
	handler, err := ownership.EnqueueOwner(w.c.Scheme(), ownerType)
	w.must(err)
	queue := recordingQueue{enqueued: make(chan client.ObjectKey, 100)}
	secrets := source.Kind[client.Object](informers, &corev1.Secret{}, handler)
	w.must(secrets.Start(w.ctx, queue))
	w.must(secrets.WaitForSync(w.ctx))
	return func(why string, owner client.Object) {
		t.Helper()
		select {
		case got := <-queue.enqueued:
			w.equal("enqueued after "+why, got, client.ObjectKeyFromObject(owner))
		case <-time.After(2 * time.Minute):
			t.Fatalf("nobody was enqueued after %s", why)
		}
	}
}

func TestEnqueueOwnerEnqueuesTheOwnerOfAnyOwnedSecret(t *testing.T) {
	for name, tc := range map[string]struct{ away, retain bool }{
		"beside its owner": {}, "retained": {retain: true}, "in another namespace": {away: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			namespace := w.home
			if tc.away {
				namespace = w.shadow
			}
			enqueued := w.enqueues(t, namespace, &corev1.ConfigMap{})
			for why, change := range map[string]func(*corev1.Secret){
				"an edit":             func(s *corev1.Secret) { w.edit(s, func() { s.Data = nil }) },
				"a damaged record":    func(s *corev1.Secret) { w.edit(s, func() { s.Annotations[recordKey] = "{" }) },
				"a removed record":    func(s *corev1.Secret) { w.edit(s, func() { s.Annotations = nil }) },
				"a removed label":     func(s *corev1.Secret) { w.edit(s, func() { s.Labels = nil }) },
				"the Secret's delete": func(s *corev1.Secret) { w.delete(s) },
			} {
				owner := w.owner(uniqueName())
				secret := w.ensure(owner, withPassword(namespace, owner.Name, ownership.Options{Retain: tc.retain}))
				enqueued("the create", owner)
				change(secret)
				enqueued(why, owner)
			}
		})
	}
}

func TestEnqueueOwnerIgnoresCopiesAndOtherKinds(t *testing.T) {
	w := newWorld(t)
	enqueued := w.enqueues(t, w.shadow, &corev1.ConfigMap{})
	w.copyTo(w.ensure(w.owner("copied"), withPassword(w.home, "copied", ownership.Options{})), w.shadow, "copied")
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: w.home, Name: "account"}}
	w.must(w.c.Create(w.ctx, account))
	w.shadowOf(account, "account")

	last := w.owner("last")
	w.shadowOf(last, "last")
	enqueued("a copy, another kind's Secret and then one of ours", last)
}

func TestEnqueueOwnerEnqueuesAClusterScopedOwnerOfAGeneratedName(t *testing.T) {
	w := newWorld(t)
	enqueued := w.enqueues(t, w.shadow, &rbacv1.ClusterRole{})
	owner := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: uniqueName()}}
	w.must(w.c.Create(w.ctx, owner))
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.shadow, GenerateName: "app-"}}
	_, err := ownership.SetInheritedDataAndOwnership(owner, secret, w.c.Scheme(), ownership.Options{})
	w.must(err)
	w.must(w.c.Create(w.ctx, secret))
	enqueued("the create", owner)
}

func TestEnqueueOwnerRefusesAnUnknownKind(t *testing.T) {
	type unregistered struct{ corev1.ConfigMap }
	for _, kind := range []client.Object{nil, (*corev1.ConfigMap)(nil), &unregistered{}} {
		if _, err := ownership.EnqueueOwner(scheme.Scheme, kind); reasonOf(err) != outcome.ReasonInvalidInput {
			t.Errorf("%T: got %v, want invalid input", kind, err)
		}
	}
}

func TestCacheOptionsHoldOnlyOwnedSecrets(t *testing.T) {
	w := newWorld(t)
	owner := w.owner("app")
	w.shadowOf(owner, "away")
	w.ensure(owner, withPassword(w.home, "beside", ownership.Options{}))
	w.copyTo(&corev1.Secret{}, w.shadow, "users")
	held := func(opts cache.Options) (names []string) {
		informers, err := cache.New(w.plane.Config, opts)
		w.must(err)
		defer runUntilStopped(t, informers)()
		var list corev1.SecretList
		w.eventually("the cache has started", func() bool { return informers.List(context.Background(), &list) == nil })
		found := map[string]bool{}
		for _, secret := range list.Items {
			if secret.Namespace == w.home || secret.Namespace == w.shadow {
				found[secret.Name] = true
				w.equal("managed fields", len(secret.ManagedFields), 0)
				w.equal("length of the password", len(secret.Data["password"]), 24)
			}
		}
		// Other kinds are cached as ever.
		w.must(informers.Get(w.ctx, client.ObjectKeyFromObject(owner), &corev1.ConfigMap{}))
		return sortedKeys(found)
	}
	w.equal("everywhere", held(ownership.CacheOptions()), []string{"away", "beside"})
	w.equal("in one namespace", held(ownership.CacheOptions(" "+w.shadow, "")), []string{"away"})
}
