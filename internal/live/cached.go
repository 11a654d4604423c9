package live

import (
	"context"
	"reflect"
	"sync"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/quiet"
)

// syncWait is how long a read waits for a cache to sync. Under a role without list and watch
// it never does.
const syncWait = 2 * time.Second

// A cachedKind is the Go type of an object or a list, in the cache of one client.
type cachedKind struct {
	client client.Client
	// cluster takes the place of client for another cluster, whose clients come and go.
	cluster [2]string
	object  reflect.Type
}

func cachedKindOf(c client.Client, into runtime.Object) cachedKind {
	if c, ok := c.(remoteClient); ok {
		return cachedKind{cluster: [2]string{c.remote.homeName, c.remote.name}, object: reflect.TypeOf(into)}
	}
	return cachedKind{client: c, object: reflect.TypeOf(into)}
}

// waitedFor holds each cachedKind that did not sync in time. Later reads do not wait for it,
// and use it as soon as it has synced. It is global because a Writer and a Cleaner are plain
// values, which callers may build anew for each call.
var waitedFor sync.Map

// readCached calls read with c, or with live if c's cache has not synced.
func readCached(ctx context.Context, c client.Client, live client.Reader, into runtime.Object, read func(context.Context, client.Reader) error) error {
	ctx = quiet.Context(ctx)
	wait := &boundedWait{Context: ctx, kind: cachedKindOf(c, into)}
	err := read(wait, c)
	if expired := wait.end(); err == nil || !expired || ctx.Err() != nil {
		return err
	}
	// A cache gives up with a Timeout status, and a slow request with the context's error.
	if apierrors.IsTimeout(err) && wait.kind.canBeKey() {
		if _, known := waitedFor.LoadOrStore(wait.kind, true); !known {
			logr.FromContextOrDiscard(ctx).Info("Reading from the API server until the cache has synced, which needs the verbs list and watch", "type", wait.kind.object.String())
		}
	}
	return read(ctx, live)
}

func (k cachedKind) canBeKey() bool { return k.client == nil || reflect.ValueOf(k.client).Comparable() }

func (k cachedKind) timeout() time.Duration {
	if k.canBeKey() {
		if _, known := waitedFor.Load(k); known {
			return 0
		}
	}
	return syncWait
}

// A boundedWait is a context whose timeout starts with the first call of Done. A cache that
// has synced never calls it, so that its reads do not pay for a timer.
type boundedWait struct {
	context.Context
	kind cachedKind

	mu      sync.Mutex
	started context.Context
	cancel  context.CancelFunc
}

func (w *boundedWait) Done() <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started == nil {
		w.started, w.cancel = context.WithTimeout(w.Context, w.kind.timeout())
	}
	return w.started.Done()
}

func (w *boundedWait) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started == nil {
		return w.Context.Err()
	}
	return w.started.Err()
}

// end stops the timer, and reports whether the context had ended before.
func (w *boundedWait) end() (expired bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.started == nil {
		return false
	}
	defer w.cancel()
	return w.started.Err() != nil
}
