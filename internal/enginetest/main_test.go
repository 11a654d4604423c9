package enginetest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var shared controlplane.Shared

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	// Each case of a property makes many requests to the real server.
	if os.Getenv("RAPID_CHECKS") == "" {
		if err := flag.Set("rapid.checks", "25"); err != nil {
			panic(err)
		}
	}
	defer shared.Stop()
	m.Run()
}

type pairs = map[string]string

var ctx = context.Background()

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t rapid.TB, what string, want, got T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

func fails(t rapid.TB, want, got error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func text(data map[string][]byte) pairs {
	out := pairs{}
	for k, v := range data {
		out[k] = string(v)
	}
	return out
}

// A world is one owner on the real API server, and a Writer whose requests are
// counted and whose cache and writes a test can tamper with.
type world struct {
	t     rapid.TB
	api   client.WithWatch
	owner *corev1.ConfigMap
	name  string // of the Secret
	*secretkit.Writer

	cache client.Reader
	// around, if set, wraps each write and delete.
	around              func(send func() error) error
	reads, writes, made atomic.Int64
	patches             atomic.Int64 // of the owner
}

// worlds returns a function that makes worlds in one namespace.
func worlds(t *testing.T) func(rapid.TB) *world {
	plane := shared.Get(t)
	namespace := plane.Namespace(t)
	return func(t rapid.TB) *world {
		name := "db-" + rand.String(8)
		w := &world{t: t, api: plane.Client, cache: plane.Client, name: name + "-app"}
		w.owner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		must(t, w.api.Create(ctx, w.owner))
		w.Writer = &secretkit.Writer{Client: w.client(), Live: w.live()}
		return w
	}
}

func newWorld(t *testing.T) *world { return worlds(t)(t) }

func (w *world) live() client.Reader {
	return interceptor.NewClient(w.api, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			w.reads.Add(1)
			return c.Get(ctx, key, obj, opts...)
		},
	})
}

func (w *world) client() client.Client {
	write := func(send func() error) error {
		if w.writes.Add(1); w.around != nil {
			return w.around(send)
		}
		return send()
	}
	return interceptor.NewClient(w.api, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return w.cache.Get(ctx, key, obj, opts...)
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return write(func() error { return c.Create(ctx, obj, opts...) })
		},
		Update: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.UpdateOption) error {
			return write(func() error { return c.Update(ctx, obj, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			w.patches.Add(1)
			return c.Patch(ctx, obj, patch, opts...)
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			return write(func() error { return c.Delete(ctx, obj, opts...) })
		},
	})
}

// beforeNextWrite lets another actor in between a read and its write.
func (w *world) beforeNextWrite(act func()) {
	w.around = func(send func() error) error {
		w.around = nil
		act()
		return send()
	}
}

var errNetwork = errors.New("connection reset")

func (w *world) loseNextReply() {
	w.around = func(send func() error) error {
		w.around = nil
		return errors.Join(errNetwork, send())
	}
}

// password is a generator that counts its calls.
func (w *world) password(context.Context, policy.Data) ([]byte, error) {
	return fmt.Appendf(nil, "password-%d-%s", w.made.Add(1), rand.String(16)), nil
}

// secret declares a password, and settings that hold it and a flag.
func (w *world) secret(flag string) secretkit.Secret {
	return secretkit.Secret{Name: w.name, Data: []policy.Entry{
		policy.Once("password", w.password),
		policy.Always("settings", func(_ context.Context, d policy.Data) ([]byte, error) {
			return fmt.Appendf(nil, "%s %s", flag, d["password"]), nil
		}),
	}}
}

// ensure is a reconcile, after which the cache sees the owner's new annotation.
func (w *world) ensure(want secretkit.Secret) secretkit.Result {
	w.t.Helper()
	patches := w.patches.Load()
	res, err := w.Ensure(ctx, w.owner, want)
	must(w.t, err)
	if w.patches.Load() != patches {
		w.rereadOwner()
	}
	return res
}

// rereadOwner leaves earlier pointers to the owner as they are: stale.
func (w *world) rereadOwner() {
	w.t.Helper()
	now := &corev1.ConfigMap{}
	must(w.t, w.api.Get(ctx, client.ObjectKeyFromObject(w.owner), now))
	w.owner = now
}

func (w *world) requests() int64 { return w.reads.Load() + w.writes.Load() + w.patches.Load() }

// writesOf counts the writes that f sends.
func (w *world) writesOf(f func()) int64 {
	before := w.writes.Load()
	f()
	return w.writes.Load() - before
}

func (w *world) key() client.ObjectKey {
	return client.ObjectKey{Namespace: w.owner.Namespace, Name: w.name}
}

func (w *world) stored() *corev1.Secret {
	w.t.Helper()
	s := &corev1.Secret{}
	must(w.t, w.api.Get(ctx, w.key(), s))
	return s
}

// plant creates the Secret as another actor would.
func (w *world) plant(data pairs, edits ...func(*corev1.Secret)) {
	w.t.Helper()
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}, StringData: data}
	for _, edit := range edits {
		edit(s)
	}
	must(w.t, w.api.Create(ctx, s))
}

func (w *world) edit(change func(*corev1.Secret)) {
	w.t.Helper()
	s := w.stored()
	change(s)
	must(w.t, w.api.Update(ctx, s))
}

func (w *world) editOwner(change func(*corev1.ConfigMap)) {
	w.t.Helper()
	w.rereadOwner()
	change(w.owner)
	must(w.t, w.api.Update(ctx, w.owner))
}

// restore gives the owner and the Secret new UIDs, and strips the references.
func (w *world) restore() {
	w.t.Helper()
	w.owner = w.owner.DeepCopy()
	for _, obj := range []client.Object{w.stored(), w.owner} {
		must(w.t, w.api.Delete(ctx, obj))
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetOwnerReferences(nil)
		must(w.t, w.api.Create(ctx, obj))
	}
}

// A getter is a cache that a test makes up.
type getter func(client.ObjectKey, client.Object) error

func (g getter) Get(_ context.Context, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	return g(key, obj)
}

func (getter) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return errors.ErrUnsupported
}

func frozenAt(s *corev1.Secret) client.Reader {
	return getter(func(_ client.ObjectKey, obj client.Object) error {
		s.DeepCopyInto(obj.(*corev1.Secret))
		return nil
	})
}
