package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
)

// Cleaner deletes Secrets of one owner. It spares retained ones, copies, and
// those whose record it cannot read. It is safe for concurrent use.
type Cleaner struct {
	// Client may be cached.
	Client client.Client
	// Live is never cached: mgr.GetAPIReader().
	Live client.Reader
	// Namespaces limits where it looks for Secrets. Empty means everywhere.
	Namespaces []string
}

// DeleteAll is for a finalizer: it deletes the owner's Secrets, of every manager,
// and reports those that remain. Remove the finalizer once it returns nil.
//
// It refuses unless a live read shows that the owner is gone or is being deleted.
// It leaves what --cascade=orphan has released, what has a second owner, and what
// a successor can reclaim. One failure does not stop the rest.
func (c *Cleaner) DeleteAll(ctx context.Context, owner client.Object) (Report, error) {
	id, err := c.identify(owner)
	if err != nil {
		return Report{}, err
	}
	// The owner first: the garbage collector removes the references, and only
	// then the orphan finalizer, so one of the two reads shows an orphaning.
	now, err := id.Read(ctx, c.Live)
	if err != nil {
		return Report{}, err
	}
	// Only under a fake client does an owner that exists have no UID.
	if id.UID == "" && (now == nil || now.UID != "") {
		return Report{}, fault.Invalid.Errorf("owner %s has no UID; pass it as read from the cluster", id.Owner)
	}
	if id.Judge(now, false) == nil {
		return Report{}, fault.Invalid.Errorf("owner %s is not being deleted; use Prune", id.Owner)
	}
	orphaning := now != nil && now.UID == id.UID && slices.Contains(now.Finalizers, metav1.FinalizerOrphanDependents)
	succeeded := now != nil && now.DeletionTimestamp == nil
	found := scan{judge: func(secret *metav1.ObjectMeta) (Reason, error) {
		rec, reason, err := inspectFor(id, secret)
		switch {
		case reason != "":
		case id.Reaches(secret.Namespace) && (orphaning || len(secret.OwnerReferences) == 0):
			reason = ReasonGarbageCollected
		case succeeded && rec.Reclaimable():
			reason = ReasonOwnerExists
		}
		return reason, err
	}}
	err = found.list(ctx, c.Live, c.Namespaces, id.Selector())
	return c.deleteUnwanted(ctx, &found, err)
}

func (c *Cleaner) secrets() live.Secrets { return live.Secrets{Client: c.Client, Live: c.Live} }

func (c *Cleaner) identify(owner client.Object) (live.Owner, error) {
	if err := cmp.Or(live.CheckClients(c.Client, c.Live), checkScope(c.Namespaces)); err != nil {
		return live.Owner{}, fmt.Errorf("cleaner: %w", err)
	}
	return live.Identify(owner, c.Client.Scheme())
}

func (c *Cleaner) deleteUnwanted(ctx context.Context, found *scan, listErr error) (Report, error) {
	failed := []error{listErr}
	var stale error
	for _, secret := range found.unwanted {
		if err := found.delete(ctx, c.secrets(), secret); errors.Is(err, live.ErrStale) {
			stale = err
		} else {
			failed = append(failed, err)
		}
	}
	// A real failure must not pass for a lost race, which is retried quietly.
	if err := errors.Join(failed...); err != nil {
		return found.report, err
	}
	return found.report, stale
}

// inspectFor is inspect for the Secrets of one owner.
func inspectFor(owner live.Owner, secret *metav1.ObjectMeta) (record.Record, Reason, error) {
	rec, reason, err := inspect(secret)
	shared := slices.ContainsFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return !owner.Is(ref, secret.Namespace) })
	switch {
	case rec.Owned() && rec.Owner != owner.Owner:
		reason = passOver
	case reason == "" && shared:
		reason = ReasonGarbageCollected
	}
	return rec, reason, err
}
