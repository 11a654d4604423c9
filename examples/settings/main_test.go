package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/prometheus/client_golang/prometheus"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var shared = controlplane.Shared{Options: controlplane.Options{Scheme: newScheme(), CRDs: []string{"config/crd.yaml"}}}

func TestMain(m *testing.M) {
	ctrl.SetLogger(logr.Discard())
	code := m.Run()
	shared.Stop()
	os.Exit(code)
}

// A fixture is a namespace on the real server, and an operator that serves it
// under exactly config/role.yaml.
type fixture struct {
	*testing.T
	plane     *controlplane.ControlPlane
	namespace string
	name      string // the App's
	config    *rest.Config
	registry  *prometheus.Registry
	metrics   *secretkit.Metrics
	stop      func()

	mu         sync.Mutex
	writes     []string // "PUT shop-api" for each request but events, stored or not
	reconciles int
	intercept  interceptor
}

// An interceptor stands between the operator and the server.
type interceptor func(r *http.Request, send func() (*http.Response, error)) (*http.Response, error)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

var errCutOff = errors.New("cut off from the server")

func newFixture(t *testing.T) *fixture {
	plane := shared.Get(t)
	f := &fixture{
		T: t, plane: plane, namespace: plane.Namespace(t), name: "shop",
		config: plane.AsRole(t, "config/role.yaml"), registry: prometheus.NewRegistry(),
	}
	t.Parallel()
	var err error
	f.metrics, err = secretkit.NewMetrics(f.registry)
	f.must(err)
	f.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if intercept := f.note(r); intercept != nil {
				return intercept(r, func() (*http.Response, error) { return next.RoundTrip(r) })
			}
			return next.RoundTrip(r)
		})
	})
	f.start()
	return f
}

// withSample returns a fixture in which config/sample.yaml is ready, and no
// write has been counted.
func withSample(t *testing.T) *fixture {
	f := newFixture(t)
	f.plane.Create(t, f.namespace, "config/sample.yaml")
	f.await("Reconciled")
	f.takeWrites()
	return f
}

func (f *fixture) note(r *http.Request) interceptor {
	f.mu.Lock()
	defer f.mu.Unlock()
	_, resource, _ := strings.Cut(r.URL.Path, f.namespace+"/")
	switch {
	case r.Method == http.MethodGet && resource == "secrets/shop-database":
		f.reconciles++ // each reads it once
	case r.Method != http.MethodGet && !strings.HasPrefix(resource, "events"):
		f.writes = append(f.writes, r.Method+" "+resource)
	}
	return f.intercept
}

func (f *fixture) setInterceptor(i interceptor) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.intercept = i
}

func (f *fixture) start() {
	mgr, err := ctrl.NewManager(f.config, ctrl.Options{
		Scheme:     newScheme(),
		Cache:      cacheOptions(f.namespace),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: ptr.To(true)},
	})
	f.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	f.must(setup(ctx, mgr, f.namespace, f.metrics))
	go func() { done <- mgr.Start(ctx) }()
	f.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			f.Errorf("the operator stopped: %v", err)
		}
	})
	f.Cleanup(f.stop)
}

func (f *fixture) restart() {
	f.stop()
	f.start()
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("still waiting for %s; status: %+v", what, f.app().Status)
		}
	}
}

func get[T any, P interface {
	*T
	client.Object
}](f *fixture, name string) P {
	f.Helper()
	obj := P(new(T))
	f.must(f.plane.Client.Get(f.Context(), client.ObjectKey{Namespace: f.namespace, Name: name}, obj))
	return obj
}

func (f *fixture) app() *App { return get[App](f, f.name) }

func (f *fixture) secret() *corev1.Secret {
	return get[corev1.Secret](f, metadata.Name(f.name+"-settings"))
}

func (f *fixture) patch(obj client.Object, patch string) {
	f.Helper()
	f.must(f.plane.Client.Patch(f.Context(), obj, client.RawPatch("application/merge-patch+json", []byte(patch))))
}

// edit changes the App's spec, and waits until the operator has acted on it.
func (f *fixture) edit(spec string) {
	f.Helper()
	f.patch(f.app(), `{"spec":`+spec+`}`)
	f.await("Reconciled")
}

// await returns the condition's message once it has this reason for the current spec.
func (f *fixture) await(reason string) (message string) {
	f.Helper()
	f.eventually(reason, func() bool {
		app := f.app()
		c := meta.FindStatusCondition(app.Status.Conditions, "Ready")
		if c == nil {
			return false
		}
		message = c.Message
		return c.Reason == reason && c.ObservedGeneration == app.Generation
	})
	return message
}

// reconcile makes the operator finish at least n more reconciles. It has one
// worker, so the start of one proves the end of the last.
func (f *fixture) reconcile(n int) {
	f.Helper()
	count := func() int {
		f.mu.Lock()
		defer f.mu.Unlock()
		return f.reconciles
	}
	for range n + 1 {
		before := count()
		f.patch(f.app(), `{"metadata":{"annotations":{"poke":"`+strconv.FormatInt(time.Now().UnixNano(), 10)+`"}}}`)
		f.eventually("a reconcile", func() bool { return count() > before })
	}
}

// takeWrites returns the write requests since the last call, late ones included.
func (f *fixture) takeWrites() []string {
	f.Helper()
	f.reconcile(2)
	f.mu.Lock()
	defer f.mu.Unlock()
	writes := f.writes
	f.writes = nil
	return writes
}

// wantWrites leaves out the status, unless there should be no write at all.
func (f *fixture) wantWrites(want ...string) {
	f.Helper()
	got := f.takeWrites()
	if len(want) > 0 {
		got = slices.DeleteFunc(got, func(w string) bool { return path.Base(w) == "status" })
	}
	f.same("writes", want, got)
}

func (f *fixture) same(what string, want, got any) {
	f.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		f.Errorf("%s (-want +got):\n%s", what, d)
	}
}

func (f *fixture) contains(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Errorf("%q does not mention %q", text, part)
		}
	}
}

func (f *fixture) templates() map[string]corev1.PodTemplateSpec {
	templates := map[string]corev1.PodTemplateSpec{}
	for _, c := range components {
		templates[c] = get[appsv1.Deployment](f, metadata.ShortName(f.name+"-"+c)).Spec.Template
	}
	return templates
}

// rolledSince returns the components whose pod template has changed.
func (f *fixture) rolledSince(before map[string]corev1.PodTemplateSpec) []string {
	now := f.templates()
	return slices.DeleteFunc(slices.Clone(components), func(c string) bool { return cmp.Equal(before[c], now[c]) })
}

// owned returns the sample's Secret, Service and Deployments.
func (f *fixture) owned() []client.Object {
	objects := []client.Object{f.secret(), get[corev1.Service](f, "shop-api")}
	for _, c := range components {
		objects = append(objects, get[appsv1.Deployment](f, "shop-"+c))
	}
	return objects
}

// settings returns the stored file as Python reads it.
func (f *fixture) settings() map[string]any {
	f.Helper()
	python := exec.Command(controlplane.Program(f, "python3"), "-c",
		"import json, sys; s = {}; exec(sys.stdin.buffer.read(), {}, s); print(json.dumps(s))")
	python.Stdin = bytes.NewReader(f.secret().Data[settingsFile])
	out, err := python.Output()
	f.must(err)
	var settings map[string]any
	f.must(json.Unmarshal(out, &settings))
	return settings
}

func (f *fixture) database() map[string]any {
	return f.settings()["DATABASES"].(map[string]any)["default"].(map[string]any)
}

func (f *fixture) objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: f.namespace, Name: name}
}
