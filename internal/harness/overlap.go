package harness

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/execute"
	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// A Process is what a check needs for an operator that is a program of its own.
// Its runs take real time, so the search is hasty in taking it to be at rest. What
// the search finds is only suspected, until a careful replay shows it too.
type Process struct {
	// Careful is Check.Subject, but waits longer.
	Careful *execute.Subject
	// Plain is a careful run in which the samples are created, and not edited.
	Plain *trace.Trace
	// Jobs is how many runs may overlap.
	Jobs int
	// Searching ends with the runs of Check.Subject, and Replaying with those of Careful.
	Searching, Replaying context.Context
	// Abandon ends both. It is called when no more runs are wanted.
	Abandon func()
	// Progress and Confirmed are called by one goroutine at a time.
	Progress  func(Progress)
	Confirmed func(rule.Finding)
}

func (p *Process) replayCutShort() error { return context.Cause(p.Replaying) }

// An Unreached is a phase of the search that did not end. Left is how many of its
// schedules were not checked, or 0 if they had not been chosen.
type Unreached struct {
	Phase string
	Left  int
}

// A Progress says how far a check is.
type Progress struct {
	Phase                      string
	Schedules, Runs, Replaying int
}

// tries are the schedules that are being checked side by side.
type tries struct {
	slots   chan struct{}
	pending []func()       // each waits for one
	left    map[string]int // how many have not ended, by their phase
	err     error          // the first
}

func (s *search) overlap() {
	s.runs.pool, s.runs.ctx = newPool(s.Process.Jobs), s.Process.Searching
	s.tries = tries{slots: make(chan struct{}, (s.Process.Jobs+1)/2), left: map[string]int{}}
	restarted := *s.Process.Careful
	restarted.RestartAtEnd = true
	s.replays = replays{
		restarted:   runs{subject: &restarted, pool: s.runs.pool, ctx: s.Process.Replaying, urgent: true},
		unrestarted: runs{subject: s.Process.Careful, pool: s.runs.pool, ctx: s.Process.Replaying, urgent: true},
		dismissed:   map[string][]string{},
		passedOver:  map[string]map[string]schedule.Schedule{},
	}
}

func (s *search) runCount() int {
	return s.runs.count + s.replays.restarted.count + s.replays.unrestarted.count
}

func (s *search) progress() {
	if s.Process != nil {
		s.Process.Progress(Progress{s.phase, len(s.tried), s.runCount(), s.replays.running})
	}
}

// prepare starts the runs that the rules are sure to want for a schedule.
func (s *search) prepare(plan schedule.Schedule) {
	if _, done := s.tried[plan.Key()]; done || !s.overlaps() {
		return
	}
	s.runs.start(plan, trace.Deletion, 1)
	if _, trial := plan.Trial(); trial {
		return
	}
	switch {
	case !plan.Faulty():
		s.runs.start(plan, trace.Ending, 2)
	case plan.Paced() && !plan.Contested():
		s.runs.start(plan.Calm(), trace.Ending, 1)
	}
	if fresh, ok := plan.Fresh(); ok {
		s.runs.start(fresh, trace.Ending, 1)
	}
}

// overlaps reports whether a run can be started ahead of its turn.
func (s *search) overlaps() bool { return s.Process != nil && s.Process.Jobs > 1 }

// startAll starts one run of each schedule, where runs overlap.
func (s *search) startAll(plans []schedule.Schedule) {
	for _, plan := range plans {
		if s.overlaps() {
			s.runs.start(plan, trace.Ending, 1)
		}
	}
}

// beginAll returns once the check of the last schedule has begun.
func (s *search) beginAll(plans []schedule.Schedule) error {
	phase := s.phase
	s.tries.left[phase] += len(plans)
	for _, plan := range plans {
		s.runs.pool.yield(func() { s.tries.slots <- struct{}{} })
		if s.tries.err != nil {
			<-s.tries.slots
			break
		}
		s.prepare(plan)
		s.tries.pending = append(s.tries.pending, s.runs.pool.spawn(func() {
			err := s.try(plan)
			if s.tries.err = cmp.Or(s.tries.err, err); err == nil {
				s.tries.left[phase]--
			}
			<-s.tries.slots
		}))
	}
	return s.tries.err
}

func (s *search) awaitTries() error {
	for _, wait := range s.tries.pending {
		wait()
	}
	return s.tries.err
}

// conclude ends the search of a process, which has come as far as err. To run out
// of time is no error once the samples are checked.
func (s *search) conclude(err error, result *Result) error {
	if err = cmp.Or(err, s.awaitTries()); s.isLate(err) && s.phase != phases[0].name {
		err = nil
		reached := slices.IndexFunc(phases, func(p phase) bool { return p.name == s.phase })
		for i, p := range phases {
			if left, planned := s.tries.left[p.name]; left > 0 {
				result.NotReached = append(result.NotReached, Unreached{p.name, left})
			} else if !planned && i >= reached {
				result.NotReached = append(result.NotReached, Unreached{Phase: p.name})
			}
		}
	}
	s.awaitReplays(result)
	return cmp.Or(err, s.replays.err)
}

// isLate reports whether an error says only that the time has run out.
func (s *search) isLate(err error) bool {
	return err != nil && (errors.Is(err, context.Cause(s.Process.Searching)) || errors.Is(err, context.Cause(s.Process.Replaying)))
}
