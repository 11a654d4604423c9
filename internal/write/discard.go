package write

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/secretkit/secretkit/internal/live"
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

// ReadCopies returns the Secret and its backup, as far as they exist and are the owner's copies.
// found is true if the Secret exists, whatever it is.
func (t *Target) ReadCopies(ctx context.Context, options *own.Options) (copies []plan.StoredCopy, found bool, _ error) {
	secret, err := t.Get(ctx, t.key)
	if err == nil {
		stored, _ := plan.Parse(secret) // With a damaged record it is no copy.
		if c, is := stored.AsCopy(&t.Owner, options); is {
			copies = append(copies, c)
		}
	} else if !apierrors.IsNotFound(err) {
		return nil, false, t.Wrap(err)
	}
	backup, err := t.readCopy(ctx)
	if c, is := backup.AsCopy(&t.Owner, options); is && c.IsCopyOf(t.key.Name) {
		copies = append(copies, c)
	}
	return copies, secret != nil, t.Wrap(err)
}

// Discard deletes the Secret and its backup if a live read shows that d applies to them. If they
// hold more than what was copied, the Secret stays or comes back, without the copied keys.
func (t *Target) Discard(ctx context.Context, d *Discard) error {
	copies, found, err := t.ReadCopies(ctx, d.Options)
	if err != nil {
		return err
	}
	for _, c := range copies {
		if !d.Applies(c) {
			continue
		}
		if err := t.checkOwner().Require(ctx, d.Needs); err != nil {
			return t.Wrap(err)
		}
		if c.HoldsMore() {
			return t.empty(ctx, d, c, found && c.Name != t.key.Name)
		}
		if err := d.Confirm(ctx); err != nil {
			return err
		}
		if deleted, err := t.DeleteIfPresent(ctx, c.Secret.Secret); err != nil {
			return err
		} else if deleted {
			t.Host.Deleted(ctx, t.Owner.Object, c.Secret.Secret, d.Why)
		}
	}
	return nil
}

// empty never edits a backup, which has to stay equal to the version that it was made from.
func (t *Target) empty(ctx context.Context, d *Discard, c plan.StoredCopy, onlyBackup bool) error {
	want, err := c.Emptied(*d.Options, func(ctx context.Context) error { // Ensure reads the Secret again.
		if err := t.checkOwner().Require(ctx, d.Needs); err != nil {
			return err
		}
		return d.Confirm(ctx)
	})
	if err != nil {
		return t.Wrap(err)
	}
	if !onlyBackup {
		if _, err := t.Ensure(ctx, &want, true); err != nil {
			return err
		}
	}
	return t.Wrap(live.Retry(func() error { return t.cleanUpCopy(ctx, &want) }))
}
