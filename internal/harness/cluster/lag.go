package cluster

import (
	"context"
	"io"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A lag hides changes from the operator's cache. The zero value means no lag.
type lag struct {
	scope  schedule.LagScope
	frozen client.Reader // the snapshot that Client reads
	over   chan struct{} // closed when the lag ends; watches wait for it
}

func (l lag) covers(kind string) bool { return l.over != nil && l.scope.Covers(kind) }

// Lag stops the cache from seeing changes. It returns false if it is already lagging.
func (c *Cluster) Lag(scope schedule.LagScope) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lag.over != nil {
		return false
	}
	c.lag = lag{scope, c.freeze(objectsOf(c.all())), make(chan struct{})}
	c.record.Add(trace.Lag{On: true, Scope: scope})
	return true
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
