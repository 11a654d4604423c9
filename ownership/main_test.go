package ownership_test

import (
	"context"
	"errors"
	"flag"
	"maps"
	"net/http"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var shared = controlplane.Shared{Options: controlplane.Options{GarbageCollector: true}}

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	// Each case of a property makes many requests to the real server.
	if os.Getenv("RAPID_CHECKS") == "" {
		if err := flag.Set("rapid.checks", "15"); err != nil {
			panic(err)
		}
	}
	defer shared.Stop()
	m.Run()
}

const (
	minAge        = time.Hour
	recordKey     = "secretkit/record"
	holdFinalizer = "example.com/hold"
)

var errInjected = apierrors.NewInternalError(errors.New("injected"))

// A world is two fresh namespaces on the real control plane. Owners are
// ConfigMaps in home, and shadow stands for the operator's own namespace.
type world struct {
	t interface {
		Helper()
		Fatalf(string, ...any)
	}
	ctx          context.Context
	plane        *controlplane.ControlPlane
	c            client.WithWatch
	writer       *secretkit.Writer
	home, shadow string
	now          time.Time
}

func newWorld(t *testing.T) *world {
	t.Helper()
	plane := shared.Get(t)
	w := &world{t: t, ctx: t.Context(), plane: plane, c: plane.Client, now: time.Unix(1e9, 0)}
	w.writer = &secretkit.Writer{Client: w.c, Live: w.c}
	w.home, w.shadow = w.namespace(), w.namespace()
	return w
}

func (w *world) namespace() string {
	w.t.Helper()
	ns := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	w.must(w.c.Create(w.ctx, ns))
	return ns.Name
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatalf("%v", err)
	}
}

func (w *world) wantErr(got, want error) {
	w.t.Helper()
	if !errors.Is(got, want) {
		w.t.Fatalf("got error %v, want %v", got, want)
	}
}

func (w *world) equal(what string, got, want any) {
	w.t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		w.t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

func (w *world) eventually(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (w *world) owner(name string, finalizers ...string) *corev1.ConfigMap {
	w.t.Helper()
	owner := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: w.home, Name: name, Finalizers: finalizers}}
	w.must(w.c.Create(w.ctx, owner))
	return owner
}

func withPassword(namespace, name string, opts ownership.Options) secretkit.Secret {
	return secretkit.Secret{Namespace: namespace, Name: name, Ownership: opts, Data: []policy.Entry{policy.Once("password", policy.Password(24))}}
}

func withText(namespace, name string, opts ownership.Options) secretkit.Secret {
	return secretkit.Secret{Namespace: namespace, Name: name, Ownership: opts, Data: []policy.Entry{policy.Always("host", policy.Text("db"))}}
}

// ensure returns the Secret as stored.
func (w *world) ensure(owner client.Object, want secretkit.Secret) *corev1.Secret {
	w.t.Helper()
	_, err := w.writer.Ensure(w.ctx, owner, want)
	w.must(err)
	return w.get(want.Namespace, want.Name)
}

func (w *world) shadowOf(owner client.Object, name string) *corev1.Secret {
	w.t.Helper()
	return w.ensure(owner, withPassword(w.shadow, name, ownership.Options{}))
}

// orphan returns a Secret in shadow whose owner, of the same name, is gone.
func (w *world) orphan(name string, opts ownership.Options) *corev1.Secret {
	w.t.Helper()
	owner := w.owner(name)
	secret := w.ensure(owner, withPassword(w.shadow, name, opts))
	w.delete(owner)
	return secret
}

func (w *world) get(namespace, name string) *corev1.Secret {
	w.t.Helper()
	secret := &corev1.Secret{}
	w.must(w.c.Get(w.ctx, client.ObjectKey{Namespace: namespace, Name: name}, secret))
	return secret
}

func (w *world) reload(obj client.Object) {
	w.t.Helper()
	w.must(w.c.Get(w.ctx, client.ObjectKeyFromObject(obj), obj))
}

func (w *world) edit(obj client.Object, change func()) {
	w.t.Helper()
	w.reload(obj)
	change()
	w.must(w.c.Update(w.ctx, obj))
}

func (w *world) delete(obj client.Object, opts ...client.DeleteOption) {
	w.t.Helper()
	w.must(w.c.Delete(w.ctx, obj, opts...))
}

// release removes the tests' finalizer, whatever the garbage collector does to its own.
func (w *world) release(obj client.Object) {
	w.t.Helper()
	patch := `{"metadata":{"$deleteFromPrimitiveList/finalizers":["` + holdFinalizer + `"]}}`
	w.must(w.c.Patch(w.ctx, obj, client.RawPatch("application/strategic-merge-patch+json", []byte(patch))))
}

func (w *world) awaitGone(obj client.Object) {
	w.t.Helper()
	w.eventually(obj.GetName()+" is gone", func() bool {
		return apierrors.IsNotFound(w.c.Get(w.ctx, client.ObjectKeyFromObject(obj), obj.DeepCopyObject().(client.Object)))
	})
}

