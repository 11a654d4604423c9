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
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// Cleaner deletes the Secrets of one owner. It never deletes retained Secrets, clones, or
// Secrets whose record it cannot read. It is safe for concurrent use.
type Cleaner struct {
	// Client deletes Secrets. It may read from a cache.
	Client client.Client
	// Live must read from the API server. Pass mgr.GetAPIReader().
	Live client.Reader
	// Namespaces limits where the Cleaner looks for Secrets. Empty means all namespaces.
	Namespaces []string
}

// DeleteAll deletes the owner's Secrets, whichever manager wrote them, and reports the Secrets
// that remain. Call it from a finalizer, and remove the finalizer once DeleteAll returns a nil
// error.
//
// It returns an error unless the API server shows that the owner is deleted or being deleted.
// It keeps Secrets that --cascade=orphan has released, Secrets with a second owner, and
// Secrets that a recreated owner can reclaim. If one delete fails, it still tries the rest.
func (c *Cleaner) DeleteAll(ctx context.Context, owner client.Object) (Report, error) {
	id, err := c.identify(owner)
	if err != nil {
		return Report{}, err
	}
	// Read the owner before listing its Secrets. With --cascade=orphan, the garbage collector
	// removes the owner references first and the orphan finalizer last, so at least one of the
	// two reads shows the orphaning.
	now, err := c.secrets().CheckOwner(id).Read(ctx)
	if err != nil {
		return Report{}, err
	}
	// An existing owner can lack a UID only with a fake client.
	if id.UID == "" && (now == nil || now.UID != "") {
		return Report{}, fault.Invalid.Errorf("owner %s has no UID; pass it as read from the cluster", id.Owner)
	}
	if now != nil && now.UID == id.UID && now.DeletionTimestamp == nil {
		return Report{}, fault.Invalid.Errorf("owner %s is not being deleted; use Prune", id.Owner)
	}
	orphaning := now != nil && now.UID == id.UID && slices.Contains(now.Finalizers, metav1.FinalizerOrphanDependents)
	recreated := now != nil && now.DeletionTimestamp == nil
	found := scan{check: func(secret *metav1.ObjectMeta) (Reason, error) {
		rec, reason, err := inspectFor(id, secret)
		switch {
		case reason != "":
		case id.Reaches(secret.Namespace) && (orphaning || len(secret.OwnerReferences) == 0):
			reason = ReasonGarbageCollected
		case recreated && rec.Reclaimable():
			reason = ReasonOwnerExists
		}
		return reason, err
	}}
	err = found.list(ctx, c.Live, c.Namespaces, id.Selector())
	return c.deleteUnwanted(ctx, &found, err)
}

func (c *Cleaner) secrets() live.Secrets { return live.Secrets{Client: c.Client, Live: c.Live} }

func (c *Cleaner) identify(owner client.Object) (own.Owner, error) {
	if err := cmp.Or(live.CheckClients(c.Client, c.Live), checkNamespaces(c.Namespaces)); err != nil {
		return own.Owner{}, fmt.Errorf("cleaner: %w", err)
	}
	return c.secrets().Identify(owner)
}

func (c *Cleaner) deleteUnwanted(ctx context.Context, found *scan, listErr error) (Report, error) {
	failed := []error{listErr}
	var stale error
	for _, secret := range found.unwanted {
		if err := found.delete(ctx, c.secrets(), secret); errors.Is(err, fault.ErrStale) {
			stale = err
		} else {
			failed = append(failed, err)
		}
	}
	// Return ErrStale only if nothing else failed. Callers retry it quietly, which would hide
	// a real failure.
	if err := errors.Join(failed...); err != nil {
		return found.report, err
	}
	return found.report, stale
}

// inspectFor is like inspect, but it also skips another owner's Secrets and keeps Secrets that
// have a second owner.
func inspectFor(owner own.Owner, secret *metav1.ObjectMeta) (record.Record, Reason, error) {
	rec, reason, err := inspect(secret)
	shared := slices.ContainsFunc(secret.OwnerReferences, func(ref metav1.OwnerReference) bool { return !owner.Is(ref, secret.Namespace) })
	switch {
	case rec.Owned() && rec.Owner != owner.Owner:
		reason = reasonSkip
	case reason == "" && shared:
		reason = ReasonGarbageCollected
	}
	return rec, reason, err
}
