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
	"github.com/secretkit/secretkit/internal/own"
	"github.com/secretkit/secretkit/internal/record"
)

// Sweeper deletes orphaned Secrets outside their owner's namespace or cluster, which the garbage
// collector cannot delete. Pass it to mgr.Add, and it runs on the leader only. Do not copy a
// Sweeper or change its fields once it is in use.
type Sweeper struct {
	// Client deletes Secrets.
	Client client.Client
	// Live must read from the API server. Pass mgr.GetAPIReader().
	Live client.Reader
	// Owners lists the kinds of owner whose Secrets may be deleted.
	Owners []client.Object
	// MinAge is how long the Sweeper must see a Secret orphaned before deleting it. The delay
	// gives a restored owner time to take the Secret back. It starts again when the operator
	// restarts. Zero means 10 minutes, and a negative value means no delay.
	MinAge time.Duration
	// DeletingOwners also counts a Secret as orphaned while its owner is being deleted, so
	// that a stuck finalizer does not keep a credential forever. Set it only if no finalizer
	// on the owner needs the Secrets for longer than MinAge.
	DeletingOwners bool

	// Namespaces limits where the Sweeper looks for Secrets. Empty means all namespaces.
	Namespaces []string
	// DryRun reports what would be deleted, and deletes nothing.
	DryRun bool
	// Interval is the pause between sweeps. Zero or less means 5 minutes.
	Interval time.Duration
	// Jitter lengthens each pause by up to this fraction of Interval. Zero means 0.2, and a
	// negative value means no jitter.
	Jitter float64
	// Now is the clock for MinAge. Nil means time.Now.
	Now func() time.Time
	// OnSweep, if set, is called with the result of each sweep that Start runs.
	OnSweep func(Report, error)

	mu            sync.Mutex
	orphanedSince map[orphan]time.Time
}

// An orphan identifies a Secret together with its owner. If the Secret is replaced or gets a
// new owner, it is a different orphan and MinAge starts again.
type orphan struct {
	key           client.ObjectKey
	secret, owner types.UID
}

// NeedLeaderElection returns true, so that only the leader runs the Sweeper.
func (s *Sweeper) NeedLeaderElection() bool { return true }

