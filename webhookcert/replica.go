package webhookcert

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/flowcontrol"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
)

// passTimeout keeps a request that hangs from stopping renewals.
const passTimeout = 30 * time.Second

// A replica keeps the certificate of one process.
type replica struct {
	opts    Options
	targets []target
	client  client.WithWatch
	writer  *secretkit.Writer

	wake   chan struct{}
	status atomic.Pointer[status]
	trust  trust // Only the goroutine of run uses it.
}

// A status is the outcome of the last pass.
type status struct {
	leaf    leaf
	problem error
}

func newReplica(c client.WithWatch, opts Options) *replica {
	narrow := oneSecret{c, opts.Secret}
	r := &replica{opts: opts, targets: opts.targets(), client: c, writer: &secretkit.Writer{Client: narrow, Live: narrow}, wake: make(chan struct{}, 1)}
	r.status.Store(&status{})
	return r
}

// run makes a pass whenever the Secret or a target changes or something is due, until ctx is done.
func (r *replica) run(ctx context.Context) {
	var watches sync.WaitGroup
	defer watches.Wait()
	retry := r.opts.retry()
	watches.Go(func() { watch(ctx, r.client, secretKind, r.opts.secretKey(), retry, r.enqueue) })
	for _, t := range r.targets {
		watches.Go(func() { watch(ctx, r.client, t.kind, client.ObjectKey{Name: t.name}, retry, r.enqueue) })
	}

	// The limit matters if another injector keeps overwriting the caBundle.
	limit := flowcontrol.NewTokenBucketRateLimiter(float32(5/retry.Seconds()), 20)
	var problems problemLog
	for limit.Wait(ctx) == nil {
		next, err := r.reconcile(ctx)
		problems.report(ctx, err)
		select {
		case <-ctx.Done():
		case <-r.wake:
		case <-time.After(time.Until(next)):
		}
	}
}

func (r *replica) enqueue() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// current returns the last status. Timers stand still while a machine is suspended, so it also
// asks for a pass if the certificate has expired unnoticed.
func (r *replica) current() *status {
	s := r.status.Load()
	if s.problem == nil && s.leaf.certificate != nil && !s.leaf.validAt(time.Now()) {
		r.enqueue()
	}
	return s
}

func (r *replica) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if s := r.current(); s.leaf.certificate != nil {
		return s.leaf.certificate, nil
	}
	return nil, errors.New("webhookcert: there is no certificate yet")
}

// ready stays nil through later problems, for as long as the certificate is valid: they affect
// every replica, and with none ready no request would be admitted.
func (r *replica) ready(*http.Request) error {
	s := r.current()
	valid := s.leaf.validAt(time.Now())
	switch {
	case valid && s.leaf.trusted:
		return nil
	case s.problem != nil:
		return s.problem
	case valid:
		return fmt.Errorf("waiting until the CA has been in every caBundle for %s", r.opts.Settle)
	}
	return errors.New("there is no valid certificate yet")
}
