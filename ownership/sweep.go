package ownership

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
)

// Sweeper deletes the orphans that the garbage collector cannot: Secrets outside
// their owner's namespace. Add it to a manager, where only the leader runs it.
// Do not copy it or change its fields once it is in use.
type Sweeper struct {
	Client client.Client
	// Live is never cached: mgr.GetAPIReader().
	Live client.Reader
	// Owners has the kinds whose Secrets it may judge.
	Owners []client.Object
	// MinAge is how long a Secret has to be seen orphaned, which leaves a restored
	// owner time to take it back. A restart begins the wait again.
	// Zero means 10 minutes; negative means none.
	MinAge time.Duration

	// Namespaces limits where it looks for Secrets. Empty means everywhere.
	Namespaces []string
	// DryRun reports, and deletes nothing.
	DryRun bool
	// Interval is the pause between sweeps. Zero or less means 5 minutes.
	Interval time.Duration
	// Jitter lengthens each pause by up to this share of Interval.
	// Zero means 0.2; negative means none.
	Jitter float64
	// Now is the clock for MinAge. Nil means time.Now.
	Now func() time.Time
	// OnSweep, if set, gets the outcome of each sweep that Start makes.
	OnSweep func(Report, error)

	mu    sync.Mutex
	since map[orphan]time.Time
}

// An orphan is one Secret under one owner: replaced or taken back, it is another.
type orphan struct {
	key           client.ObjectKey
	secret, owner types.UID
}

// NeedLeaderElection makes a manager run the sweeper on the leader alone.
func (s *Sweeper) NeedLeaderElection() bool { return true }

// Start sweeps at once and then at intervals, until ctx ends. It fails only if
// the sweeper is misconfigured; other failures are logged, and tried again.
func (s *Sweeper) Start(ctx context.Context) error {
	if _, err := s.kinds(); err != nil {
		return err
	}
	logger := log.FromContext(ctx).WithName("sweeper")
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		report, err := s.Sweep(ctx)
		if ctx.Err() == nil {
			s.log(logger, report, err)
		}
		if s.OnSweep != nil {
			s.OnSweep(report, err)
		}
	}, cmp.Or(max(s.Interval, 0), 5*time.Minute), cmp.Or(s.Jitter, 0.2), true)
	return nil
}

func (s *Sweeper) log(logger logr.Logger, report Report, err error) {
	if err != nil {
		logger.Error(err, "Sweep is incomplete")
	}
	for _, key := range report.Deleted {
		logger.Info("Deleted an orphaned Secret", "secret", key, "dryRun", s.DryRun)
	}
	logged := map[Reason]bool{ReasonChanged: true}
	for _, kept := range report.Kept {
		if kept.Err != nil && !logged[kept.Reason] {
			logged[kept.Reason] = true
			logger.Error(kept.Err, "Kept Secrets after a failure", "reason", kept.Reason, "count", report.Counts[kept.Reason], "first", kept.Secret)
		}
	}
	logger.V(1).Info("Swept", "deleted", len(report.Deleted), "kept", report.Counts)
}

