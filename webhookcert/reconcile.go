package webhookcert

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
)

// An agenda collects what one pass leaves to do.
type agenda struct {
	next time.Time
	// failures are retried. notices are only logged, since a watch reports their end.
	failures, notices []error
}

// by asks for another pass at the given time, unless that is zero.
func (a *agenda) by(at time.Time) {
	if !at.IsZero() && at.Before(a.next) {
		a.next = at
	}
}

// add notes err, which may be nil. A race with another replica is no failure.
func (a *agenda) add(err error) {
	switch {
	case err == nil:
	case errors.Is(err, errUnused):
		a.notices = append(a.notices, err)
	case apierrors.IsConflict(err), errors.Is(err, secretkit.ErrStale):
		a.by(time.Now())
	default:
		a.failures = append(a.failures, err)
	}
}

// reconcile makes one pass, and returns when the next is due.
//
// It reads the targets before the Secret, and writes a target only if that is unchanged. Whoever
// writes a caBundle has therefore seen the Secret no earlier than the last writer did.
func (r *replica) reconcile(ctx context.Context) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	began := time.Now()
	todo := &agenda{next: began.Add(time.Hour)}
	served := r.status.Load().leaf
	if !served.validAt(began) {
		served.ca, served.trusted = nil, false
	}

	readings, allRead := r.readTargets(ctx, todo)
	ca, err := ensureAuthority(ctx, r.writer, r.opts)
	todo.add(err)
	todo.by(ca.result.RecheckAt)

	v := view{stored: slices.Concat(ca.current, ca.proposed), now: time.Now(), keep: r.opts.Lifetime + r.opts.Settle}
	if served.trusted {
		v.serving = served.ca
	}
	r.trust = r.trust.observe(r.inject(ctx, readings, v, todo), time.Now())
	settled := func(ca bundle) bool {
		since, everywhere := r.trust.since(ca)
		if !allRead || !everywhere {
			return false
		}
		at := since.Add(r.opts.Settle)
		if began.Before(at) {
			todo.by(at)
			return false
		}
		return true
	}

	if len(ca.current) > 0 {
		served = r.follow(ctx, served, ca, settled(ca.current), began, todo)
	}
	// The caBundles keep the previous CA for as long as needed, so Published has nothing to wait for.
	if stage := ca.result.Rotation(pki.CACert).Stage; stage == policy.Published || stage == policy.Proposed && settled(ca.proposed) {
		_, err := ca.result.Advance(ctx, pki.CACert)
		todo.add(err)
		if err == nil {
			todo.by(began)
		}
	}

	failure := errors.Join(todo.failures...)
	if failure != nil {
		todo.by(time.Now().Add(r.opts.retry()))
	}
	r.status.Store(&status{served, failure})
	return todo.next, errors.Join(failure, errors.Join(todo.notices...))
}

// readTargets also reports whether every target that may be in use was read.
func (r *replica) readTargets(ctx context.Context, todo *agenda) (readings []reading, complete bool) {
	complete = true
	for _, t := range r.targets {
		read, err := t.read(ctx, r.client, r.opts)
		todo.add(err)
		if err == nil {
			readings = append(readings, read)
		} else if !errors.Is(err, errUnused) {
			complete = false
		}
	}
	return readings, complete
}

// inject returns the readings with the caBundles that it has written.
func (r *replica) inject(ctx context.Context, readings []reading, v view, todo *agenda) []reading {
	var stored []reading
	for _, read := range readings {
		after, err := read.inject(ctx, r.client, v)
		todo.add(err)
		if after.version != read.version {
			logr.FromContextOrDiscard(ctx).Info("Updated the caBundle", "kind", read.kind.Kind, "name", read.name)
		}
		stored = append(stored, after)
		for _, b := range after.bundles {
			for _, ca := range b {
				if ca.until.After(v.now) {
					todo.by(ca.until)
				}
			}
		}
	}
	return stored
}

// follow returns the certificate to serve from now on.
func (r *replica) follow(ctx context.Context, served leaf, ca authority, settled bool, began time.Time, todo *agenda) leaf {
	sameCA := slices.Equal(served.ca, ca.current)
	if !sameCA && served.trusted && !settled {
		return served
	}
	trusted := settled || sameCA && served.trusted
	if !sameCA || !began.Before(served.renewAt) {
		renewed, err := issue(ctx, ca.signer, r.opts, began)
		if err != nil {
			todo.add(fmt.Errorf("signing with the CA in secret %s: %w; to get a new CA, delete the Secret", r.opts.secretKey(), err))
			return served
		}
		if !sameCA {
			logr.FromContextOrDiscard(ctx).Info("Serving a certificate from the CA in the Secret", "secret", r.opts.secretKey(), "ready", trusted)
		}
		served = renewed
	}
	served.trusted = trusted
	todo.by(served.renewAt)
	return served
}
