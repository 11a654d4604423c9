package enginetest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/cluster"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// These tests run on the fake clock of synctest, so their durations are exact.

// A faulty cluster passes each request to its fault first, if it has one.
type faulty struct {
	target
	fault    atomic.Pointer[func(ctx context.Context, verb string) error]
	requests atomic.Int64
}

func newFaulty(t *testing.T) *faulty {
	f := &faulty{}
	before := func(ctx context.Context, verb string, send func() error) error {
		f.requests.Add(1)
		if fault := f.fault.Load(); fault != nil {
			if err := (*fault)(ctx, verb); err != nil {
				return err
			}
		}
		return send()
	}
	f.WithWatch = interceptor.NewClient(simulated(t, 2, "shop"), interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return before(ctx, "get", func() error { return c.Get(ctx, key, obj, opts...) })
		},
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return before(ctx, "list", func() error { return c.List(ctx, list, opts...) })
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return before(ctx, "create", func() error { return c.Create(ctx, obj, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return before(ctx, "delete", func() error { return c.Delete(ctx, obj, opts...) })
		},
	})
	return f
}

func (f *faulty) set(fault func(ctx context.Context, verb string) error) { f.fault.Store(&fault) }

func hang(ctx context.Context, _ string) error {
	<-ctx.Done()
	return ctx.Err()
}

func took(f func()) time.Duration {
	began := time.Now()
	f()
	return time.Since(began)
}

func TestUnreachableClusterIsAnErrorOfEveryCall(t *testing.T) {
	t.Parallel()
	var port atomic.Int64
	for name, tc := range map[string]struct {
		fault  func(context.Context, string) error
		reason string
	}{
		"it hangs": {hang, outcome.ReasonClusterUnreachable},
		"it resets each connection": {func(context.Context, string) error {
			local := &net.TCPAddr{Port: int(port.Add(1))}
			return &url.Error{Op: "Get", Err: &net.OpError{Op: "read", Net: "tcp", Source: local, Err: syscall.ECONNRESET}}
		}, outcome.ReasonClusterUnreachable},
		"its certificate is wrong": {func(context.Context, string) error { return &url.Error{Op: "Get", Err: errors.New("x509")} }, outcome.ReasonClusterUnreachable},
		"a gateway has lost it":    {func(context.Context, string) error { return apierrors.NewServiceUnavailable("no backend") }, outcome.ReasonClusterUnreachable},
		"a gateway does not know it": {func(context.Context, string) error {
			return apierrors.NewGenericServerResponse(http.StatusNotFound, "get", schema.GroupResource{}, "db-app", "no route", 0, true)
		}, outcome.ReasonFailed},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, there := simulatedWorld(t, 1, shopDB), newFaulty(t)
				w.ensure(w.secret("on"))
				password := w.ensureIn(w.In(there, "hub", "edge"), w.secret("on")).Data["password"]
				there.set(tc.fault)
				first := callsOf(w, w.In(there, "hub", "edge"))
				for call, err := range callsOf(w, w.In(there, "hub", "edge")) {
					hasReason(t, tc.reason, "", fmt.Errorf("%s: %w", call, err))
					same(t, "the message of a retry", first[call].Error(), err.Error())
				}
				there.fault.Store(nil)
				time.Sleep(15 * time.Second) // The last probe ends.
				synctest.Wait()
				same(t, "password", password, w.ensureIn(w.In(there, "hub", "edge"), w.secret("on")).Data["password"])
				same(t, "generated values", 2, w.made.Load())
			})
		})
	}
}

func TestSilentClusterHoldsUpOneCallAndNoOtherCluster(t *testing.T) {
	t.Parallel()
	for name, ignoresContext := range map[string]bool{"a request hangs": false, "looking up the kind hangs": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				w, there, other := simulatedWorld(t, 1, shopDB), newFaulty(t), newFaulty(t)
				back := make(chan struct{})
				there.set(func(ctx context.Context, _ string) error {
					if ignoresContext {
						<-back
					}
					select {
					case <-back:
					case <-ctx.Done():
					}
					return ctx.Err()
				})
				reconcile := func() {
					_, err := w.In(there, "hub", "edge").Ensure(ctx, w.owner, w.secret("on"))
					fails(t, secretkit.ErrUnreachable, err)
					w.ensureIn(w.In(other, "hub", "other"), w.secret("on"))
					w.ensure(w.secret("on"))
				}
				if wait := took(reconcile); wait > 8*time.Second {
					t.Errorf("the first reconcile waited for %s", wait)
				}
				var waited time.Duration
				before := there.requests.Load()
				for range 100 {
					time.Sleep(time.Second)
					waited += took(reconcile)
				}
				if probes := there.requests.Load() - before; waited > 5*time.Second || probes < 1 || probes > 21 {
					t.Errorf("100 more reconciles waited for %s, and made %d requests", waited, probes)
				}
				close(back)
				synctest.Wait()
				w.ensureIn(w.In(there, "hub", "edge"), w.secret("on"))
			})
		})
	}
}

func TestSlowClusterComesBackThroughAProbeThatNobodyWaitsFor(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, there := simulatedWorld(t, 1, shopDB), newFaulty(t)
		edge := w.In(there, "hub", "edge")
		there.set(hang)
		_, err := edge.DryRun(ctx, w.owner, w.secret("on"))
		fails(t, secretkit.ErrUnreachable, err)

		there.set(func(ctx context.Context, _ string) error { time.Sleep(time.Second); return ctx.Err() })
		call, cancel := context.WithCancel(ctx)
		_, err = edge.EnsureObject(call, w.owner, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "a"}}, ownership.Options{}, nil)
		fails(t, secretkit.ErrUnreachable, err)
		cancel()
		time.Sleep(time.Second)
		w.ensureIn(edge, w.secret("on"))
	})
}

