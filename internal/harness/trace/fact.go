package trace

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// A Fact is one of the types in this file.
type Fact interface{ fact() }

// A Write is a new stored version of an object, or of the outside store.
type Write struct {
	state.ID
	ByOperator bool
	Verb       string // of the operator's call
	Collected  bool   // by the garbage collector
	Diff       []state.Difference
	UID        string
	Created    bool // there was no object of that name
	Replaced   bool // there was one, with another UID
	Deleted    bool // its deletion was asked for
	Gone       bool
	Made       bool // the operator once created the object
}

// StatusOnly reports whether nothing but the status changed.
func (w Write) StatusOnly() bool {
	return len(w.Diff) > 0 && !w.Deleted && !slices.ContainsFunc(w.Diff, func(d state.Difference) bool { return !d.InStatus() })
}

// Loud returns the operator's changes to Secrets, the outside store and pod
// templates: those that restart pods or reach other systems.
func (w Write) Loud() []state.Difference {
	if !w.ByOperator {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(w.Diff), func(d state.Difference) bool {
		return d.Kind != "Secret" && d.Kind != state.Outside && !d.InPodTemplate()
	})
}

// A Failed is a write of the operator that was not stored.
type Failed struct {
	state.ID
	// Reason and Message are the server's. An injected fault and a dry run have none.
	Reason, Message string
	Data            map[string][]byte // if it is a Secret
}

// A Text is something that the operator let out.
type Text struct {
	Medium Medium
	Text   string
	// Warning is the reason of an event of that type.
	Warning string
}

// NewEvent returns the Text of an event.
func NewEvent(eventType, reason, message string) Text {
	event := Text{Medium: Event, Text: reason + " " + message}
	if eventType == corev1.EventTypeWarning {
		event.Warning = cmp.Or(reason, eventType)
	}
	return event
}

// A Medium is where a Text went.
type Medium string

// The media.
const (
	Log   Medium = "a log line"
	Event Medium = "an event"
	Error Medium = "an error"
)

// Noun returns the medium in one word.
func (m Medium) Noun() string { return strings.Fields(string(m))[1] }

// An Input is an object as the user wrote it.
type Input struct{ state.Object }

// An Edited says that the user has created or changed an owner or a source.
type Edited struct{}

// A Change begins a step that changes the world.
type Change struct{ Op schedule.Op }

// A Struck says that a call of the operator has failed, and was not made.
type Struck struct {
	Fault    schedule.FaultKind
	Call     string
	state.ID // what a write was for
}

// A Sent says that the operator makes a write to the outside store. What that
// stores is seen only after the reconcile.
type Sent struct{}

// An Arrival says that sources which were missing are there.
type Arrival struct{}

// A Loss is what became of a Secret of the operator's that someone deleted.
type Loss struct {
	state.ID
	Controlled bool // by an owner
	Back       bool // under its name, or under a new one
	// Resynced says that it came back only with the manager's periodic resync.
	Resynced bool
}

// An EditRefused says that the server did not accept an edit of an owner.
type EditRefused struct{}

// A Claim says that a Secret belongs to someone else, who wrote these fields.
// With no fields, it no longer does.
type Claim struct {
	state.Object
	// Taken means that they took the name just before the operator used it.
	Taken bool
}

// What another actor writes into Secrets.
const (
	TheirKey     = "other.example.net/added"
	TheirDataKey = "added-by-other"
	TheirValue   = "theirs"
	// TheirOwner is the name of a ConfigMap.
	TheirOwner = "other-owner"
)

// A Restarted says that a new process has started.
type Restarted struct{}

// A Restored says that the owners and their objects came back from a backup.
type Restored struct{}

// A Lag says that the cache has stopped seeing changes, or has caught up.
type Lag struct {
	On    bool
	Scope schedule.LagScope
}

// A Reconciled ends a reconcile.
type Reconciled struct {
	Owner     state.ID
	Succeeded bool
	Again     bool // it will be retried or requeued, or it crashed
	Collided  bool // it will be retried because an object exists, or has another controller
}

// A Panic is a panic in a reconcile.
type Panic struct {
	Value string
	Stack []Frame // the innermost first
}

// Where returns the stack as text.
func (p Panic) Where() string {
	var lines []string
	for _, f := range p.Stack {
		lines = append(lines, fmt.Sprintf("  %s\n      %s:%d", path.Base(f.Function), f.File, f.Line))
	}
	return strings.Join(lines, "\n")
}

// A Frame is a place in the operator's code.
type Frame struct {
	Function, File string
	Line           int
}

// A Torn says that one reconcile read a source both before and after an edit.
type Torn struct {
	Step   int
	Source *corev1.Secret // as edited
}

// A Rest is how an attempt to settle ended.
type Rest struct {
	Verdict    Verdict
	Owner      state.ID
	Err        string   // of the last reconcile, terminal or not
	Refused    *Failed  // the write that the server refused in that reconcile
	Held       state.ID // a deleted object that is still there
	Finalizers []string // that hold it
	Reconciles int
	Diff       []state.Difference // what kept changing
	// Excused says why the operator could not be expected to settle.
	Excused string
}

// A Verdict says whether the operator settled.
type Verdict int

// The verdicts.
const (
	Settled  Verdict = iota
	Restless         // it keeps making changes
	Failing          // it keeps returning errors
	Panicking
	Blocking // a deleted object keeps its finalizers
)

// A Violation is an error from one of the author's invariants.
type Violation struct{ Invariant, Err string }

// A Leftover is a Secret of the operator's that outlived the owners.
type Leftover struct {
	state.ID
	// Excused says why it may stay.
	Excused string
}

// A SourceEdit is what followed an edit of a source under a manager.
type SourceEdit struct {
	Source state.ID
	// Reconciled says whether the manager ran any reconcile soon after.
	Reconciled bool
	// The states after that, after a restart, and after another.
	Before, Restarted, RestartedAgain state.State
}

func (Write) fact()       {}
func (Failed) fact()      {}
func (Text) fact()        {}
func (Input) fact()       {}
func (Edited) fact()      {}
func (Change) fact()      {}
func (Struck) fact()      {}
func (Sent) fact()        {}
func (Arrival) fact()     {}
func (Loss) fact()        {}
func (EditRefused) fact() {}
func (Claim) fact()       {}
func (Restarted) fact()   {}
func (Restored) fact()    {}
func (Lag) fact()         {}
func (Reconciled) fact()  {}
func (Panic) fact()       {}
func (Torn) fact()        {}
func (Rest) fact()        {}
func (Violation) fact()   {}
func (Leftover) fact()    {}
func (SourceEdit) fact()  {}
