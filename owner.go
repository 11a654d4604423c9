package secretkit

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
)

// An ownerCheck compares the caller's copy of the owner with the API server's. It reads the
// owner at most once.
type ownerCheck struct {
	live.Owner
	// reader is nil for a draft from the cache. Such a draft is never written, so every
	// check passes.
	reader client.Reader
	// cleaningUp is true if the owner is deleted or being deleted, and the draft only
	// removes its keys.
	cleaningUp bool

	done      bool
	liveOwner *metav1.PartialObjectMetadata
}

// read returns the live object that has the owner's name, or nil.
func (o *ownerCheck) read(ctx context.Context) (_ *metav1.PartialObjectMetadata, err error) {
	if !o.done {
		o.liveOwner, err = o.Read(ctx, o.reader)
		o.done = err == nil
	}
	return o.liveOwner, err
}

func (o *ownerCheck) check(ctx context.Context, compare func(*metav1.PartialObjectMetadata) error) error {
	if o.reader == nil {
		return nil
	}
	now, err := o.read(ctx)
	if err != nil {
		return err
	}
	return compare(now)
}

// requireAlive returns an error unless the owner exists and is not being deleted.
func (o *ownerCheck) requireAlive(ctx context.Context) error {
	return o.check(ctx, func(now *metav1.PartialObjectMetadata) error { return o.Check(now, false) })
}

// requireSameSpec returns an error if the owner's spec, labels or annotations have changed.
func (o *ownerCheck) requireSameSpec(ctx context.Context) error { return o.check(ctx, o.CheckSpec) }

// requireSameVersion is like requireAlive, and also returns an error if anything in the
// owner has changed, including its status.
func (o *ownerCheck) requireSameVersion(ctx context.Context) error {
	return o.check(ctx, func(now *metav1.PartialObjectMetadata) error { return o.Check(now, true) })
}