// Start sweeps immediately and then at each interval, until ctx is done. It returns an error
// only if the Sweeper is misconfigured. It logs other failures and retries in the next sweep.
func (s *Sweeper) Start(ctx context.Context) error {
	if _, err := s.kinds(); err != nil {
		return err
	}
	logger := log.FromContext(ctx).WithName("sweeper")
	if cluster := s.secrets().Cluster(); cluster != "" {
		logger = logger.WithValues("cluster", cluster)
	}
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

// Sweep lists the metadata of the Secrets that have [Label], and deletes those that it has
// seen orphaned for MinAge. A Secret is orphaned if the API server shows that its owner is
// gone. It is also orphaned if the owner was recreated with another UID, unless the Secret was
// written with Reclaim. An owner that waits for a finalizer is not gone; see DeletingOwners.
//
// When in doubt, Sweep keeps a Secret and gives the reason in the report. A failure for one
// Secret is also in the report, and does not stop the sweep. An error means that Sweep could
// not see every Secret. The report then covers the Secrets that it saw.
func (s *Sweeper) Sweep(ctx context.Context) (Report, error) {
	kinds, err := s.kinds()
	if err != nil {
		return Report{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()

	pass := sweep{Sweeper: s, kinds: kinds, owners: map[record.Owner]ownerState{}, next: map[orphan]time.Time{}}
	found := scan{check: func(secret *metav1.ObjectMeta) (Reason, error) { return pass.check(ctx, secret) }}
	err = found.list(ctx, s.Live, s.Namespaces, labelled())
	for _, secret := range found.unwanted {
		// Read the owner again, because it may have been restored during the list.
		clear(pass.owners)
		switch reason, err := pass.check(ctx, secret); {
		case reason != "":
			found.report.keep(secret, reason, err)
		case s.DryRun:
			found.report.Deleted = append(found.report.Deleted, keyOf(secret))
		default:
			_ = found.delete(ctx, s.secrets(), secret) // The report has the error.
		}
	}
	// Keep the timers for namespaces that could not be listed, because nothing new is known
	// about their Secrets.
	for o, t := range s.orphanedSince {
		if slices.Contains(found.unlisted, metav1.NamespaceAll) || slices.Contains(found.unlisted, o.key.Namespace) {
			pass.next[o] = t
		}
	}
	s.orphanedSince = pass.next
	return found.report, cmp.Or(err, ctx.Err())
}

func (s *Sweeper) secrets() live.Secrets { return live.Secrets{Client: s.Client, Live: s.Live} }

func (s *Sweeper) kinds() (map[schema.GroupKind]schema.GroupVersionKind, error) {
	if err := cmp.Or(live.CheckClients(s.Client, s.Live), checkNamespaces(s.Namespaces)); err != nil {
		return nil, fmt.Errorf("sweeper: %w", err)
	}
	if len(s.Owners) == 0 {
		return nil, fault.Invalid.Errorf("sweeper: field Owners is empty; list the kinds whose Secrets it may sweep")
	}
	kinds := map[schema.GroupKind]schema.GroupVersionKind{}
	for _, owner := range s.Owners {
		kind, err := kindOf(owner, s.secrets().Home().Client.Scheme())
		if err != nil {
			return nil, fmt.Errorf("sweeper: field Owners: %w", err)
		}
		kinds[kind.GroupKind()] = kind
	}
	return kinds, nil
}

// A sweep is the state of one call to Sweep.
type sweep struct {
	*Sweeper
	kinds map[schema.GroupKind]schema.GroupVersionKind
	// owners caches the reads of owners. The key includes the UID, because a read made before
	// an owner was created says nothing about that owner.
	owners map[record.Owner]ownerState
	next   map[orphan]time.Time
}

// An ownerState is the result of reading an owner by name from the API server.
type ownerState struct {
	uid    types.UID
	exists bool
	err    error
}

// check returns the reason to keep a Secret, or "" if it should be deleted.
func (p *sweep) check(ctx context.Context, secret *metav1.ObjectMeta) (Reason, error) {
	rec, reason, err := inspect(secret)
	kind, listed := p.kinds[rec.Owner.GroupKind()]
	switch {
	case rec.Owned() && !p.secrets().IsHomeOf(rec.Owner):
		return ReasonOtherHome, nil
	case reason != "":
		return reason, err
	case rec.Owner.UID == "":
		return ReasonUIDMissing, nil
	case rec.Owner.Reaches(secret.Namespace) || len(secret.OwnerReferences) > 0:
		// This includes a Secret whose reference was removed by --cascade=orphan.
		return ReasonGarbageCollected, nil
	case !listed:
		return ReasonKindNotListed, nil
	}

	id := orphan{keyOf(secret), secret.UID, rec.Owner.UID}
	seen := p.readOwner(ctx, own.Owner{Owner: rec.Owner, Kind: kind})
	switch {
	case meta.IsNoMatchError(seen.err) || errors.Is(seen.err, live.ErrNotServed):
		p.forget(id)
		return ReasonKindNotServed, seen.err
	case seen.err != nil:
		if t, ok := p.orphanedSince[id]; ok {
			p.next[id] = t
		}
		return ReasonOwnerReadFailed, seen.err
	case seen.exists && (seen.uid == rec.Owner.UID || rec.Reclaimable()):
		p.forget(id)
		return ReasonOwnerExists, nil
	}

	now := time.Now()
	if p.Now != nil {
		now = p.Now()
	}
	first, ok := p.orphanedSince[id]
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
	delete(p.orphanedSince, id)
	delete(p.next, id)
}

func (p *sweep) readOwner(ctx context.Context, owner own.Owner) ownerState {
	seen, ok := p.owners[owner.Owner]
	if !ok {
		now, err := p.secrets().CheckOwner(owner).Read(ctx)
		seen.err = err
		if now != nil {
			seen.uid = now.UID
			seen.exists = now.DeletionTimestamp == nil || !p.DeletingOwners
		}
		p.owners[owner.Owner] = seen
	}
	return seen
}
