package driver

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// An observedCache wraps a manager's cache and reports each read to the cluster. It
// is up to date unless the schedule makes it lag.
type observedCache struct {
	cache.Cache
	env  *Env
	gate *gate
	seen atomic.Int64 // the number of changes that the informers have received
}

func (c *observedCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	return c.read(key, obj, func() error { return c.Cache.Get(ctx, key, obj, opts...) })
}

func (c *observedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	return c.read(client.ObjectKey{}, list, func() error { return c.Cache.List(ctx, list, opts...) })
}

// read can fail, as happens when an informer cannot start. It does so only during a
// reconcile, because an event handler cannot retry.
func (c *observedCache) read(key client.ObjectKey, into runtime.Object, read func() error) error {
	if changes := int64(c.env.Cluster.Changes()); changes != c.seen.Load() {
		letEventsArrive()
		c.seen.Store(changes)
	}
	return c.env.Cluster.Read(key, into, c.gate.reconciling(), read)
}

// GetInformer returns an informer whose event handlers do not run during a reconcile.
// A handler that waited for a mutex held by the reconcile would stop simulated time,
// which would block the reconcile's next read.
func (c *observedCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	if err != nil {
		return nil, err
	}
	gated := gatedInformer{informer, c.gate}
	if shared, ok := informer.(toolscache.SharedIndexInformer); ok {
		return gatedSharedInformer{gated, sharedInformer{informerOf{shared}}}, nil
	}
	return gated, nil
}

// A gatedSharedInformer is a gatedInformer that also implements SharedIndexInformer,
// for operators that type-assert to it. The SharedIndexInformer is embedded more
// deeply, so that gatedInformer's methods take precedence.
type gatedSharedInformer struct {
	gatedInformer
	sharedInformer
}

type (
	sharedInformer struct{ informerOf }
	informerOf     struct{ toolscache.SharedIndexInformer }
)

type gatedInformer struct {
	cache.Informer
	gate *gate
}

type (
	handler      = toolscache.ResourceEventHandler
	registration = toolscache.ResourceEventHandlerRegistration
)

func (i gatedInformer) AddEventHandler(h handler) (registration, error) {
	return i.Informer.AddEventHandler(gatedHandler{h, i.gate})
}

func (i gatedInformer) AddEventHandlerWithResyncPeriod(h handler, period time.Duration) (registration, error) {
	return i.Informer.AddEventHandlerWithResyncPeriod(gatedHandler{h, i.gate}, period)
}

func (i gatedInformer) AddEventHandlerWithOptions(h handler, options toolscache.HandlerOptions) (registration, error) {
	return i.Informer.AddEventHandlerWithOptions(gatedHandler{h, i.gate}, options)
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
