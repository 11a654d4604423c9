// Package schedule describes the steps of a run as plain data, and generates and shrinks
// such schedules. Package execute runs them.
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

// A Schedule lists the sources and owners to create, and the steps to take afterwards. Any
// list of steps is valid, because a step that does not apply does nothing.
//
// The objects are read-only, because schedules share them.
type Schedule struct {
	Owners  []client.Object
	Sources []*corev1.Secret
	Steps   []Step
	// Twin means that the last owner is a copy of the first. Only an AddTwin step creates
	// it.
	Twin bool
	// Managed forces the run to use a manager, even if the reconciler could be called
	// directly.
	Managed bool
	// Enforced makes the server refuse what the operator's role lacks, other than the permissions
	// in Spared. Otherwise such a request is only recorded.
	Enforced bool     `json:"-"`
	Spared   []string `json:"-"`
}

// A Step is one thing that the operator or someone else does.
type Step struct {
	Op      Op
	Owner   int              // the index into Schedule.Owners of the resource concerned
	Object  client.Object    // another version of that owner
	Sources []*corev1.Secret // other versions of sources; for TakeNames, the Secret to take
	Fault   Fault            // for Reconcile and Background
	// Count is for Progress. For DeleteOutput and EmptyOutput it is the index of the Secret, and for
	// Premake one more than that of the Secret to leave empty. A Notice with 1 first ends the watches.
	Count int
	Scope LagScope      // for Lag
	Wait  time.Duration // for Wait, Age and Expire
}

// A Fault affects the Nth matching call in one reconcile. N starts at 1.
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
	TakeName   // N counts creates of Secrets
	RaceSource // N counts reads of sources
)

// Calls counts the calls of one reconcile, in the categories that faults apply to.
type Calls struct{ Reads, Writes, SecretCreates, SourceReads int }

// Of returns the number of calls that a fault of the given kind could affect.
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

// Max returns the greater count in each category.
func (c Calls) Max(d Calls) Calls {
	return Calls{max(c.Reads, d.Reads), max(c.Writes, d.Writes), max(c.SecretCreates, d.SecretCreates), max(c.SourceReads, d.SourceReads)}
}

// A Call is one read or write of a reconcile.
type Call struct {
	Write bool
	state.ID
	// Site is the same for calls that the same code makes for the same object.
	Site uint64
	// Own means that the object exists and that the operator created it.
	Own bool
}

// A LagScope selects the kinds for which the cache lags. Each kind has its own informer, so
// one can lag while another is up to date.
type LagScope int

// The values of LagScope.
const (
	LagSecrets LagScope = iota
	LagOthers
	LagAll
	// LagBack restarts the operator, whose cache of all but Secrets then goes back to the moment
	// at which an owner's deletion began.
	LagBack
)

// Covers reports whether a kind is in the scope.
func (s LagScope) Covers(kind string) bool {
	return s == LagAll || (s == LagSecrets) == (kind == "Secret")
}

// With returns a copy of the schedule with its steps replaced.
func (s Schedule) With(steps ...Step) Schedule {
	s.Steps = steps
	return s
}

// Then returns a copy of the schedule with steps appended.
func (s Schedule) Then(steps ...Step) Schedule { return s.With(slices.Concat(s.Steps, steps)...) }

// WithOwner returns a copy of the schedule in which owner i starts as obj.
func (s Schedule) WithOwner(i int, obj client.Object) Schedule {
	s.Owners = slices.Clone(s.Owners)
	s.Owners[i] = obj
	return s
}

// WithSourcesOf returns a copy of the schedule that uses the sources of other. Both
// schedules must have the same kinds of step in the same order.
func (s Schedule) WithSourcesOf(other Schedule) Schedule {
	s.Sources = other.Sources
	s.Steps = slices.Clone(s.Steps)
	for i := range s.Steps {
		s.Steps[i].Sources = other.Steps[i].Sources
	}
	return s
}

// Has reports whether any step is one of ops.
func (s Schedule) Has(ops ...Op) bool {
	return slices.ContainsFunc(s.Steps, func(st Step) bool { return slices.Contains(ops, st.Op) })
}

// Key returns a string that is equal for schedules with the same steps and the same object
// pointers. It is only valid while the schedule is reachable, because it contains
// addresses.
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
	fmt.Fprint(&b, s.Managed, s.Enforced, s.Spared)
	for _, st := range s.Steps {
		fmt.Fprintf(&b, ";%d %d %p %v %d %d %d ", st.Op, st.Owner, st.Object, st.Fault, st.Count, st.Scope, st.Wait)
		sources(st.Sources)
	}
	return b.String()
}
