package cluster

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A lag hides changes from the operator's cache. The zero value means no lag.
type lag struct {
	scope  schedule.LagScope
	frozen client.Reader // the snapshot that Client reads
	over   chan struct{} // closed when the lag ends; watches wait for it
	// revision is what an informer that starts lists. It is empty unless the cache goes back.
	revision string
}

func (l lag) covers(kind string) bool { return l.over != nil && l.scope.Covers(kind) }

// Lag stops the cache from seeing changes. It returns false if it is already lagging, or has no
// moment to go back to.
func (c *Cluster) Lag(scope schedule.LagScope) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.lag.over != nil, scope == schedule.LagBack && c.past.frozen == nil:
		return false
	case scope == schedule.LagBack:
		c.lag = c.past
	default:
		c.lag = lag{frozen: c.freeze(objectsOf(c.all()))}
	}
	c.lag.scope = scope
	c.lag.over = make(chan struct{})
	c.record.Add(trace.Lag{On: true, Scope: scope})
	return true
}

// Remember makes now the moment for [schedule.LagBack].
func (c *Cluster) Remember() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var current corev1.SecretList // Any list tells the server's revision.
	err := c.live.List(c.ctx, &current, client.Limit(1))
	c.past = lag{frozen: c.freeze(objectsOf(c.all())), revision: current.ResourceVersion}
	return err
}

// goBack reports whether the cache has gone back for a request's kind. An informer's first list
// accepts any version, so goBack points it at the earlier one, as an API server that is behind
// would answer it. Such a server streams no lists, which would have to be up to date.
func (c *Cluster) goBack(r Request) (bool, error) {
	c.mu.Lock()
	lag := c.lag
	c.mu.Unlock()
	if lag.revision == "" || !lag.covers(r.Kind) || r.Write || r.Name != "" {
		return false, nil
	}
	query := r.HTTP.URL.Query()
	if query.Has("sendInitialEvents") {
		return false, apierrors.NewBadRequest("streaming lists are switched off by secrettest")
	}
	if !r.Watch && query.Get("resourceVersion") == "0" {
		query.Set("resourceVersion", lag.revision)
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
		r.HTTP.URL.RawQuery = query.Encode()
	}
	return query.Get("resourceVersion") == lag.revision, nil
}

// CatchUp ends the lag, and reports whether there was any.
func (c *Cluster) CatchUp() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lag.over == nil {
		return false
	}
	close(c.lag.over)
	c.lag = lag{}
	c.record.Add(trace.Lag{})
	return true
}

// cacheOf returns the cache from which Client reads a kind.
func (c *Cluster) cacheOf(kind string) (_ client.Reader, mayFail bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lag.covers(kind) {
		return c.lag.frozen, true
	}
	return c.cache, true
}

// EndWatches ends every open watch, as a server does every few minutes.
func (c *Cluster) EndWatches() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, end := range c.watches {
		end()
	}
	c.watches = nil
}

func (c *Cluster) untilWatchesEnd(ctx context.Context) context.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	ctx, end := context.WithCancel(ctx)
	c.watches = append(c.watches, end)
	return ctx
}

// A delayedWatch is the body of a watch response. It delays events while the cache
// lags for its kind. An informer that starts during a lag still gets its initial
// list.
type delayedWatch struct {
	io.ReadCloser
	ctx     context.Context
	cluster *Cluster
	kind    string
	opened  int // Cluster.Changes when the watch was opened
}

func (w delayedWatch) Read(p []byte) (int, error) {
	n, err := w.ReadCloser.Read(p)
	if err != nil && w.ctx.Err() != nil {
		err = io.EOF
	}
	w.cluster.mu.Lock()
	lag, changes := w.cluster.lag, w.cluster.changes
	w.cluster.mu.Unlock()
	if n > 0 && lag.covers(w.kind) && changes > w.opened {
		select {
		case <-lag.over:
		case <-w.ctx.Done():
			return 0, io.EOF
		}
	}
	return n, err
}
