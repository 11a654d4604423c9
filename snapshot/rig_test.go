package snapshot_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit/snapshot"
)

// A rig is a manager with a Watcher, on the real server.
type rig struct {
	manager.Manager
	t       testing.TB
	admin   client.Client
	watcher *snapshot.Watcher
	wire    *wire
}

// newRig watches and caches only namespaces, if there are any.
func newRig(t testing.TB, user *rest.Config, namespaces ...string) *rig {
	t.Helper()
	r := &rig{t: t, admin: shared.Get(t).Client, wire: &wire{}}
	user = rest.CopyConfig(user)
	user.Wrap(func(next http.RoundTripper) http.RoundTripper { return tap{r.wire, next} })
	options := manager.Options{Controller: config.Controller{SkipNameValidation: ptr.To(true)}}
	options.Metrics.BindAddress = "0"
	options.Cache.DefaultNamespaces = map[string]cache.Config{}
	for _, ns := range namespaces {
		options.Cache.DefaultNamespaces[ns] = cache.Config{}
	}
	var err error
	r.Manager, err = manager.New(user, options)
	must(t, err)
	r.watcher, err = snapshot.NewWatcher(r.Manager, snapshot.WatchOptions{Namespaces: namespaces})
	must(t, err)
	return r
}

func (r *rig) start() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- r.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		must(r.t, <-done)
	})
	r.t.Cleanup(stop)
	return stop
}

func (r *rig) create(objects ...client.Object) {
	r.t.Helper()
	for _, obj := range objects {
		must(r.t, r.admin.Create(r.t.Context(), obj.DeepCopyObject().(client.Object)))
	}
}

func (r *rig) touch(obj client.Object) {
	r.t.Helper()
	obj = obj.DeepCopyObject().(client.Object)
	must(r.t, r.admin.Get(r.t.Context(), client.ObjectKeyFromObject(obj), obj))
	obj.SetLabels(map[string]string{"after": obj.GetResourceVersion()})
	must(r.t, r.admin.Update(r.t.Context(), obj))
}

// A probe is a controller that has no other source than the Watcher, and never retries.
type probe struct {
	*rig
	source   source.Source
	enqueued chan string
}

func (r *rig) probe(kind client.Object, refs func(client.Object) []client.ObjectKey) *probe {
	r.t.Helper()
	p := &probe{rig: r, enqueued: make(chan string, 100)}
	c, err := controller.New("probe", r.Manager, controller.Options{
		UsePriorityQueue: ptr.To(false), // first in, first out
		Reconciler: reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			p.enqueued <- req.Name
			return reconcile.Result{}, nil
		}),
	})
	must(r.t, err)
	p.source, err = r.watcher.Source(r.t.Context(), kind, refs)
	must(r.t, err)
	must(r.t, c.Watch(p.source))
	return p
}

func (p *probe) synced() {
	p.t.Helper()
	eventually(p.t, "the source has synced", func() bool {
		ctx, cancel := context.WithTimeout(p.t.Context(), 0)
		defer cancel()
		return p.source.(source.SyncingSource).WaitForSync(ctx) == nil
	})
}

func (p *probe) referrers(namespace, name string) []string {
	p.t.Helper()
	keys, err := snapshot.Referrers(p.t.Context(), p.source, client.ObjectKey{Namespace: namespace, Name: name})
	must(p.t, err)
	slices.Sort(keys)
	return keys
}

// drain returns who was enqueued since the last call. It takes two rounds, since a
// queue puts a key that came again while it was in hand behind the first sentinel.
func (p *probe) drain(namespace string) []string {
	p.t.Helper()
	p.synced()
	names := append(p.untilSentinel(namespace), p.untilSentinel(namespace)...)
	slices.Sort(names)
	return slices.Compact(names)
}

// untilSentinel relies on the events of one watch coming in order.
func (p *probe) untilSentinel(namespace string) (names []string) {
	p.t.Helper()
	end := fmt.Sprint("end-", sentinels.Add(1))
	p.create(referrer(namespace, end, end))
	eventually(p.t, "the sentinel is indexed", func() bool { return len(p.referrers(namespace, end)) > 0 })
	p.create(secret(namespace, end))
	eventually(p.t, "the sentinel enqueues", func() bool {
		for len(p.enqueued) > 0 {
			if name := <-p.enqueued; name == end {
				return true
			} else if !strings.HasPrefix(name, "end-") {
				names = append(names, name)
			}
		}
		return false
	})
	return names
}

func (p *probe) expect(namespace, after string, want ...string) {
	p.t.Helper()
	if got := p.drain(namespace); !slices.Equal(got, want) {
		p.t.Errorf("after %s, %q enqueued; want %q", after, got, want)
	}
}

var sentinels atomic.Int64

// A wire records the requests for Secrets, and can break their watches.
type wire struct {
	mu       sync.Mutex
	requests []*http.Request
	watches  []io.Closer
	noStream bool          // refuse to stream a list, as an older server does
	outage   chan struct{} // holds the next watch back, and then finds it too old
}

type tap struct {
	*wire
	next http.RoundTripper
}

func (t tap) RoundTrip(req *http.Request) (*http.Response, error) {
	if !strings.Contains(req.URL.Path, "/secrets") {
		return t.next.RoundTrip(req)
	}
	query := req.URL.Query()
	t.mu.Lock()
	t.requests = append(t.requests, req)
	outage := t.outage
	t.outage = nil
	t.mu.Unlock()
	if outage != nil {
		<-outage
		return refusal(req, http.StatusGone, "Expired"), nil
	}
	if t.noStream && query.Has("sendInitialEvents") {
		return refusal(req, http.StatusUnprocessableEntity, "Invalid"), nil
	}
	resp, err := t.next.RoundTrip(req)
	if err == nil && query.Has("watch") {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.watches = append(t.watches, resp.Body)
	}
	return resp, err
}

func refusal(req *http.Request, code int, reason string) *http.Response {
	status := fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q}`, code, reason)
	return &http.Response{
		Request: req, StatusCode: code, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(status)),
	}
}

// during cuts the watch, and lets nothing of what f does be replayed.
func (w *wire) during(t testing.TB, f func()) {
	outage := make(chan struct{})
	defer close(outage)
	w.mu.Lock()
	w.outage = outage
	for _, watch := range w.watches {
		watch.Close()
	}
	w.mu.Unlock()
	eventually(t, "the watcher reconnects", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.outage == nil
	})
	f()
}

func (w *wire) count(match func(*http.Request) bool) (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, req := range w.requests {
		if match(req) {
			n++
		}
	}
	return n
}
