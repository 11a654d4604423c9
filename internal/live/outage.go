package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/fault"
)

// A controller's workers are shared between all clusters. These limits keep a cluster that does not
// answer from using them up.
const (
	getTimeout = 5 * time.Second
	// RequestTimeout is for any other request. It outlasts an admission webhook's default timeout.
	RequestTimeout = 15 * time.Second
	// A request that takes longer than slowFailure to find a cluster unreachable starts an outage.
	slowFailure = time.Second
	// grace is how long a caller waits for a probe, or for a read that should have ended.
	grace = 250 * time.Millisecond
	// stuckProbe is when a probe that has never ended makes way for another.
	stuckProbe = time.Minute
)

// Outages remembers the clusters that have kept a request waiting in vain. During an outage, one
// read at a time is sent as a probe, and other requests fail at once. The zero value has none.
type Outages struct {
	mu     sync.Mutex
	byName map[string]outage
}

type outage struct {
	err      error
	probedAt time.Time // zero unless a probe is under way
}

// ongoing returns the error of the cluster's outage, or nil.
func (r *remote) ongoing() error {
	r.outages.mu.Lock()
	defer r.outages.mu.Unlock()
	return cmp.Or(r.err, r.outages.byName[r.name].err)
}

// admit returns the error of the outage, and whether the caller is to send the probe.
func (r *remote) admit() (probes bool, _ error) {
	r.outages.mu.Lock()
	defer r.outages.mu.Unlock()
	o, down := r.outages.byName[r.name]
	if r.err != nil || !down || time.Since(o.probedAt) < stuckProbe {
		return false, cmp.Or(r.err, o.err)
	}
	r.outages.byName[r.name] = outage{o.err, time.Now()}
	return true, o.err
}

// setOutage starts an outage, or ends it if err is nil. Either allows the next probe.
func (r *remote) setOutage(err error) {
	r.outages.mu.Lock()
	defer r.outages.mu.Unlock()
	if r.outages.byName == nil {
		r.outages.byName = map[string]outage{}
	}
	r.outages.byName[r.name] = outage{err: err}
	if err == nil {
		delete(r.outages.byName, r.name)
	}
}

// A requestKind says how long to wait for a request, and what its answer means.
type requestKind struct {
	timeout time.Duration
	// mayBeCached is true if an answer does not show that the cluster can be reached.
	mayBeCached bool
	// admitted is true if a webhook may have answered, with any code and about this object alone.
	admitted bool
}

func (r *remote) write(ctx context.Context, request func(context.Context) error) error {
	if err := r.ongoing(); err != nil {
		return err
	}
	return r.send(ctx, requestKind{timeout: RequestTimeout, admitted: true}, request)
}

// read makes the request in a goroutine, because a client first looks the kind up, which obeys no
// context. Each write follows a read of its kind.
func read[T any](ctx context.Context, r *remote, kind requestKind, request func(context.Context) (T, error)) (none T, _ error) {
	probes, down := r.admit()
	wait := kind.timeout + grace
	if probes {
		ctx, wait = context.WithoutCancel(ctx), grace
	} else if down != nil {
		return none, down
	}
	var answer T
	done := make(chan error, 1)
	go func() {
		err := r.send(ctx, kind, func(ctx context.Context) (err error) {
			answer, err = request(ctx)
			return err
		})
		if probes && kind.mayBeCached {
			r.setOutage(r.ongoing())
		}
		done <- err
	}()
	timer, cancelled := time.NewTimer(wait), ctx.Done()
	defer timer.Stop()
	for {
		select {
		case err := <-done:
			return answer, err
		case <-cancelled: // A cache that has synced still answers.
			cancelled = nil
			timer.Reset(grace)
		case <-timer.C:
			if err := cmp.Or(down, ctx.Err()); err != nil {
				return none, err
			}
			r.setOutage(r.errSilent())
			return none, r.errSilent()
		}
	}
}

// send makes a request within the timeout, and notes what it shows about the cluster.
func (r *remote) send(ctx context.Context, kind requestKind, request func(context.Context) error) error {
	began := time.Now()
	bounded, cancel := context.WithTimeout(ctx, kind.timeout)
	defer cancel()
	err := request(bounded)
	switch {
	case err == nil:
	case ctx.Err() != nil:
		return err
	case bounded.Err() != nil:
		err = r.errSilent()
	default:
		err = r.explain(err, kind)
	}
	if errors.Is(err, fault.ErrUnreachable) && time.Since(began) > slowFailure {
		r.setOutage(err)
	} else if !kind.mayBeCached {
		r.setOutage(nil)
	}
	return err
}

func (r *remote) errSilent() error { return r.unreachable(errors.New("it does not answer")) }

func (r *remote) unreachable(cause error) error {
	return fmt.Errorf("cluster %s %w: %w", r.name, fault.ErrUnreachable, cause)
}

// explain returns ErrUnreachable if err comes from the network or a gateway. During an outage, other
// owners get that error too, so it says nothing of the request. It also leaves out the local port,
// with which each attempt would rewrite the owner's condition.
func (r *remote) explain(err error, kind requestKind) error {
	var network *net.OpError
	var transport *url.Error
	var status apierrors.APIStatus
	switch {
	case errors.As(err, &network):
		return r.unreachable(&net.OpError{Op: network.Op, Net: network.Net, Addr: network.Addr, Err: network.Err})
	case errors.As(err, &transport):
		return r.unreachable(transport.Err)
	case !kind.admitted && errors.As(err, &status) && isFromGateway(status.Status().Code):
		code := int(status.Status().Code)
		return r.unreachable(fmt.Errorf("the answer is %d %s", code, http.StatusText(code)))
	}
	return err
}

func isFromGateway(code int32) bool {
	return code == http.StatusBadGateway || code == http.StatusServiceUnavailable || code == http.StatusGatewayTimeout
}
