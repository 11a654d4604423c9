package secretkit

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/live"
)

// An ownerCheck compares the caller's copy of the owner with one live read.
type ownerCheck struct {
	live.Owner
	// reader is nil for a draft from the cache, which is never written, and so passes.
	reader client.Reader
	// departed says that the owner is gone or going, and that the draft only cleans up after it.
	departed bool

	done bool
	now  *metav1.PartialObjectMetadata
}

// read returns what has the owner's name, or nil.
func (o *ownerCheck) read(ctx context.Context) (_ *metav1.PartialObjectMetadata, err error) {
	if !o.done {
		o.now, err = o.Read(ctx, o.reader)
		o.done = err == nil
	}
	return o.now, err
}

func (o *ownerCheck) judge(ctx context.Context, judge func(*metav1.PartialObjectMetadata) error) error {
	if o.reader == nil {
		return nil
	}
	now, err := o.read(ctx)
	if err != nil {
		return err
	}
	return judge(now)
}

// alive fails unless the owner exists, and is not being deleted.
func (o *ownerCheck) alive(ctx context.Context) error {
	return o.judge(ctx, func(now *metav1.PartialObjectMetadata) error { return o.Judge(now, false) })
}

// current fails if the owner's spec, labels or annotations have changed.
func (o *ownerCheck) current(ctx context.Context) error { return o.judge(ctx, o.JudgeSpec) }

// latest is alive, and fails if anything has changed, the status too.
func (o *ownerCheck) latest(ctx context.Context) error {
	return o.judge(ctx, func(now *metav1.PartialObjectMetadata) error { return o.Judge(now, true) })
}
