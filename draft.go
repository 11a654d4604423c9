package secretkit

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/policy"
)

// A planner says in a draft what should be stored. It writes nothing.
type planner func(context.Context, *draft) error

// A draft is one read of a Secret, and the next version that a planner makes of it.
type draft struct {
	owner ownerCheck
	// stored may be the cache's own, so a planner replaces what it changes in next.
	stored  *corev1.Secret
	before  record.Record
	absent  error // says that there is no Secret, and stored is a blank
	preview bool  // no generator may run
	move    *move // nil unless a stage is to end

	next        corev1.Secret
	rec         record.Record
	dirty       bool                     // rec has yet to be written to next
	overwritten []record.Overwrite       // goes with it
	origins     map[string]record.Origin // likewise
	writes      bool
	decision    policy.Decision
	clashes     []metadata.Clash
	takes       bool // the owner gains the Secret, or ceases to retain it
	recreates   bool // next takes the place of a Secret that is, or will be, deleted
	copied      copied
	// blocked says why the data cannot follow. The metadata still does.
	blocked error
	// confirm, if set, has to succeed before the write.
	confirm func(context.Context) error

	scratch policy.State
}

// drafts serves the cached path, where allocation is most of the cost.
var drafts = sync.Pool{New: func() any { return new(draft) }}

func cachedDraft(owner live.Owner, cached *corev1.Secret) *draft {
	d := drafts.Get().(*draft)
	d.owner.Owner, d.stored, d.preview = owner, cached, true
	return d
}

// release may be called once a Result is made: that points to nothing in d.
func (d *draft) release() {
	*d = draft{scratch: d.scratch}
	drafts.Put(d)
}

// startFrom makes stored the version to plan from.
func (d *draft) startFrom(stored *corev1.Secret) (err error) {
	d.before, err = record.Read(stored)
	d.stored, d.next, d.rec, d.origins = stored, *stored, d.before, record.Origins(stored)
	return err
}

func (d *draft) fill(ctx context.Context, plan planner) error {
	if err := d.startFrom(d.stored); err != nil {
		return err
	}
	if err := plan(ctx, d); err != nil || !d.dirty {
		return err
	}
	d.writes = true
	return record.WriteAll(&d.next, d.rec, d.origins, d.overwritten)
}

// undecided reports whether a preview has passed over values that are yet to be made.
func (d *draft) undecided() bool { return d.decision.Data == nil && d.decision.Changed() }

func (d *draft) frozen() bool { return isImmutable(d.stored) }

func isImmutable(s *corev1.Secret) bool { return s.Immutable != nil && *s.Immutable }
