package enginetest

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1ac "k8s.io/client-go/applyconfigurations/core/v1"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// A waitCounter counts the cached reads that were prepared to wait for an informer.
type waitCounter struct {
	cache.Cache
	waits *atomic.Int64
}

func (c waitCounter) count(ctx context.Context, read func() error) error {
	patient := true
	select {
	case <-ctx.Done():
		patient = false
	default:
	}
	err := read()
	if patient && apierrors.IsTimeout(err) {
		c.waits.Add(1)
	}
	return err
}

func (c waitCounter) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.count(ctx, func() error { return c.Cache.Get(ctx, key, obj, opts...) })
}

func (c waitCounter) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.count(ctx, func() error { return c.Cache.List(ctx, list, opts...) })
}

func startManager(t *testing.T, config *rest.Config) (_ manager.Manager, waits *atomic.Int64) {
	waits = &atomic.Int64{}
	mgr, err := manager.New(config, manager.Options{
		Metrics: server.Options{BindAddress: "0"},
		Logger:  logr.Discard(),
		NewCache: func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
			opts.DefaultWatchErrorHandler = func(context.Context, *toolscache.Reflector, error) {}
			c, err := cache.New(config, opts)
			return waitCounter{c, waits}, err
		},
	})
	must(t, err)
	go func() { _ = mgr.Start(t.Context()) }()
	<-mgr.Elected()
	return mgr, waits
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestRoleWithoutListAndWatchWorksThroughLiveReads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mgr, waits := startManager(t, shared.Get(t).As(t, rbacv1.Role{Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets", "serviceaccounts"}, Verbs: []string{"get", "create", "update", "patch", "delete"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "patch"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps/finalizers"}, Verbs: []string{"update"}},
	}}))
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	for _, flag := range []string{"on", "on", "off"} {
		writer := secretkit.NewWriter(mgr)
		res, err := writer.Ensure(ctx, w.owner, w.secret(flag))
		must(t, err)
		same(t, "data", text(w.stored().Data), text(res.Data))
		_, err = writer.EnsureObject(ctx, w.owner, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: w.name}}, ownership.Options{}, nil)
		must(t, err)
		_, err = writer.OwnConfig(ctx, w.owner, corev1ac.ServiceAccount("applied", ""), ownership.Options{})
		must(t, err)
		_, err = writer.Cleaner().Prune(ctx, w.owner, ownership.PruneOptions{Keep: []client.ObjectKey{w.key()}})
		if !apierrors.IsForbidden(err) || !strings.Contains(err.Error(), `cannot list resource "secrets"`) {
			t.Fatalf("Prune returned %v, want an error that names the verb list", err)
		}
	}
	if n := waits.Load(); n > 3 {
		t.Errorf("%d reads waited, want one each for Secrets, their lists and ServiceAccounts", n)
	}
}

func TestCacheThatSyncsLateIsUsedFromThenOn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var gets atomic.Int64
	listed := make(chan struct{})
	config := rest.CopyConfig(shared.Get(t).Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if strings.HasSuffix(r.URL.Path, "/secrets/"+w.name) {
				gets.Add(1)
			} else if r.URL.Path == "/api/v1/secrets" {
				select {
				case <-listed:
				case <-r.Context().Done():
				}
			}
			return next.RoundTrip(r)
		})
	})
	mgr, _ := startManager(t, config)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	w.ensure(w.secret("on"))
	getsOfEnsure := func() int64 {
		before := gets.Load()
		_, err := secretkit.NewWriter(mgr).Ensure(ctx, w.owner, w.secret("on"))
		must(t, err)
		return gets.Load() - before
	}
	same(t, "reads before it has synced", 1, getsOfEnsure())
	close(listed)
	eventually(t, "the cache has the Secret", func() bool { return mgr.GetClient().Get(ctx, w.key(), &corev1.Secret{}) == nil })
	same(t, "reads afterwards", 0, getsOfEnsure())
}

func TestTheManagersClientIsRefusedAsTheLiveReader(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	mgr, _ := startManager(t, shared.Get(t).Config)
	for name, live := range map[string]client.Reader{
		"as it is": mgr.GetClient(),
		"wrapped":  client.WithFieldOwner(client.NewNamespacedClient(mgr.GetClient(), w.owner.Namespace), "operator"),
	} {
		_, err := (&secretkit.Writer{Client: w.api, Live: live}).Ensure(ctx, w.owner, w.secret("on"))
		if err == nil || !strings.Contains(err.Error(), "set it to mgr.GetAPIReader()") {
			t.Errorf("%s: got the error %v, want one that names the right reader", name, err)
		}
	}
	_, err := (&secretkit.Writer{Client: w.api, Live: client.WithFieldOwner(w.api, "operator")}).Ensure(ctx, w.owner, w.secret("on"))
	must(t, err)
}

func TestWriterForAnotherClusterIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	remote, err := sim.New(sim.Options{Scheme: w.api.Scheme()})
	must(t, err)
	there := remote.Client()
	refused := func() {
		t.Helper()
		_, err := (&secretkit.Writer{Client: there, Live: there}).Ensure(ctx, w.owner, w.secret("on"))
		fails(t, ownership.ErrOwnerGone, err)
		end := outcome.Of(ctx, err, outcome.Options{})
		var conditions []metav1.Condition
		if !end.Record(&conditions, 1) || !strings.Contains(conditions[0].Message, "another cluster") || end.Result.RequeueAfter == 0 || end.Err != nil {
			t.Errorf("got %+v, want a condition that names the cause, and a quiet retry", end)
		}
		same(t, "the Secret exists there", false, there.Get(ctx, w.key(), &corev1.Secret{}) == nil)
	}
	refused()
	must(t, client.IgnoreAlreadyExists(there.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.owner.Namespace}})))
	must(t, there.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.owner.Name}}))
	refused() // The other cluster has a namesake.
}

func TestOwnerInDeletionIsNeitherReportedNorRetried(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.editOwner(func(o *corev1.ConfigMap) { o.Finalizers = []string{"example.com/hold"} })
	must(t, w.api.Delete(ctx, w.owner))
	quiet := func() {
		t.Helper()
		_, err := w.Ensure(ctx, w.owner, w.secret("on"))
		end := outcome.Of(ctx, err, outcome.Options{})
		if end.Condition.Reason != outcome.ReasonOwnerGone || !end.Result.IsZero() || end.Err != nil {
			t.Errorf("got %+v, want OwnerGone and no retry", end)
		}
	}
	quiet()
	must(t, w.api.Get(ctx, client.ObjectKeyFromObject(w.owner), w.owner))
	released := w.owner.DeepCopy()
	released.Finalizers = nil
	must(t, w.api.Update(ctx, released))
	quiet()
}
