package snapshot

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/secretkit/secretkit/internal/fault"
)

// Source returns a source to pass to one controller's WatchesRawSource. referrer is an object
// of the kind to enqueue, and refs returns the Secrets that such an object refers to.
//
// When a Secret is created, updated or deleted, the source enqueues each object that refers to
// it. This includes changes made while the watch was disconnected. On start, it enqueues each
// object that has any reference. The controller's workers wait until the watch is established,
// so no change is lost between a read and the watch.
//
// refs feeds an index on the manager's informer for referrer. It must be fast, must depend
// only on its argument, and must not modify the argument. A key without a namespace means the
// referrer's namespace. A key without a name is ignored.
func (w *Watcher) Source(ctx context.Context, referrer client.Object, refs func(client.Object) []client.ObjectKey) (source.Source, error) {
	if w == nil || w.mgr == nil {
		return nil, fault.Invalid.Errorf("watching Secrets: the Watcher was not made by NewWatcher")
	}
	if isNil(referrer) || refs == nil {
		return nil, fault.Invalid.Errorf("watching Secrets: a source needs a referrer and a refs function")
	}
	x, err := newIndex(ctx, w.mgr.GetCache(), w.mgr.GetScheme(), referrer, refs)
	if err != nil {
		return nil, fmt.Errorf("indexing the Secrets that a %T refers to: %w", referrer, err)
	}
	return &listener{watcher: w, index: x, ready: make(chan struct{})}, nil
}

// A listener turns changes to Secrets into one controller's requests. Each listener has its
// own queue, so that a slow cache for one kind does not delay the others.
type listener struct {
	watcher *Watcher
	index   *index
	started atomic.Bool
	changes workqueue.TypedRateLimitingInterface[client.ObjectKey]

	ready    chan struct{}
	startErr error // does not change once ready is closed
}

var _ source.SyncingSource = (*listener)(nil)

type requests = workqueue.TypedRateLimitingInterface[reconcile.Request]

func (l *listener) String() string { return "Secrets referred to by " + l.index.kind }

func (l *listener) Start(ctx context.Context, queue requests) error {
	if l.started.Swap(true) {
		return fmt.Errorf("source of %s is already in use; call Watcher.Source once for each controller", l)
	}
	l.changes = workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[client.ObjectKey]())
	unsubscribe := l.watcher.subscribe(l)
	context.AfterFunc(ctx, func() {
		unsubscribe()
		l.changes.ShutDown()
	})
	l.watcher.markStarted()
	go func() {
		l.startErr = l.enqueueAll(ctx, queue)
		close(l.ready)
		for l.processNext(ctx, queue) {
		}
	}()
	return nil
}

// enqueueAll enqueues every referrer, to cover changes made before the watch began.
func (l *listener) enqueueAll(ctx context.Context, queue requests) error {
	if err := l.watcher.waitForSync(ctx); err != nil {
		return err
	}
	if !l.index.cache.WaitForCacheSync(ctx) {
		return errors.New("the manager's cache did not sync")
	}
	return l.index.each(ctx, anySecret, func(referrer client.Object) {
		// IsInInitialList ranks these below real changes in a priority queue.
		(&handler.EnqueueRequestForObject{}).Create(ctx, event.CreateEvent{Object: referrer, IsInInitialList: true}, queue)
	})
}

// processNext handles one change. It returns false once the queue is shut down.
func (l *listener) processNext(ctx context.Context, queue requests) bool {
	secret, stopped := l.changes.Get()
	if stopped {
		return false
	}
	defer l.changes.Done(secret)
	err := l.index.each(ctx, secret.String(), func(referrer client.Object) {
		queue.Add(reconcile.Request{NamespacedName: client.ObjectKeyFromObject(referrer)})
	})
	if err == nil {
		l.changes.Forget(secret)
	} else if ctx.Err() == nil {
		l.watcher.mgr.GetLogger().Error(err, "Could not enqueue the resources that refer to a Secret; retrying", "secret", secret)
		l.changes.AddRateLimited(secret)
	}
	return true
}

func (l *listener) WaitForSync(ctx context.Context) error {
	var err error
	select {
	case <-l.ready:
		err = l.startErr
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err == nil || errors.Is(ctx.Err(), context.Canceled) { // A shutdown is not a failure.
		return nil
	}
	if cause := l.watcher.listErrors(); cause != nil {
		return fmt.Errorf("listing Secrets: %w; grant list and watch on secrets, or set WatchOptions.Namespaces", cause)
	}
	return fmt.Errorf("waiting for the %s: %w", l, err)
}
