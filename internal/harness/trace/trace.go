// Package trace records one run of a schedule: what was stored, logged and rejected, and a
// description of each step. Rules read only traces.
package trace

import (
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// A Trace is the record of one run. It never changes after the run ends.
type Trace struct {
	Owners  []state.ID
	Entries []Entry
	Lines   []Line
	// Final is the state that the operator is responsible for, taken after faults have
	// stopped and the operator has settled. Ending says whether it did settle.
	Final  state.State
	Ending SettleResult
	Time   time.Time // when Final was taken
	// Retained lists the Secrets in Final that the author intends to outlive the owner.
	Retained []state.ID
	// Settles lists the reconciles of each Settle step.
	Settles [][]schedule.Reconciled
	Stats

	values func() *Values
	world  func() *World
}

// Stats count what a run did.
type Stats struct {
	Busiest                           schedule.Calls // the most calls that one reconcile made
	Starts, Reconciles, Reads, Writes int
	TouchedSecret                     bool // also true after a write to the outside store
	Invariants                        map[string]int
	Read                              map[state.ID]bool   // the Secrets whose data the operator has read
	Asked                             map[state.ID]bool   // the Secrets that it has asked for by name
	Prefixes                          map[state.ID]string // the generateName of each object that has one
}

// An Entry is a fact and when it happened.
type Entry struct {
	At
	Fact Fact
}

// An At is a moment in a run.
type At struct {
	Phase Phase
	Line  int
}

// A Phase is a part of a run.
type Phase int

// The phases, in order. Only a full run includes Idle and Deletion.
const (
	Setup    Phase = iota // before the operator starts
	Steps                 // the schedule's steps run
	Ending                // faults stop, and the operator settles
	Idle                  // the operator is restarted a few times while nothing changes
	Deletion              // the owners are deleted
)

// A Line describes one step for a report.
type Line struct {
	Phase  Phase
	Text   string
	Events []string
}

// All returns the facts of one type, in order.
func All[F Fact](t *Trace) iter.Seq2[At, F] {
	return func(yield func(At, F) bool) {
		for _, e := range t.Entries {
			if f, ok := e.Fact.(F); ok && !yield(e.At, f) {
				return
			}
		}
	}
}

// Has reports whether there is a fact of that type.
func Has[F Fact](t *Trace) bool {
	for range All[F](t) {
		return true
	}
	return false
}

// Until returns the entries up to the end of a phase.
func (t *Trace) Until(last Phase) []Entry {
	if i := slices.IndexFunc(t.Entries, func(e Entry) bool { return e.Phase > last }); i >= 0 {
		return t.Entries[:i]
	}
	return t.Entries
}

// After returns the entries that follow the last [Change] with one of ops. It returns nil
// if there is no such change.
func After(entries []Entry, ops ...schedule.Op) []Entry {
	for i, e := range slices.Backward(entries) {
		if change, ok := e.Fact.(Change); ok && slices.Contains(ops, change.Op) {
			return entries[i+1:]
		}
	}
	return nil
}

// Writes returns the writes among the entries.
func Writes(entries []Entry) iter.Seq2[At, Write] { return All[Write](&Trace{Entries: entries}) }

// End returns the moment at which Final was taken.
func (t *Trace) End() At {
	at := At{Phase: Ending}
	for i, line := range t.Lines {
		if line.Phase <= Ending {
			at.Line = i
		}
	}
	return at
}

// LinesUpTo returns the lines up to and including the one at the given moment. It omits the
// lines of the Idle phase, unless the moment is in that phase and the line has events.
func (t *Trace) LinesUpTo(at At) []Line {
	var lines []Line
	for _, line := range t.Lines[:min(at.Line+1, len(t.Lines))] {
		if line.Phase != Idle || at.Phase == Idle && len(line.Events) > 0 {
			lines = append(lines, line)
		}
	}
	return lines
}

// Values returns every value that was in a Secret during the run.
func (t *Trace) Values() *Values { return t.values() }

// World returns the Secrets and the pods as they were when Final was taken.
func (t *Trace) World() *World { return t.world() }

// A Recorder builds a Trace. It is safe for concurrent use. It makes no outside calls while
// it holds its lock, because a client may log in the middle of a call.
type Recorder struct {
	mu      sync.Mutex
	phase   Phase
	entries []Entry
	lines   []Line
	events  []string // the events of the current line
	stats   Stats
	closed  bool
}

// Enter starts a phase.
func (r *Recorder) Enter(phase Phase) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.phase = phase
}

// Add records a fact. The fact belongs to the line that the next EndLine call ends.
func (r *Recorder) Add(f Fact) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.closed {
		r.entries = append(r.entries, Entry{At{r.phase, len(r.lines)}, f})
	}
}

// Note adds an event to the current line.
func (r *Recorder) Note(event string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, event)
}

// EndLine sets the text of the current line and starts the next one.
func (r *Recorder) EndLine(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, Line{r.phase, text, r.events})
	r.events = nil
}

// Count updates the statistics. Their maps are not nil.
func (r *Recorder) Count(change func(*Stats)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stats.Read == nil {
		r.stats = Stats{Invariants: map[string]int{}, Read: map[state.ID]bool{}, Asked: map[state.ID]bool{}, Prefixes: map[state.ID]string{}}
	}
	if !r.closed {
		change(&r.stats)
	}
}

// A Mark is a position among the facts.
type Mark int

// Mark returns the position of the next fact.
func (r *Recorder) Mark() Mark {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Mark(len(r.entries))
}

// Since returns the facts of type F that were recorded at or after from.
func Since[F Fact](r *Recorder, from Mark) []F {
	r.mu.Lock()
	defer r.mu.Unlock()
	var facts []F
	for _, e := range r.entries[from:] {
		if f, ok := e.Fact.(F); ok {
			facts = append(facts, f)
		}
	}
	return facts
}

// Close returns t with the recorded entries, lines and statistics filled in. Anything
// recorded later is dropped.
func (r *Recorder) Close(t Trace) *Trace {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	t.Entries = r.entries
	t.Lines = r.lines
	t.Stats = r.stats
	t.values = sync.OnceValue(func() *Values { return valuesOf(&t) })
	t.world = sync.OnceValue(func() *World {
		world := &World{}
		for _, w := range Writes(t.Until(Ending)) {
			world.Apply(w)
		}
		return world
	})
	return &t
}
