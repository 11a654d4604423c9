// Package execute takes a schedule through a cluster, with a driver for the
// operator and actors for everyone else, and returns the trace. It checks no rule.
package execute

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/actor"
	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/driver"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Subject is the operator and its surroundings.
type Subject struct {
	Server *cluster.Server
	// Driver returns the driver for one run. needsQueue says that the schedule
	// is about when the operator itself asks for a reconcile.
	Driver func(w driver.World, owners []state.ID, needsQueue bool) driver.Driver
	// Isolate calls a run where its time is simulated. Nil means real time.
	Isolate func(run func() error) error
	// Start is the simulated time at which runs begin.
	Start time.Time
	// Objects returns what exists beforehand, given the first owner's namespace.
	Objects func(namespace string) ([]Object, error)
	// Samples are the owners as their manifests have them, or nil if they are drawn.
	Samples []client.Object
	// RollOut says whether workloads make progress.
	RollOut    bool
	Invariants []Invariant
	// Process says that the operator is a program of its own. Its clock cannot be
	// moved, and neither the end of a reconcile nor its result can be seen.
	Process bool
	// RestartAtEnd has it restarted before the final state is taken, so that work
	// which waits for one of its timers gets done.
	RestartAtEnd bool
	// Ownerless creates none of the owners.
	Ownerless bool

	// The rest may be nil, and mean what they do in secrettest.Subject.
	Background  func(driver.Env) func(context.Context) error
	Retained    func(*corev1.Secret) bool
	Probe       func() map[string][]byte
	Reset       func()
	EditOutside func()
}

// An Object exists before the owners do. Origin names it in an error.
type Object struct {
	client.Object
	Origin string
}

// An Invariant is a rule of the author's.
type Invariant struct {
	Name    string
	Settled bool
	Check   func(context.Context, client.Reader) error
}

// A run is one schedule on one empty cluster.
type run struct {
	*Subject
	driver.World
	ctx    context.Context
	plan   schedule.Schedule
	last   trace.Phase
	driver driver.Driver
	actors *actor.Actors

	background func(context.Context) error
	results    map[driver.Task]outcome // of each task's last reconcile
	step       int                     // index of the current one
	edits      trace.Mark              // where the schedule's edits begin
	lifeBegan  int                     // the cluster's changes when an owner was last created
	excused    map[state.ID]string     // restored, and perhaps never wanted again
	lost       *cluster.Stored         // the Secret that DeleteOutput deleted
	lostAt     trace.Mark
	taken      []schedule.Op // the steps so far
	gated      bool          // its reconciles wait for the schedule
	surveying  bool          // the calls of each reconcile are wanted
	midway     bool          // it has reconciled since it last settled
	restless   bool          // it has failed to settle before
	trace      trace.Trace

	mu  sync.Mutex
	err error // a fault of the subject's setup or of the server, not of the operator
}

// Run takes the schedule through a new cluster, up to the end of the last phase.
// Runs that are compared need different variants.
func (s *Subject) Run(plan schedule.Schedule, last trace.Phase, variant int) (*trace.Trace, error) {
	r := &run{Subject: s, ctx: context.Background(), plan: plan, last: last, excused: map[state.ID]string{}}
	r.World = driver.World{Clock: &driver.Clock{Real: s.Isolate == nil, Shared: s.Process}, Record: &trace.Recorder{}, Log: logr.Discard()}
	if last == trace.Deletion {
		r.Log = driver.Logger(r.Record)
	}
	play := func() error { return r.play(variant) }
	var err error
	if s.Isolate == nil {
		err = driver.Try(play)
	} else {
		err = s.Isolate(play)
	}
	if err != nil { // The run may be stuck, and still going.
		return nil, masked{r.Record.Close(trace.Trace{}).Values().Scrub(err.Error()), err}
	}
	return r.Record.Close(r.trace), nil
}

// A masked is an error with no Secret's value in its text.
type masked struct {
	text  string
	cause error
}

func (e masked) Error() string        { return e.text }
func (e masked) Is(target error) bool { return errors.Is(e.cause, target) }

