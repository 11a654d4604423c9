package driver

import (
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// An observedCache wraps a manager's cache and reports each read to the cluster. It
// is up to date unless the schedule makes it lag.
type observedCache struct {
	cache.Informers
	client.Reader
	env *Env
}

// observeCache wraps a manager's Options.NewCache, which may be nil.
func (p *process) observeCache(newCache cache.NewCacheFunc) cache.NewCacheFunc {
	if newCache == nil {
		newCache = cache.New
	}
	return func(config *rest.Config, opts cache.Options) (cache.Cache, error) {
		newInformer := opts.NewInformer
		if newInformer == nil {
			newInformer = toolscache.NewSharedIndexInformer
		}
		opts.NewInformer = func(lw toolscache.ListerWatcher, obj runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
			return gatedInformer{newInformer(lw, obj, resync, indexers), p.gate}
		}
		opts.HTTPClient = p.env.Cluster.InformerClient()
		inner, err := newCache(config, opts)
		var seen atomic.Int64 // the number of changes that the informers have received
		// A read can fail, as happens when an informer cannot start. It does so only during
		// a reconcile, because an event handler cannot retry.
		reader := p.env.Cluster.Reader(func(string) (client.Reader, bool) {
			if changes := int64(p.env.Cluster.Changes()); changes != seen.Load() {
				letEventsArrive()
				seen.Store(changes)
			}
			return inner, p.gate.reconciling()
		})
		return &observedCache{inner, reader, &p.env}, err
	}
}

// A gatedInformer is an informer whose event handlers do not run during a reconcile.
// A handler that waited for a mutex held by the reconcile would stop simulated time,
// which would block the reconcile's next read.
type gatedInformer struct {
	toolscache.SharedIndexInformer
	gate *gate
}

type (
	handler      = toolscache.ResourceEventHandler
	registration = toolscache.ResourceEventHandlerRegistration
)

func (i gatedInformer) AddEventHandler(h handler) (registration, error) {
	return i.SharedIndexInformer.AddEventHandler(gatedHandler{h, i.gate})
}

func (i gatedInformer) AddEventHandlerWithResyncPeriod(h handler, period time.Duration) (registration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithResyncPeriod(gatedHandler{h, i.gate}, period)
}

func (i gatedInformer) AddEventHandlerWithOptions(h handler, options toolscache.HandlerOptions) (registration, error) {
	return i.SharedIndexInformer.AddEventHandlerWithOptions(gatedHandler{h, i.gate}, options)
}

type gatedHandler struct {
	inner handler
	gate  *gate
}

func (h gatedHandler) OnAdd(obj any, inFirstList bool) {
	h.gate.admitEvent()
	h.inner.OnAdd(obj, inFirstList)
}

func (h gatedHandler) OnUpdate(before, after any) {
	h.gate.admitEvent()
	h.inner.OnUpdate(before, after)
}

func (h gatedHandler) OnDelete(obj any) {
	h.gate.admitEvent()
	h.inner.OnDelete(obj)
}
