package write

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/plan"
)

// A Discard says which copies have to go, and what has to hold before one does.
type Discard struct {
	Options *own.Options
	Applies func(plan.StoredCopy) bool
	Needs   own.Need
	// Confirm is called after the copy has been read.
	Confirm func(context.Context) error
	Why     string
}

// Covers returns the Secret as a copy, if it is the owner's and has yet to go.
func (d *Discard) Covers(owner *own.Owner, s *plan.Secret) (_ plan.StoredCopy, covered bool) {
	c, isCopy := s.AsCopy(owner, d.Options)
	return c, isCopy && !c.IsDiscarded() && d.Applies(c)
}

// Discard deletes the Secret if a live read shows that d covers it. If it holds more than what was
// copied, it only loses the copied keys.
func (t *Target) Discard(ctx context.Context, d *Discard) error {
	secret, err := t.Get(ctx, t.key)
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return t.Wrap(err)
	}
	stored, _ := plan.Parse(secret) // With a damaged record it is no copy.
	c, covered := d.Covers(&t.Owner, &stored)
	if !covered {
		return nil
	}
	if err := t.checkOwner().Require(ctx, d.Needs); err != nil {
		return t.Wrap(err)
	}
	if c.HoldsMore() {
		want, err := c.Emptied(*d.Options, d.Confirm)
		if err == nil {
			_, err = t.Ensure(ctx, &want, true)
		}
		return err
	}
	if err := d.Confirm(ctx); err != nil {
		return err
	}
	deleted, err := t.DeleteIfPresent(ctx, secret)
	if deleted {
		t.Host.Deleted(ctx, t.Owner.Object, secret, d.Why)
	}
	return err
}