// Sweep lists the metadata of the Secrets with Label, and deletes those that have
// been seen orphaned for MinAge. A Secret is orphaned if a live read shows that
// its owner is gone or is being deleted, or, unless it was written with Reclaim,
// that the owner's name has passed to another UID.
//
// When in doubt it keeps a Secret, and the report says why. A failure for one
// Secret is in the report and does not stop the rest. The error is for a sweep
// that could not see every Secret; the report then covers those that it saw.
func (s *Sweeper) Sweep(ctx context.Context) (Report, error) {
	kinds, err := s.kinds()
	if err != nil {
		return Report{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	pass := sweep{Sweeper: s, kinds: kinds, owners: map[record.Owner]sighting{}, next: map[orphan]time.Time{}}
	found := scan{judge: func(secret *metav1.ObjectMeta) (Reason, error) { return pass.judge(ctx, secret) }}
	err = found.list(ctx, s.Live, s.Namespaces, labelled())
	for _, secret := range found.unwanted {
		// The owner may have come back while the list went on.
		clear(pass.owners)
		switch reason, err := pass.judge(ctx, secret); {
		case reason != "":
			found.report.keep(secret, reason, err)
		case s.DryRun:
			found.report.Deleted = append(found.report.Deleted, keyOf(secret))
		default:
			_ = found.delete(ctx, live.Secrets{Client: s.Client, Live: s.Live}, secret) // it is in the report
		}
	}
	// What was not seen is neither known to be gone nor to have an owner.
	for o, t := range s.since {
		if slices.Contains(found.unseen, metav1.NamespaceAll) || slices.Contains(found.unseen, o.key.Namespace) {
			pass.next[o] = t
		}
	}
	s.since = pass.next
	return found.report, cmp.Or(err, ctx.Err())
}

func (s *Sweeper) kinds() (map[schema.GroupKind]schema.GroupVersionKind, error) {
	if err := cmp.Or(live.CheckClients(s.Client, s.Live), checkScope(s.Namespaces)); err != nil {
		return nil, fmt.Errorf("sweeper: %w", err)
	}
	if len(s.Owners) == 0 {
		return nil, fault.Invalid.Errorf("sweeper: field Owners is empty; list the kinds whose Secrets it may judge")
	}
	kinds := map[schema.GroupKind]schema.GroupVersionKind{}
	for _, owner := range s.Owners {
		kind, err := kindOf(owner, s.Client.Scheme())
		if err != nil {
			return nil, fmt.Errorf("sweeper: field Owners: %w", err)
		}
		kinds[kind.GroupKind()] = kind
	}
	return kinds, nil
}

// A sweep is the state of one call of Sweep.
type sweep struct {
	*Sweeper
	kinds map[schema.GroupKind]schema.GroupVersionKind
	// By UID too: a read made before an owner was created says nothing about it.
	owners map[record.Owner]sighting
	next   map[orphan]time.Time
}

// A sighting is what a live read showed under an owner's name.
type sighting struct {
	uid   types.UID
	alive bool
	err   error
}

func (p *sweep) judge(ctx context.Context, secret *metav1.ObjectMeta) (Reason, error) {
	rec, reason, err := inspect(secret)
	kind, listed := p.kinds[rec.Owner.GroupKind()]
	switch {
	case reason != "":
		return reason, err
	case rec.Owner.UID == "":
		return ReasonUIDMissing, nil
	case rec.Owner.Reaches(secret.Namespace) || len(secret.OwnerReferences) > 0:
		// Also with no reference left: that is what --cascade=orphan asks for.
		return ReasonGarbageCollected, nil
	case !listed:
		return ReasonKindNotListed, nil
	}

	id := orphan{keyOf(secret), secret.UID, rec.Owner.UID}
	seen := p.look(ctx, live.Owner{Owner: rec.Owner, Kind: kind})
	switch {
	case meta.IsNoMatchError(seen.err) || errors.Is(seen.err, live.ErrNotServed):
		p.forget(id)
		return ReasonKindNotServed, seen.err
	case seen.err != nil:
		if t, ok := p.since[id]; ok {
			p.next[id] = t
		}
		return ReasonOwnerReadFailed, seen.err
	case seen.alive && (seen.uid == rec.Owner.UID || rec.Reclaimable()):
		p.forget(id)
		return ReasonOwnerExists, nil
	}

	now := time.Now()
	if p.Now != nil {
		now = p.Now()
	}
	first, ok := p.since[id]
	if !ok {
		first = now
	}
	p.next[id] = first
	if minAge := cmp.Or(p.MinAge, 10*time.Minute); minAge > 0 && now.Sub(first) < minAge {
		return ReasonTooYoung, nil
	}
	return "", nil
}

func (p *sweep) forget(id orphan) {
	delete(p.since, id)
	delete(p.next, id)
}

func (p *sweep) look(ctx context.Context, owner live.Owner) sighting {
	seen, ok := p.owners[owner.Owner]
	if !ok {
		now, err := owner.Read(ctx, p.Live)
		if seen.err = err; now != nil {
			seen.uid, seen.alive = now.UID, now.DeletionTimestamp == nil
		}
		p.owners[owner.Owner] = seen
	}
	return seen
}
