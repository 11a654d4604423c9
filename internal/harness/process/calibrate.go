package process

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// longestPause is how long the first run is watched if it seems to have been cut
// short. It covers an operator that looks again once a minute.
const longestPause = 65 * time.Second

// A Calibration is what the first runs have shown.
type Calibration struct {
	// Plain is the run in which the samples are created.
	Plain *trace.Trace
	// Shared are the Secrets that the operator makes with no resource at all.
	Shared []state.ID
	// FixedPort says that only one copy of it can run at a time.
	FixedPort bool
}

// Calibrate watches the operator at length, and teaches its pauses to options.Pace.
// plan has owners and no steps. An error says why the operator cannot be checked.
func Calibrate(options Options, subject execute.Subject, plan schedule.Schedule, overlap bool) (Calibration, error) {
	options.Strict = true
	var c Calibration
	watch := func(patience time.Duration, ownerless bool) (*trace.Trace, error) {
		options, subject := options, subject
		options.Patience = patience
		subject.Driver, subject.Ownerless = options.NewDriver, ownerless
		return subject.Run(plan, trace.Ending, 0)
	}
	var bare *trace.Trace
	var err, bareErr error
	if overlap {
		var both sync.WaitGroup
		both.Go(func() { bare, bareErr = watch(options.Pace.Settle, true) })
		c.Plain, err = watch(2*options.Pace.Settle, false)
		both.Wait()
		c.FixedPort = errors.Is(errors.Join(err, bareErr), ErrPortInUse)
	}
	if !overlap || c.FixedPort && err != nil {
		c.Plain, err = watch(2*options.Pace.Settle, false)
	}
	if err == nil && (!overlap || errors.Is(bareErr, ErrPortInUse)) {
		bare, bareErr = watch(options.Pace.Settle, true)
	}
	if err != nil {
		return c, err
	}
	if bareErr == nil { // It may insist on a resource.
		c.Shared = createdSecrets(bare)
	}

	// What a restart makes it create, it may have been about to create anyway.
	subject.Driver = options.NewDriver
	restarted, err := subject.Run(plan.With(schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Restart}), trace.Ending, 0)
	if err != nil {
		return c, err
	}
	if lasting(restarted) > lasting(c.Plain) && 2*options.Pace.Settle < longestPause {
		if c.Plain, err = watch(longestPause, false); err != nil {
			return c, err
		}
	}
	options.Pace.learnOrder(created(c.Plain))
	return c, checkUsesSecrets(c.Plain)
}

// lasting counts the objects that a run ends with, but for those that a start may add to.
func lasting(t *trace.Trace) int {
	return len(slices.DeleteFunc(slices.Clone(t.Final), func(o state.Object) bool { return o.Kind == "Job" || o.Kind == "Pod" }))
}

// checkUsesSecrets reports a run from which no rule could learn anything.
func checkUsesSecrets(t *trace.Trace) error {
	cause := "wrote no Secret, and found none to read"
	switch {
	case len(createdSecrets(t)) > 0, len(t.Read) > 0:
		return nil
	case !t.TouchedSecret:
		cause = "never read or wrote a Secret"
	}
	var log []string
	for _, text := range trace.All[trace.Text](t) {
		if text.Medium == trace.Log && !strings.Contains(text.Text, "\n") { // The others repeat these.
			log = append(log, text.Text)
		}
	}
	return fmt.Errorf("the command %s. Check that it watches the samples' namespace, and that the manifests have all that it needs.%s",
		cause, t.Values().Scrub(tail(log)))
}

func createdSecrets(t *trace.Trace) []state.ID {
	return slices.DeleteFunc(created(t), func(id state.ID) bool { return id.Kind != "Secret" })
}

func created(t *trace.Trace) (ids []state.ID) {
	for _, w := range trace.All[trace.Write](t) {
		if w.ByOperator && w.Created && !slices.Contains(ids, w.ID) {
			ids = append(ids, w.ID)
		}
	}
	return ids
}
