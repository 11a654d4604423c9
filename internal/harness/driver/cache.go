package driver

import (
	"context"
	"sync/atomic"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// An observedCache is up to date unless the schedule makes it lag, and reports
// each read to the cluster.
type observedCache struct {
	cache.Cache
	env  *Env
	gate *gate
	seen atomic.Int64 // how many changes have had time to arrive
}

func (c *observedCache) catchUp() {
	if changes := int64(c.env.Cluster.Changes()); changes != c.seen.Load() {
		letEventsArrive()
		c.seen.Store(changes)
	}
}

func (c *observedCache) Get(ctx context.Context, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
	c.catchUp()
	return c.env.Cluster.CacheRead(key, obj, c.gate.reconciling(), func() error { return c.Cache.Get(ctx, key, obj, opts...) })
}

func (c *observedCache) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	c.catchUp()
	return c.env.Cluster.CacheRead(client.ObjectKey{}, list, c.gate.reconciling(), func() error { return c.Cache.List(ctx, list, opts...) })
}

// GetInformer keeps event handlers from running during a reconcile. One that
// waited for a mutex which the reconcile holds would stop simulated time, and
// with it the reconcile's next read.
func (c *observedCache) GetInformer(ctx context.Context, obj client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, obj, opts...)
	if err != nil {
		return nil, err
	}
	patient := patientInformer{informer, c.gate}
	if shared, ok := informer.(toolscache.SharedIndexInformer); ok {
		return patientSharedInformer{patient, sharedInformer{informerOf{shared}}}, nil
	}
	return patient, nil
}

// A patientSharedInformer is still a SharedIndexInformer, for operators that
// assert it. The methods that are embedded least deeply win.
type patientSharedInformer struct {
	patientInformer
	sharedInformer
}

type (
	sharedInformer struct{ informerOf }
	informerOf     struct{ toolscache.SharedIndexInformer }
)

type patientInformer struct {
	cache.Informer
	gate *gate
}

type (
	handler      = toolscache.ResourceEventHandler
	registration = toolscache.ResourceEventHandlerRegistration
)

func (i patientInformer) AddEventHandler(h handler) (registration, error) {
	return i.Informer.AddEventHandler(patientHandler{h, i.gate})
}

func (i patientInformer) AddEventHandlerWithResyncPeriod(h handler, period time.Duration) (registration, error) {
	return i.Informer.AddEventHandlerWithResyncPeriod(patientHandler{h, i.gate}, period)
}

func (i patientInformer) AddEventHandlerWithOptions(h handler, options toolscache.HandlerOptions) (registration, error) {
	return i.Informer.AddEventHandlerWithOptions(patientHandler{h, i.gate}, options)
}

type patientHandler struct {
	inner handler
	gate  *gate
}

func (h patientHandler) OnAdd(obj any, inFirstList bool) {
	h.gate.awaitReconcile()
	h.inner.OnAdd(obj, inFirstList)
}

func (h patientHandler) OnUpdate(before, after any) {
	h.gate.awaitReconcile()
	h.inner.OnUpdate(before, after)
}

func (h patientHandler) OnDelete(obj any) {
	h.gate.awaitReconcile()
	h.inner.OnDelete(obj)
}