func TestClusterThatGoesSilentDuringDeletesHoldsUpOne(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, there := simulatedWorld(t, 1, shopDB), newFaulty(t)
		edge := w.In(there, "hub", "edge")
		for i := range 5 {
			w.ensureIn(edge, secretkit.Secret{Name: fmt.Sprint("s", i)})
		}
		must(t, w.api.Delete(ctx, w.owner))
		there.set(func(ctx context.Context, verb string) error {
			if verb == "delete" {
				return hang(ctx, verb)
			}
			return nil
		})
		same(t, "wait", 15*time.Second, took(func() {
			_, err := edge.Cleaner().DeleteAll(ctx, w.owner)
			fails(t, secretkit.ErrUnreachable, err)
		}))
	})
}

func TestOutageTellsOtherOwnersNothingOfARequest(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, there := simulatedWorld(t, 1, shopDB), newFaulty(t)
		edge := w.In(there, "hub", "edge")
		for _, step := range []struct{ verb, reason string }{{"create", outcome.ReasonFailed}, {"get", outcome.ReasonClusterUnreachable}} {
			there.set(func(_ context.Context, verb string) error {
				if verb != step.verb {
					return nil
				}
				time.Sleep(2 * time.Second)
				return apierrors.NewServiceUnavailable("cannot check Xk29fjqLm38sPzQ7")
			})
			_, err := edge.Ensure(ctx, w.owner, secretkit.Secret{Name: "a", Data: []policy.Entry{policy.Always("k", policy.Text("Xk29fjqLm38sPzQ7"))}})
			hasReason(t, step.reason, "", err)
			_, next := edge.DryRun(ctx, w.owner, secretkit.Secret{Name: "b"})
			if text := fmt.Sprint(err, next); strings.Contains(text, "Xk29") || (next == nil) != (step.verb == "create") {
				t.Errorf("after a %s, got %s", step.verb, text)
			}
		}
		time.Sleep(time.Minute)
	})
}

// An unsynced cluster has a cache that never syncs.
type unsynced struct{ target }

func (c unsynced) GetClient() client.Client {
	return interceptor.NewClient(c.WithWatch, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, _ client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
			<-ctx.Done()
			return apierrors.NewTimeoutError("the informer has not synced", 0)
		},
	})
}

func TestUnsyncedCacheOfAnotherClusterIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, there := simulatedWorld(t, 1, shopDB), unsynced{simulated(t, 2, "shop")}
		if wait := took(func() {
			for range 3 {
				w.ensureIn(w.In(there, "hub", "unsynced"), w.secret("on"))
			}
		}); wait > 2*time.Second {
			t.Errorf("three reconciles waited for %s", wait)
		}
	})
}

func TestCallersOwnDeadlineStartsNoOutage(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w, there := simulatedWorld(t, 1, shopDB), newFaulty(t)
		edge := w.In(there, "hub", "edge")
		there.set(func(ctx context.Context, _ string) error { time.Sleep(3 * time.Second); return ctx.Err() })
		call, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := edge.DryRun(call, w.owner, w.secret("on"))
		fails(t, context.DeadlineExceeded, err)
		time.Sleep(time.Second)
		_, err = edge.DryRun(ctx, w.owner, w.secret("on"))
		must(t, err)
	})
}

func TestClusterOptionNeitherAsksAtTheStartNorWaitsForever(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var paths []string
		edge, err := cluster.New(&rest.Config{Host: "edge.invalid", Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			paths = append(paths, r.URL.Path)
			return nil, hang(r.Context(), r.Method)
		})}, ownership.ClusterOption("shop", "bank"))
		must(t, err)
		same(t, "requests", nil, paths)
		same(t, "wait for the kind", 15*time.Second, took(func() {
			_, err = edge.GetClient().IsObjectNamespaced(&corev1.Secret{})
			fails(t, context.DeadlineExceeded, err)
		}))
	})
}

func TestCacheNoticesThatItsClusterWasRebuilt(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		type server struct {
			http.RoundTripper
			alive context.Context
		}
		var current atomic.Pointer[server]
		build := func() (stop func()) {
			empty, err := sim.New(sim.Options{})
			must(t, err)
			must(t, empty.Client().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
			transport, err := rest.TransportFor(empty.Config())
			must(t, err)
			alive, stop := context.WithCancel(t.Context())
			current.Store(&server{transport, alive})
			return stop
		}
		stop := build()
		var lists atomic.Int64
		edge, err := cluster.New(&rest.Config{Host: "edge.invalid", Transport: roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Query().Has("sendInitialEvents") {
				lists.Add(1)
			}
			s := current.Load()
			return s.RoundTrip(r.WithContext(s.alive))
		})}, ownership.ClusterOption())
		must(t, err)
		go func() { _ = edge.Start(t.Context()) }()
		synctest.Wait()
		w := simulatedWorld(t, 1, shopDB)
		ensureLater := func() controllerutil.OperationResult {
			time.Sleep(30 * time.Minute)
			return w.ensureIn(w.In(edge, "hub", "rebuilt"), secretkit.Secret{Name: w.name}).Operation
		}
		same(t, "the first call", controllerutil.OperationResultCreated, ensureLater())
		same(t, "the next", controllerutil.OperationResultNone, ensureLater())
		same(t, "lists while the watch only timed out", 1, lists.Load())
		build()
		stop()
		same(t, "the call after the rebuild", controllerutil.OperationResultCreated, ensureLater())
	})
}
