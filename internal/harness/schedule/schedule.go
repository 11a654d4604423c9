// Package schedule describes what happens in a run as plain data, and generates
// and shrinks such descriptions. It runs nothing.
package schedule

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/state"
)

// A Schedule creates the sources and the owners, and then takes its steps. Any
// list of steps is valid: a step that does not apply does nothing. Its objects
// are shared between schedules, and are never modified.
type Schedule struct {
	Owners  []client.Object
	Sources []*corev1.Secret
	Steps   []Step
	// Twin says that the last owner is a copy of the first, which only AddTwin creates.
	Twin bool
	// Managed runs it under a manager, where a reconciler could be called directly.
	Managed bool
}

// A Step is one thing that the operator or someone else does.
type Step struct {
	Op      Op
	Owner   int              // the resource that it is about, as an index into Schedule.Owners
	Object  client.Object    // of Edit and Recreate
	Sources []*corev1.Secret // of EditSources, EmptySources, TakeNames, Notice and RaceSource
	Fault   Fault            // of Reconcile and Background
	Count   int              // of Progress; for DeleteOutput, which Secret
	Scope   LagScope         // of Lag
	Wait    time.Duration    // of Wait and Age
}

// An Op is a kind of step.
type Op int

// The operator's own steps.
const (
	Reconcile  Op = iota
	Background    // one pass of the periodic job
	Settle        // stop the faults, and reconcile until there is nothing to do
	Progress      // the first Count reconciles of Settle
	Stall         // Settle, while no workload rolls out
	Restart
	Lag
	CatchUp
	Collect // garbage
)

// The steps that change the world which the operator has to follow.
const (
	Edit Op = iota + Collect + 1
	Delete
	Recreate
	DropFinalizers
	Restore
	AddKeys
	EditSources
	DeleteSources
	DelaySources // delete the sources, and reconcile for a while without them
	EditOutside
	TakeNames // another owner has Secrets under names that the operator will use
	Wait
	RollOut
)

// Trials are steps after which most rules do not hold for a correct operator, or
// have nothing to add. A schedule has one at most, and a rule says which it checks.
const (
	Notice          Op = iota + RollOut + 1 // edit a source, and see whether a restart then finds work to do
	Touch                                   // another actor changes only metadata, of sources too
	AddEntries                              // another actor adds owner references and finalizers
	DeleteOutput                            // someone deletes one of the operator's Secrets
	EmptySources                            // a source is empty for a while
	LoseSources                             // the sources are deleted for good
	DeleteNamespace                         // of the first owner
	AddTwin                                 // a second owner is created beside the first
	Age                                     // a certificate's lifetime passes
)

// ChangesWorld reports whether the step is someone else's, and calls for work.
func (o Op) ChangesWorld() bool { return o >= Edit }

// Trial returns the schedule's trial, if it has one.
func (s Schedule) Trial() (Op, bool) {
	for _, st := range s.Steps {
		if st.Op >= Notice {
			return st.Op, true
		}
	}
	return AddTwin, s.Twin
}

// A Fault strikes the Nth call of its sort in one reconcile, counted from 1.
type Fault struct {
	Kind FaultKind
	N    int
}

// A FaultKind is what goes wrong with a call.
type FaultKind int

// The kinds of fault.
const (
	NoFault FaultKind = iota
	FailRead
	FailWrite
	LoseReply
	Crash
	TakeName   // counts creates of Secrets
	RaceSource // counts reads of sources
)

// Calls counts what one reconcile did, by the sorts that faults count.
type Calls struct{ Reads, Writes, SecretCreates, SourceReads int }

// Of returns how many calls a fault of that kind could strike.
func (c Calls) Of(kind FaultKind) int {
	switch kind {
	case FailRead:
		return c.Reads
	case TakeName:
		return c.SecretCreates
	case RaceSource:
		return c.SourceReads
	default:
		return c.Writes
	}
}

// Max returns the greater count of each sort.
func (c Calls) Max(d Calls) Calls {
	return Calls{max(c.Reads, d.Reads), max(c.Writes, d.Writes), max(c.SecretCreates, d.SecretCreates), max(c.SourceReads, d.SourceReads)}
}

// A Call is one read or write of a reconcile.
type Call struct {
	Write bool
	state.ID
	// Site is the same for calls that the same code makes for the same object.
	Site uint64
	// Own says that the object exists, and that the operator has made it.
	Own bool
}

// A LagScope is the kinds for which the cache lags. Each kind has its own
// informer, so one can lag while another is fresh.
type LagScope int

// The scopes.
const (
	LagSecrets LagScope = iota
	LagOthers
	LagAll
)

// Covers reports whether a kind is in the scope.
func (s LagScope) Covers(kind string) bool {
	return s == LagAll || (s == LagSecrets) == (kind == "Secret")
}

// With returns the schedule with other steps.
func (s Schedule) With(steps ...Step) Schedule {
	s.Steps = steps
	return s
}

// Then returns the schedule with more steps at its end.
func (s Schedule) Then(steps ...Step) Schedule { return s.With(slices.Concat(s.Steps, steps)...) }

// WithOwner returns the schedule in which owner i starts as obj.
func (s Schedule) WithOwner(i int, obj client.Object) Schedule {
	s.Owners = slices.Clone(s.Owners)
	s.Owners[i] = obj
	return s
}

// WithSourcesOf returns the schedule with the sources of another, which has the
// same sorts of step.
func (s Schedule) WithSourcesOf(other Schedule) Schedule {
	s.Sources, s.Steps = other.Sources, slices.Clone(s.Steps)
	for i := range s.Steps {
		s.Steps[i].Sources = other.Steps[i].Sources
	}
	return s
}

// Has reports whether any step is one of ops.
func (s Schedule) Has(ops ...Op) bool {
	return slices.ContainsFunc(s.Steps, func(st Step) bool { return slices.Contains(ops, st.Op) })
}

// Key is equal for schedules that take the same steps with the very same
// objects. It is valid for as long as the schedule is kept.
func (s Schedule) Key() string {
	var b strings.Builder
	sources := func(all []*corev1.Secret) {
		for _, source := range all {
			fmt.Fprintf(&b, "%p ", source)
		}
	}
	for _, owner := range s.Owners {
		fmt.Fprintf(&b, "%p ", owner)
	}
	sources(s.Sources)
	fmt.Fprint(&b, s.Managed)
	for _, st := range s.Steps {
		fmt.Fprintf(&b, ";%d %d %p %v %d %d %d ", st.Op, st.Owner, st.Object, st.Fault, st.Count, st.Scope, st.Wait)
		sources(st.Sources)
	}
	return b.String()
}
