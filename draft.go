package secretkit

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

// A planner fills in a draft with what should be stored. It makes no writes.
type planner func(context.Context, *draft) error

// A draft holds a Secret as it was read, and the next version that a planner builds from
// it.
type draft struct {
	owner ownerCheck
	// stored may belong to the cache, so a planner must replace the maps and slices in next
	// instead of modifying them.
	stored    *corev1.Secret
	storedRec record.Record
	notFound  error     // set if the Secret does not exist; stored is then empty
	preview   bool      // no generator may run
	stageEnd  *stageEnd // nil unless the call ends a stage

	next        corev1.Secret
	rec         record.Record
	recDirty    bool                     // rec has yet to be written to next
	overwritten []record.Overwrite       // written together with rec
	origins     map[string]record.Origin // written together with rec
	needsWrite  bool
	decision    policy.Decision
	clashes     []metadata.Clash
	takesOver   bool // the owner takes over the Secret, or stops retaining it
	recreates   bool // next replaces a Secret that is, or will be, deleted
	reads       staging.Reads
	witnesses   []string // the owner's annotations that show a loss
	// held is the error of the entries that failed, and keep their stored values. The others
	// are still written.
	held error
	// dataBlocked is the reason why the data cannot be updated. The metadata is still
	// updated.
	dataBlocked error
	// confirm, if set, has to succeed before the write.
	confirm func(context.Context) error

	scratch policy.State
}

// drafts is a pool for the cached path, where allocation is most of the cost.
var drafts = sync.Pool{New: func() any { return new(draft) }}

func cachedDraft(owner live.Owner, cached *corev1.Secret) *draft {
	d := drafts.Get().(*draft)
	d.owner.Owner = owner
	d.stored = cached
	d.preview = true
	return d
}

// release returns d to the pool. A Result holds no pointer into d, so it remains valid.
func (d *draft) release() {
	*d = draft{scratch: d.scratch}
	drafts.Put(d)
}

// startFrom resets the draft to plan from stored.
func (d *draft) startFrom(stored *corev1.Secret) (err error) {
	d.storedRec, err = record.Read(stored)
	d.stored = stored
	d.next = *stored
	d.rec = d.storedRec
	d.origins = record.Origins(stored)
	return err
}

func (d *draft) runPlanner(ctx context.Context, plan planner) error {
	if err := d.startFrom(d.stored); err != nil {
		return err
	}
	if err := plan(ctx, d); err != nil || !d.recDirty {
		return err
	}
	d.needsWrite = true
	return record.WriteAll(&d.next, d.rec, d.origins, d.overwritten)
}

// undecided reports whether a preview skipped values that have yet to be generated.
func (d *draft) undecided() bool { return d.decision.Data == nil && d.decision.Changed() }

func (d *draft) storedIsImmutable() bool { return isImmutable(d.stored) }

func isImmutable(s *corev1.Secret) bool { return s.Immutable != nil && *s.Immutable }
