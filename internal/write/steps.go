package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/plan"
)

var errAbsent = errors.New("does not exist")

// A task is what the steps need beside a planner.
type task struct {
	// values is what the planner declares, if anything. The Result has these keys.
	values *plan.Values
	// end, if set, also ends a stage.
	end *stageEnd
	// beforeWrite, if set, has to succeed before the write.
	beforeWrite func(context.Context, *live.OwnerCheck) error
}

var noValues = &plan.Values{}

// An attempt is a plan from a live read, for which the owner has been checked.
type attempt struct {
	plan.Plan
	stored plan.Secret
	exists bool
	owner  *live.OwnerCheck
}

// apply returns the cached Secret if it needs no change, and calls applyLive otherwise. It
// also calls applyLive during a rotation, because the caller acts on the stage and must not
// see a stale one.
func (t *Target) apply(ctx context.Context, planner plan.Planner, do task) (Result, error) {
	if do.end != nil {
		return t.applyLive(ctx, planner, do)
	}
	cached := t.Cached(ctx, t.key)
	if cached == nil {
		return t.applyLive(ctx, planner, do)
	}
	stored, err := plan.Parse(cached)
	if err != nil {
		return t.applyLive(ctx, planner, do)
	}
	p, err := planner(ctx, plan.Input{Owner: t.Owner, Stored: stored, Preview: true})
	if err != nil || !isSettled(&p) || do.values.Declared.ValidateAbsent(cached.Data) != nil || t.lacksMark(do.values, &stored) {
		return t.applyLive(ctx, planner, do)
	}
	res, err := t.resultOf(&p, &do.values.Declared, &stored)
	return res, t.Wrap(err)
}

// isSettled reports whether a plan leaves nothing to do or to report.
func isSettled(p *plan.Plan) bool {
	return p.Next == nil && p.Blocked == nil && p.Held == nil && len(p.Change.Stages) == 0
}

// applyLive plans from a live read and writes the result. It starts again if another writer
// changes the Secret first.
func (t *Target) applyLive(ctx context.Context, planner plan.Planner, do task) (res Result, _ error) {
	if err := t.validate(do); err != nil {
		return Result{}, err
	}
	err := live.Retry(func() error {
		a, err := t.planLive(ctx, planner, do, false)
		if err != nil {
			return err
		}
		written, err := t.write(ctx, do, a)
		if err == nil {
			res, err = t.finish(ctx, do, a, written)
		}
		return err
	})
	return res, t.Wrap(err)
}

func (t *Target) validate(do task) error {
	if err := plan.ValidateName(t.key); err != nil {
		return err
	}
	return t.Wrap(do.values.Declared.ValidateAbsent(nil))
}

// planLive reads the Secret, runs the planner, and enforces what the plan needs of the owner.
// Every plan that is written comes through here. The order matters: if the owner changes after the
// check, a writer that acts on the new owner makes our conditional write fail.
func (t *Target) planLive(ctx context.Context, planner plan.Planner, do task, preview bool) (*attempt, error) {
	in, err := t.read(ctx)
	if err != nil {
		return nil, err
	}
	in.Preview = preview
	if do.end != nil {
		// A lost race is retried only while the values are those that showed the stage.
		if in.NotFound != nil || !do.end.stillApplies(&in.Stored) {
			return nil, fmt.Errorf("it has %w", fault.ErrStale)
		}
		end := do.end.StageEnd
		in.End = &end
	}
	owner := t.checkOwner()
	for {
		p, planErr := planner(ctx, in)
		if err := owner.Require(ctx, p.Needs); err != nil {
			return nil, err
		}
		switch {
		case planErr == nil:
			return &attempt{p, in.Stored, in.NotFound == nil, owner}, nil
		case errors.Is(planErr, plan.ErrAskOwner):
			in.LiveOwner.Given = true
			in.LiveOwner.Object, err = owner.Read(ctx)
		case errors.Is(planErr, plan.ErrAskCopy):
			in.Copy.Given = true
			in.Copy.Object, err = t.readCopy(ctx)
		case errors.Is(planErr, plan.ErrCredentialLost) && owner.HasRead():
			err = cmp.Or(t.confirmVersion(ctx, in.Stored.ResourceVersion), planErr)
		default:
			err = planErr
		}
		if err != nil {
			return nil, err
		}
	}
}

func (t *Target) checkOwner() *live.OwnerCheck {
	check := t.CheckOwner(t.Owner)
	check.OnlyMarked = t.marking().onlyMarkedSince(t.Owner.Object.GetResourceVersion())
	return check
}

func (t *Target) read(ctx context.Context) (in plan.Input, _ error) {
	stored, err := t.Get(ctx, t.key)
	if apierrors.IsNotFound(err) {
		stored = &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.key.Namespace, Name: t.key.Name}}
		in.NotFound = fmt.Errorf("%w: %w", errAbsent, errors.Unwrap(err))
	} else if err != nil {
		return in, err
	}
	in.Owner = t.Owner
	in.Stored, err = plan.Parse(stored)
	return in, err
}

// confirmVersion returns ErrLostRace unless the Secret still has the resourceVersion, which is
// empty for an absent one. Another writer may have stored the first value and annotated the
// owner between our reads of the two, and then nothing is lost.
func (t *Target) confirmVersion(ctx context.Context, version string) error {
	now, err := t.Get(ctx, t.key)
	if err == nil && now.ResourceVersion != version || apierrors.IsNotFound(err) && version != "" {
		return fault.ErrLostRace
	}
	return client.IgnoreNotFound(err)
}

// write stores the plan's next version, and returns the API server's response. That is nil if the
// plan has nothing to write.
func (t *Target) write(ctx context.Context, do task, a *attempt) (written *corev1.Secret, err error) {
	if a.Next == nil {
		return nil, nil
	}
	if err := a.confirm(ctx, do); err != nil {
		return nil, err
	}
	if a.exists {
		written, err = t.Update(ctx, a.stored.Secret, a.Next.Secret)
	} else {
		written, err = t.Create(ctx, a.Next.Secret)
	}
	if err = live.AsRace(err, a.exists); errors.Is(err, fault.ErrLostRace) {
		t.Host.LostRace()
	}
	return written, live.NameVerb(err, &t.Owner, "secrets")
}

func (a *attempt) confirm(ctx context.Context, do task) error {
	for _, confirm := range a.Confirm {
		if err := confirm(ctx); err != nil {
			return err
		}
	}
	if do.beforeWrite == nil {
		return nil
	}
	return do.beforeWrite(ctx, a.owner)
}

// finish reports the write, annotates the owner, and builds the Result from the Secret that
// the API server returned. written is nil if there was no write.
func (t *Target) finish(ctx context.Context, do task, a *attempt, written *corev1.Secret) (_ Result, err error) {
	stored := a.stored
	if written != nil {
		t.Host.Wrote(ctx, t.Owner.Object, a.Change, written)
		if stored, err = a.Next.AsStored(written); err != nil {
			return Result{}, err
		}
	}
	if err := cmp.Or(t.markOwner(ctx, do.values, a, &stored), a.Blocked); err != nil {
		return Result{}, err
	}
	for _, stall := range a.Stalls {
		t.warnOfStall(ctx, t.Wrap(stall))
	}
	if plan.LeavesOutdated(a.Held) {
		return Result{}, a.Held
	}
	res, err := t.resultOf(&a.Plan, &do.values.Declared, &stored)
	if err != nil {
		return Result{}, err
	}
	res.Stored.live = true
	return res, a.Held
}
