package rotation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/internal/decide"
	"github.com/secretkit/secretkit/internal/fault"
	planner "github.com/secretkit/secretkit/internal/plan"
	"github.com/secretkit/secretkit/internal/record"
	"github.com/secretkit/secretkit/internal/staging"
	"github.com/secretkit/secretkit/internal/stamp"
	"github.com/secretkit/secretkit/internal/write"
	"github.com/secretkit/secretkit/policy"
)

// ErrStalled means that a gate has held a stage for longer than [Plan.StallAfter]. Both values stay
// valid, and the rotation goes on as soon as the gate opens. Package outcome gives it the reason
// RotationStalled.
var ErrStalled = fault.Stalled.Errorf("has stalled")

// Drive moves the rotation of key on by at most one stage. Call it in every reconcile, after
// Ensure and after stamping the workloads. For a group or a CA, pass any of its keys.
//
//  1. It checks res against the API server, and returns [secretkit.ErrStale] if a value has changed.
//  2. It calls Accept.
//  3. During a rotation it asks the gates of the stage. If all are open, it ends the stage, and res
//     is out of date. The next reconcile stamps the workloads, or revokes the old value.
//
// While a gate is closed, Drive returns no error until the stage has stalled. It then returns
// [ErrStalled], logs an error and records a Warning event. Waiting for a known time is never a stall.
//
// Requeue by the status's RecheckAt, also after an error. Between rotations, Drive makes one
// request, or none if Accept is nil.
func Drive(ctx context.Context, res secretkit.Result, key string, plan Plan) (Status, error) {
	s := &stage{content: stamp.ContentOf(res), now: cmp.Or(plan.Now, time.Now()).UTC()}
	stored := s.content.Stored
	if stored == nil {
		return Status{}, errEmptyResult
	}
	var err error
	if s.Progress, err = stored.Progress(key); err != nil {
		return Status{RecheckAt: res.RecheckAt}, err
	}
	s.values = valuesOf(res, s.Keys)
	if err := plan.validate(); err != nil {
		return statusOf(key, &s.Progress), s.wrap(key, err)
	}
	inProgress := res.Rotation(key).Stage
	if plan.Accept != nil || inProgress != "" {
		if err := s.refresh(ctx, key); err != nil {
			return Status{RecheckAt: s.DueAt}, err
		}
	}
	if inProgress == "" {
		status, err := statusOf(key, &s.Progress), s.accept(ctx, &plan)
		if err != nil {
			status.WaitingFor = notAccepted
		}
		return status, s.wrap(key, err)
	}
	if s.Stage != string(inProgress) { // Someone has removed the annotation since Ensure wrote it.
		return Status{RecheckAt: s.now}, stored.Wrap(secretkit.ErrStale)
	}

	s.begin()
	s.gates = plan.gatesOf(inProgress, s.When.Window)
	h, err := s.holdOf(ctx, &plan)
	if err = s.wrap(key, err); h.why != "" {
		return s.keepWaiting(ctx, key, h, err, cmp.Or(plan.StallAfter, staging.StallAfter))
	}
	next, err := s.content.Stored.EndStage(ctx, decide.StageEnd{Key: key, Driven: true})
	if err != nil {
		return s.keepWaiting(ctx, key, hold{why: "the stage cannot be ended"}, err, cmp.Or(plan.StallAfter, staging.StallAfter))
	}
	progress, err := next.Stored.Progress(key)
	status := statusOf(key, &progress)
	status.RecheckAt = s.now.Add(time.Second)
	return status, err
}

// refresh confirms the values, and takes what people and earlier calls have noted since they were read.
func (s *stage) refresh(ctx context.Context, key string) error {
	fresh, err := s.content.Stored.Refreshed(ctx)
	if err == nil {
		s.content.Stored = fresh
		s.Progress, err = fresh.Progress(key)
	}
	return err
}

const notAccepted = "the servers have not been updated, and may still accept an old value"

func (s *stage) accept(ctx context.Context, plan *Plan) error {
	if plan.Accept == nil {
		return nil
	}
	if err := s.values.redactError(plan.Accept(ctx, s.values())); err != nil {
		return fmt.Errorf("updating the servers: %w", err)
	}
	return nil
}