// collectGarbage returns once the garbage collector has seen the Secrets so far,
// and has deleted a later one.
func (w *world) collectGarbage() {
	w.t.Helper()
	sentinel := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
		Namespace: w.home, Name: "sentinel",
		OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "ConfigMap", Name: "none", UID: "none"}},
	}}
	w.must(w.c.Create(w.ctx, sentinel))
	w.awaitGone(sentinel)
}

// copyTo does what a replicator or a restore does: it keeps the labels,
// annotations and data, and drops the identity and the owner references.
func (w *world) copyTo(secret *corev1.Secret, namespace, name string) *corev1.Secret {
	w.t.Helper()
	twin := secret.DeepCopy()
	twin.ObjectMeta = metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: twin.Labels, Annotations: twin.Annotations}
	w.must(w.c.Create(w.ctx, twin))
	return twin
}

func (w *world) secrets(namespace string) []corev1.Secret {
	w.t.Helper()
	var list corev1.SecretList
	w.must(w.c.List(w.ctx, &list, client.InNamespace(namespace)))
	return list.Items
}

// wantSecrets checks the names of all Secrets in a namespace.
func (w *world) wantSecrets(namespace string, want ...string) {
	w.t.Helper()
	var got []string
	for _, secret := range w.secrets(namespace) {
		got = append(got, secret.Name)
	}
	w.equal("Secrets in "+namespace, got, slices.Sorted(slices.Values(want)))
}

// verdicts has a reason, or deleted, for the name of each Secret in a report.
type verdicts map[string]ownership.Reason

const deleted ownership.Reason = "(deleted)"

func (w *world) wantReport(report ownership.Report, want verdicts) {
	w.t.Helper()
	got, counts := verdicts{}, map[ownership.Reason]int{}
	for _, key := range report.Deleted {
		got[key.Name] = deleted
	}
	for _, kept := range report.Kept {
		got[kept.Secret.Name] = kept.Reason
		counts[kept.Reason]++
	}
	w.equal("report", got, want)
	w.equal("entries in the report", len(report.Deleted)+len(report.Kept), len(want))
	w.equal("counts", report.Counts, counts)
}

// sweeper returns one that waits for no age.
func (w *world) sweeper() *ownership.Sweeper {
	return &ownership.Sweeper{
		Client: w.c, Live: w.c, Owners: []client.Object{&corev1.ConfigMap{}},
		Namespaces: []string{w.home, w.shadow}, MinAge: -1, Now: func() time.Time { return w.now },
	}
}

func (w *world) sweep(s *ownership.Sweeper, want verdicts) ownership.Report {
	w.t.Helper()
	report, err := s.Sweep(w.ctx)
	w.must(err)
	w.wantReport(report, want)
	return report
}

func (w *world) wait(d time.Duration) { w.now = w.now.Add(d) }

// beforeDelete returns a client that calls hook before each delete, and fails
// the delete with hook's error.
func (w *world) beforeDelete(hook func(name string) error) client.Client {
	return interceptor.NewClient(w.c, interceptor.Funcs{
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			if err := hook(obj.GetName()); err != nil {
				return err
			}
			return c.Delete(ctx, obj, opts...)
		},
	})
}

// beforeGet is beforeDelete for reads of one object.
func (w *world) beforeGet(hook func(name string) error) client.Client {
	return interceptor.NewClient(w.c, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			if err := hook(key.Name); err != nil {
				return err
			}
			return c.Get(ctx, key, obj, opts...)
		},
	})
}

// beforeList is beforeDelete for lists. The hook may change the options.
func (w *world) beforeList(hook func(*client.ListOptions) error) client.Client {
	return interceptor.NewClient(w.c, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			options := (&client.ListOptions{}).ApplyOptions(opts)
			if err := hook(options); err != nil {
				return err
			}
			return c.List(ctx, list, options)
		},
	})
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// tap returns a config whose requests are shown to see, one at a time.
func tap(config *rest.Config, see func(r *http.Request, status int)) *rest.Config {
	var mu sync.Mutex
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			resp, err := next.RoundTrip(r)
			if err == nil {
				mu.Lock()
				defer mu.Unlock()
				see(r, resp.StatusCode)
			}
			return resp, err
		})
	})
	return config
}

// client returns one that makes no discovery request.
func (w *world) client(config *rest.Config) client.Client {
	w.t.Helper()
	c, err := client.New(config, client.Options{Mapper: w.c.RESTMapper()})
	w.must(err)
	return c
}

func (w *world) manager(config *rest.Config, opts manager.Options) manager.Manager {
	w.t.Helper()
	opts.Metrics.BindAddress = "0"
	mgr, err := manager.New(config, opts)
	w.must(err)
	return mgr
}

// runUntilStopped runs something until stop is called or the test ends.
func runUntilStopped(t *testing.T, r manager.Runnable) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error, 1)
	go func() { done <- r.Start(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("stopping: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

func uniqueName() string { return "x" + rand.String(10) }

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