func (r *run) play(variant int) (err error) {
	if !r.Clock.Real {
		r.Clock.Advance(time.Until(r.Start))
	}
	// What derives from the time must differ between variants, as it would in life.
	if !r.Process { // Its runs are started a second apart.
		r.Clock.Advance(time.Duration(variant) * time.Second)
	}
	if r.Cluster, err = r.Server.Open(r.ctx, variant, r.Clock.Now, r.Record); err != nil {
		return fmt.Errorf("opening the cluster: %w", err)
	}
	defer driver.Inhabit(r.World)()
	if r.checksInvariants() {
		r.Cluster.AfterWrite = func(reader client.Reader) { r.checkInvariants(reader, false) }
	}
	for _, owner := range r.plan.Owners {
		r.trace.Owners = append(r.trace.Owners, state.IDOf(owner))
	}
	r.driver = r.Driver(r.World, r.trace.Owners, r.plan.Managed || r.plan.Has(schedule.Notice))
	defer func() {
		r.must(r.driver.Stop())
		r.must(r.Cluster.Close())
		err = r.failure()
	}()
	for phase, play := range []func(){r.populate, r.takeSteps, r.finish, r.idle, r.deleteOwners} {
		if trace.Phase(phase) > r.last || r.stopped() {
			break
		}
		r.Record.Enter(trace.Phase(phase))
		play()
	}
	return nil
}

// must stops the run if a call that the harness itself made has failed.
func (r *run) must(err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.err = err
	}
	return err == nil
}

func (r *run) failure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.err
}

func (r *run) stopped() bool { return r.failure() != nil }

// populate creates what exists before the operator first runs.
func (r *run) populate() {
	r.actors = &actor.Actors{Ctx: r.ctx, Cluster: r.Cluster, Record: r.Record, Owners: r.trace.Owners, Samples: r.Samples}
	if r.Reset != nil {
		r.Reset()
	}
	objects, err := r.Objects(r.trace.Owners[0].Namespace)
	r.must(err)
	for _, obj := range objects {
		r.must(r.actors.Provide(obj.Object, obj.Origin))
	}
	for _, source := range r.plan.Sources {
		_, err := r.actors.EditSource(source)
		r.must(err)
	}
	for i, owner := range r.plan.Owners {
		if !r.Ownerless && (!r.plan.Twin || i < len(r.plan.Owners)-1) {
			r.must(r.actors.Create(i, owner))
		}
	}
	r.observeOutside(false)
	r.edits = r.Record.Mark()
}

func (r *run) observeOutside(byOperator bool) {
	if r.Probe != nil {
		r.Cluster.ObserveOutside(r.Probe(), byOperator)
	}
}

func (r *run) takeSteps() {
	r.restart(nil)
	for i, st := range r.plan.Steps {
		if r.step = i; !r.stopped() {
			r.take(st)
		}
	}
	if r.last == trace.Steps {
		r.takeFinal()
	}
}

// restart starts a new process, whose cache is up to date. It calls meanwhile,
// if that is not nil, while none runs.
func (r *run) restart(meanwhile func()) {
	r.must(r.driver.Stop())
	r.Cluster.CatchUp()
	if meanwhile != nil {
		meanwhile()
	}
	r.Cluster.Revive()
	r.results = map[driver.Task]outcome{}
	r.Record.Count(func(s *trace.Stats) { s.Starts++ })
	r.Record.Add(trace.Restarted{})
	mark := r.Record.Mark()
	if r.stopped() || !r.must(r.driver.Start()) {
		return
	}
	// What it makes before any reconcile, such as a signing key, belongs to no owner.
	r.gated = r.gated || len(r.driver.Tasks()) > 0
	for _, w := range trace.Since[trace.Write](r.Record, mark) {
		if r.gated && w.Created {
			r.Cluster.Disown(w.ID)
		}
	}
	if r.Background == nil {
		return
	}
	if err := driver.Try(func() error { r.background = r.Background(r.driver.Env()); return nil }); err != nil {
		r.must(fmt.Errorf("calling Subject.Background: %w", err))
	}
}

// pass lets time pass, and reports whether that took a restart.
func (r *run) pass(span time.Duration) (restarted bool) {
	if r.stopped() || r.driver.Pass(span) {
		return false
	}
	r.restart(func() { r.Clock.Advance(span) })
	return true
}

// checksInvariants is false for a trial, which no author can be expected to allow for.
func (r *run) checksInvariants() bool {
	trial, ok := r.plan.Trial()
	return r.last == trace.Deletion && len(r.Invariants) > 0 && (!ok || trial == schedule.Notice)
}

func (r *run) checkInvariants(reader client.Reader, settled bool) {
	for _, invariant := range r.Invariants {
		if invariant.Settled && !settled {
			continue
		}
		r.Record.Count(func(s *trace.Stats) {
			if s.Invariants == nil {
				s.Invariants = map[string]int{}
			}
			s.Invariants[invariant.Name]++
		})
		var broken error
		if err := driver.Try(func() error { broken = invariant.Check(r.ctx, reader); return nil }); err != nil {
			r.must(fmt.Errorf("checking the invariant %q: %w", invariant.Name, err))
		}
		if broken != nil {
			r.Record.Add(trace.Violation{Invariant: invariant.Name, Err: broken.Error()})
		}
	}
}
