package enginetest

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	if err := wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) { return done(), nil }); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// informer starts a real cache of the world's namespace.
func (w *world) informer(t *testing.T, opts cache.Options) cache.Cache {
	opts.DefaultNamespaces = map[string]cache.Config{w.owner.Namespace: {}}
	c, err := cache.New(shared.Get(t).Config, opts)
	must(t, err)
	_, err = c.GetInformer(t.Context(), &corev1.Secret{})
	must(t, err)
	go func() { _ = c.Start(t.Context()) }()
	same(t, "synced", true, c.WaitForCacheSync(t.Context()))
	return c
}

// A history is every version of the Secret, from a watch of its own.
type history struct {
	mu       sync.Mutex
	versions []*corev1.Secret
	arrived  []time.Time
}

func (w *world) watch(t *testing.T) *history {
	events, err := w.api.Watch(t.Context(), &corev1.SecretList{}, client.InNamespace(w.owner.Namespace), client.MatchingFields{"metadata.name": w.name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	must(t, err)
	h := &history{}
	go func() {
		for e := range events.ResultChan() {
			if s, ok := e.Object.(*corev1.Secret); ok {
				h.mu.Lock()
				h.versions, h.arrived = append(h.versions, s), append(h.arrived, time.Now())
				h.mu.Unlock()
			}
		}
	}()
	return h
}

// upTo waits for the version s, and returns the data of all versions.
func (h *history) upTo(t *testing.T, s *corev1.Secret) (data []pairs) {
	eventually(t, "the watch has caught up", func() bool {
		h.mu.Lock()
		defer h.mu.Unlock()
		data = nil
		for _, v := range h.versions {
			data = append(data, text(v.Data))
		}
		return len(data) > 0 && h.versions[len(data)-1].ResourceVersion == s.ResourceVersion
	})
	return data
}

// late is a cache that sees each version 300 ms after the watch did.
func (h *history) late() client.Reader {
	return getter(func(key client.ObjectKey, obj client.Object) error {
		h.mu.Lock()
		defer h.mu.Unlock()
		for i := len(h.versions) - 1; i >= 0; i-- {
			if time.Since(h.arrived[i]) >= 300*time.Millisecond {
				h.versions[i].DeepCopyInto(obj.(*corev1.Secret))
				return nil
			}
		}
		return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
	})
}

func eachBadCache(t *testing.T, test func(*testing.T, *world, *history)) {
	for name, build := range map[string]func(*testing.T, *world, *history) client.Reader{
		"frozen before the Secret": func(*testing.T, *world, *history) client.Reader { return new(history).late() },
		"frozen at its first version": func(_ *testing.T, _ *world, h *history) client.Reader {
			return getter(func(key client.ObjectKey, obj client.Object) error {
				h.mu.Lock()
				defer h.mu.Unlock()
				if len(h.versions) == 0 {
					return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
				}
				return frozenAt(h.versions[0]).Get(ctx, key, obj)
			})
		},
		"300 ms late": func(_ *testing.T, _ *world, h *history) client.Reader { return h.late() },
		"filtered": func(t *testing.T, w *world, _ *history) client.Reader {
			return w.informer(t, cache.Options{DefaultLabelSelector: labels.SelectorFromSet(labels.Set{"never": "set"})})
		},
		"failing": func(*testing.T, *world, *history) client.Reader {
			return getter(func(client.ObjectKey, client.Object) error { return errNetwork })
		},
		"a real informer": func(t *testing.T, w *world, _ *history) client.Reader { return w.informer(t, ownership.CacheOptions()) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			h := w.watch(t)
			w.cache = build(t, w, h)
			test(t, w, h)
		})
	}
}

// truth is what a Writer with no cache says of the stored Secret.
func (w *world) truth(flag string) (data pairs, stamp pairs) {
	w.t.Helper()
	res, err := (&secretkit.Writer{Client: client.NewDryRunClient(w.api), Live: w.api}).Ensure(ctx, w.owner, w.secret(flag))
	must(w.t, err)
	same(w.t, "the stored Secret", "unchanged", res.Change.String())
	return text(w.stored().Data), pairs{"secretkit/digest.app": res.Digest().String()}
}

func TestRacingWritersShareOnePassword(t *testing.T) {
	t.Parallel()
	eachBadCache(t, func(t *testing.T, w *world, h *history) {
		const writers = 8
		// Nobody writes until all have seen no Secret and made a password.
		var waiting atomic.Int64
		ready := make(chan struct{})
		w.around = func(send func() error) error {
			if waiting.Add(1) == writers {
				close(ready)
			}
			select {
			case <-ready:
			case <-time.After(time.Minute):
			}
			return send()
		}
		results, templates, errs := make([]secretkit.Result, writers), make([]corev1.PodTemplateSpec, writers), make([]error, writers)
		var wg sync.WaitGroup
		for i := range writers {
			wg.Go(func() {
				if results[i], errs[i] = w.Ensure(ctx, w.owner, w.secret("on")); errs[i] == nil {
					_, errs[i] = results[i].Stamp(ctx, &templates[i], "app")
				}
			})
		}
		wg.Wait()
		must(t, errors.Join(errs...))
		same(t, "candidates", writers, w.made.Load())

		data, stamp := w.truth("on")
		for i := range writers {
			same(t, "a racer's data", data, text(results[i].Data))
			same(t, "a racer's stamp", stamp, templates[i].Annotations)
			same(t, "data on a later call", data, text(w.ensure(w.secret("on")).Data))
		}
		same(t, "versions that ever existed", []pairs{data}, h.upTo(t, w.stored()))
		same(t, "candidates after later calls", writers, w.made.Load())
	})
}

func TestLostReplyToACreateKeepsThePassword(t *testing.T) {
	t.Parallel()
	eachBadCache(t, func(t *testing.T, w *world, h *history) {
		w.loseNextReply()
		res, err := w.Ensure(ctx, w.owner, w.secret("on"))
		fails(t, errNetwork, err)
		same(t, "data beside the error", nil, res.Data)

		var template corev1.PodTemplateSpec
		res = w.ensure(w.secret("on"))
		_, err = res.Stamp(ctx, &template, "app")
		must(t, err)
		data, stamp := w.truth("on")
		same(t, "data", data, text(res.Data))
		same(t, "stamp", stamp, withoutEvidence(template.Annotations))
		same(t, "versions that ever existed", []pairs{data}, h.upTo(t, w.stored()))
		same(t, "passwords made", 1, w.made.Load())
	})
}

func TestFlagOffAndOnAgainNeverStampsWhatIsNotStored(t *testing.T) {
	t.Parallel()
	eachBadCache(t, func(t *testing.T, w *world, h *history) {
		var template corev1.PodTemplateSpec
		// reconcile holds the stamp against the stored Secret, whichever flag that has.
		reconcile := func(flag string) error {
			res := w.ensure(w.secret(flag))
			if !slices.ContainsFunc(h.upTo(t, w.stored()), func(v pairs) bool { return maps.Equal(v, text(res.Data)) }) {
				t.Fatal("the Result describes data that was never stored")
			}
			_, err := res.Stamp(ctx, &template, "app")
			stored, _, _ := strings.Cut(string(w.stored().Data["settings"]), " ")
			_, stamp := w.truth(stored)
			same(t, "stamp", stamp, withoutEvidence(template.Annotations))
			return err
		}
		must(t, reconcile("on"))
		time.Sleep(350 * time.Millisecond) // the late cache now holds "on"
		must(t, reconcile("off"))
		if err := reconcile("on"); err != nil {
			fails(t, secretkit.ErrStale, err)
			if strings.Contains(t.Name(), "frozen") {
				w.cache = w.api
			}
			eventually(t, "the cache has caught up", func() bool { return reconcile("on") == nil })
		}
		w.truth("on")
		same(t, "passwords made", 1, w.made.Load())
	})
}

func TestOldResultCannotChangeAStamp(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.ensure(w.secret("on"))
	w.cache = frozenAt(w.stored())
	var template corev1.PodTemplateSpec
	_, err := w.ensure(w.secret("off")).Stamp(ctx, &template, "app")
	must(t, err)
	before := template.DeepCopy()

	changed, err := w.ensure(w.secret("on")).Stamp(ctx, &template, "app")
	fails(t, secretkit.ErrStale, err)
	same(t, "changed", false, changed)
	same(t, "template", before, &template)
}

func TestCacheCannotRefuseOrAskForAPassword(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	want := text(w.ensure(w.secret("on")).Data)
	unowned, keyless := &corev1.Secret{}, w.stored()
	unowned.Namespace, unowned.Name, unowned.ResourceVersion = keyless.Namespace, keyless.Name, "1"
	keyless.Data = nil
	for _, stale := range []*corev1.Secret{unowned, keyless} {
		w.cache = frozenAt(stale)
		same(t, "data", want, text(w.ensure(w.secret("on")).Data))
	}
	same(t, "writes and passwords", []int64{1, 1}, []int64{w.writes.Load(), w.made.Load()})
}

func TestWriteIsLockedToWhatWasRead(t *testing.T) {
	t.Parallel()
	t.Run("edited in between", func(t *testing.T) {
		w := newWorld(t)
		w.ensure(w.secret("on"))
		w.beforeNextWrite(func() { w.edit(func(s *corev1.Secret) { s.Data["password"] = []byte("theirs") }) })
		same(t, "data", pairs{"password": "theirs", "settings": "off theirs"}, text(w.ensure(w.secret("off")).Data))
	})
	t.Run("replaced in between", func(t *testing.T) {
		w := newWorld(t)
		w.ensure(w.secret("on"))
		w.beforeNextWrite(func() {
			must(t, w.api.Delete(ctx, w.stored()))
			w.plant(pairs{"password": "theirs"})
		})
		_, err := w.Ensure(ctx, w.owner, w.secret("off"))
		fails(t, ownership.ErrUnowned, err)
		same(t, "data", pairs{"password": "theirs"}, text(w.stored().Data))
	})
	t.Run("always beaten", func(t *testing.T) {
		w := newWorld(t)
		w.ensure(w.secret("on"))
		w.around = func(send func() error) error {
			w.edit(func(s *corev1.Secret) { s.Annotations["busy"] += "." })
			return send()
		}
		_, err := w.Ensure(ctx, w.owner, w.secret("off"))
		fails(t, secretkit.ErrStale, err)
	})
}

type countingTransport struct {
	http.RoundTripper
	requests *atomic.Int64
}

func (c countingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	c.requests.Add(1)
	return c.RoundTripper.RoundTrip(r)
}

func TestNothingToDoMakesNoRequestAndSparesTheCache(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	informer := w.informer(t, ownership.CacheOptions())
	var requests atomic.Int64
	config := rest.CopyConfig(shared.Get(t).Config)
	config.Wrap(func(rt http.RoundTripper) http.RoundTripper { return countingTransport{rt, &requests} })
	var err error
	w.Client, err = client.New(config, client.Options{Cache: &client.CacheOptions{Reader: informer}})
	must(t, err)
	w.Live, err = client.New(config, client.Options{})
	must(t, err)

	var template corev1.PodTemplateSpec
	reconcile := func() {
		res := w.ensure(w.secret("on"))
		_, err := res.Stamp(ctx, &template, "app")
		must(t, err)
		clear(res.Data["password"])
	}
	reconcile()
	w.rereadOwner()
	var cached, after corev1.Secret
	eventually(t, "the cache has the Secret", func() bool { return informer.Get(ctx, w.key(), &cached) == nil })
	before := requests.Load()
	for range 100 {
		reconcile()
	}
	same(t, "requests", before, requests.Load())

	// A plan that would change everything must not do so in the cache's own object.
	want := secretkit.Secret{Name: w.name, Immutable: true, Ownership: ownership.Options{Retain: true}}
	want.Ownership.Fixed.Labels = pairs{"team": "a"}
	w.Live = getter(func(client.ObjectKey, client.Object) error { return errNetwork })
	_, err = w.Ensure(ctx, w.owner, want)
	fails(t, errNetwork, err)
	must(t, informer.Get(ctx, w.key(), &after))
	same(t, "cached Secret", &cached, &after)
}

func TestNothingToDoAllocatesLittle(t *testing.T) {
	w := newWorld(t)
	want := secretkit.Secret{Name: w.name, Data: []policy.Entry{
		policy.Once("password", w.password), policy.Always("user", policy.Text("app")), policy.Always("host", policy.Text("db")),
	}}
	want.Ownership.Fixed.Labels = pairs{"team": "a"}
	w.ensure(want)
	stored := w.stored()
	w.cache = getter(func(_ client.ObjectKey, obj client.Object) error {
		*obj.(*corev1.Secret) = *stored
		return nil
	})
	// Parsing the record or validating with regular expressions would exceed this.
	if n := testing.AllocsPerRun(1000, func() { _, _ = w.Ensure(ctx, w.owner, want) }); n > 30 {
		t.Errorf("got %v allocations, want at most 30", n)
	}
}