// holdOf returns what keeps the stage from ending. With an error, that is never nothing.
func (s *stage) holdOf(ctx context.Context, plan *Plan) (hold, error) {
	if err := s.accept(ctx, plan); err != nil {
		return hold{why: notAccepted}, err
	}
	switch {
	case s.Abandon && s.Stage == string(policy.Published):
		return hold{why: "it is too late to abandon it, and the annotation " + record.AbandonAnnotation + " has to be removed"}, planner.ErrTooLateToAbandon
	case s.Force:
		return hold{}, nil
	}
	if err := s.checkGates(plan.Accept != nil); err != nil {
		return hold{why: "the controller's plan is unsafe"}, err
	}
	return s.askGates(ctx)
}

// keepWaiting stores the wait and reports it. cause is nil if a gate is simply closed.
func (s *stage) keepWaiting(ctx context.Context, key string, h hold, cause error, stallAfter time.Duration) (Status, error) {
	if errors.Is(cause, secretkit.ErrStale) || errors.Is(cause, fault.ErrOwnerGone) || ctx.Err() != nil {
		return Status{RecheckAt: s.DueAt}, cmp.Or(cause, ctx.Err())
	}
	status := statusOf(key, &s.Progress)
	status.WaitingFor = h.why
	recheckAt, stalled := s.note(h, stallAfter)
	status.RecheckAt = staging.Earliest(status.RecheckAt, recheckAt)
	logr.FromContextOrDiscard(ctx).V(1).Info("A rotation is waiting", "secret", s.content.Name, "rotation", s.Name, "stage", s.Stage, "cause", h.why)

	errs := []error{cause}
	if !s.wait.Equal(s.Wait) {
		// A caller that ignores ErrStale must not miss the cause.
		if err := s.content.Stored.SetWait(ctx, &s.Progress, s.wait); cause == nil || !errors.Is(err, secretkit.ErrStale) {
			errs = append(errs, err)
		}
	}
	if stalled {
		stall := s.stallError(h, cause == nil)
		s.content.Stored.WarnOfStall(ctx, stall)
		errs = append(errs, stall)
	}
	return status, errors.Join(errs...)
}

func (s *stage) stallError(h hold, canForce bool) error {
	err := fmt.Errorf("rotation %s %w in the stage %s, waiting since %s: %s", s.Name, ErrStalled, s.Stage, s.wait.Held.Format(time.RFC3339), h.why)
	if !h.until.IsZero() {
		err = fmt.Errorf("rotation %s %w in the stage %s: an earlier gate keeps closing, and has restarted a timer %d times", s.Name, ErrStalled, s.Stage, s.wait.Restarts)
	}
	if secret := s.content.Stored.Secret(); canForce {
		err = fmt.Errorf("%w; to end the stage regardless, run: kubectl annotate --overwrite -n %s secret %s %s=%s/%s",
			err, secret.Namespace, secret.Name, record.ForceAnnotation, s.Name, s.Stage)
	}
	return s.content.Stored.Wrap(err)
}

func (s *stage) wrap(key string, err error) error {
	if err == nil {
		return nil
	}
	return s.content.Stored.Wrap(fmt.Errorf("key %q: %w", key, err))
}

func statusOf(key string, p *write.Progress) Status {
	timeOf := func(t time.Time) *metav1.Time {
		if t.IsZero() {
			return nil
		}
		return &metav1.Time{Time: t.UTC()}
	}
	status := Status{Key: key, Name: p.Name, Reason: policy.Reason(p.Reason), Since: timeOf(p.Since), AbandonedAt: timeOf(p.AbandonedAt), RecheckAt: p.DueAt}
	switch wait := p.Postponed; {
	case p.Stage != "" && p.Stage != record.Pending:
		status.Stage = policy.Stage(p.Stage)
	case wait.Paused:
		status.WaitingFor = "the last rotation was abandoned, and no other starts by itself before " + wait.Until.UTC().Format(time.RFC3339)
	case !wait.Until.IsZero():
		status.WaitingFor = windowOpensAt(wait.Until)
	}
	return status
}
