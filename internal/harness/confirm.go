package harness

import (
	"context"
	"maps"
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

// A Progress says how far a check is.
type Progress struct {
	Phase                      string
	Schedules, Runs, Replaying int
}

// mostDismissals is how often a suspicion is replayed in vain before it is left alone.
const mostDismissals = 2

// replays are the careful runs of a search.
type replays struct {
	// restarted has the operator restarted before its final state is taken.
	restarted, unrestarted runs
	pending                []func() // each waits for one
	running                int
	dismissed              map[string]int // by ID
}

func (s *search) overlap() {
	s.runs.pool, s.runs.ctx = newPool(s.Process.Jobs), s.Process.Searching
	restarted := *s.Process.Careful
	restarted.RestartAtEnd = true
	s.replays = replays{
		restarted:   runs{subject: &restarted, pool: s.runs.pool, ctx: s.Process.Replaying},
		unrestarted: runs{subject: s.Process.Careful, pool: s.runs.pool, ctx: s.Process.Replaying},
		dismissed:   map[string]int{},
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
	if _, done := s.tried[plan.Key()]; done {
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

// suspect has a finding replayed, while the search goes on.
func (s *search) suspect(f found) {
	if len(matching(s.Ignore, f.Finding)) > 0 {
		return
	}
	s.replays.running++
	s.replays.pending = append(s.replays.pending, s.runs.pool.spawn(func() {
		shown, err := s.confirm(f)
		i := slices.IndexFunc(s.findings, func(o found) bool { return o.Rule == f.Rule && o.Place == f.Place })
		switch {
		case err != nil: // It stays suspected.
		case shown == nil:
			s.findings = slices.Delete(s.findings, i, i+1)
			s.replays.dismissed[f.ID()]++
		default:
			shown.Echoes = append(shown.Echoes, f.Echoes...)
			s.findings[i].Finding, s.findings[i].confirmed = *shown, true
			if !s.findings.isSymptom(i) {
				s.Process.Confirmed(*shown)
			}
		}
		s.replays.running--
		s.progress()
	}))
}

// confirm returns the finding as a careful replay shows it, or nil.
func (s *search) confirm(f found) (*rule.Finding, error) {
	if small := s.shrink(f); small.Plan.Key() != f.Plan.Key() {
		if shown, err := s.replay(f, small.Plan); shown != nil || err != nil {
			return shown, err
		}
	}
	return s.replay(f, f.Plan)
}

func (s *search) replay(f found, plan schedule.Schedule) (*rule.Finding, error) {
	careful := &s.replays.restarted
	if f.Rule == rule.Stable { // It compares with a run that has no restart.
		careful = &s.replays.unrestarted
	}
	// A rehearsal on the hasty runs tells which ones the rule asks for, so they can overlap.
	context := *s.context
	context.Traces = func(plan schedule.Schedule, last trace.Phase, n int) ([]*trace.Trace, error) {
		careful.start(plan, last, n)
		return s.runs.traces(plan, last, n)
	}
	if s.Process.Jobs > 1 {
		_, _ = s.lookFor(context, f, plan)
	}
	context.Traces, context.Plain = careful.traces, s.Process.Plain
	shown, err := s.lookFor(context, f, plan)
	if shown == nil && err == nil {
		err = s.Process.Replaying.Err() // A rule may have taken that error for a no.
	}
	return shown, err
}

// awaitReplays ends a search. It takes out the suspicions that could not be replayed.
func (s *search) awaitReplays(result *Result) {
	s.phase = "replays"
	s.progress()
	for _, wait := range s.replays.pending {
		wait()
	}
	s.Process.Abandon()
	s.runs.pool.yield(s.runs.pool.all.Wait)
	s.findings = slices.DeleteFunc(s.findings, func(f found) bool {
		if f.confirmed || len(matching(s.Ignore, f.Finding)) > 0 {
			delete(s.replays.dismissed, f.ID())
			return false
		}
		result.Unconfirmed = append(result.Unconfirmed, f.ID())
		return true
	})
	result.Dismissed = slices.Sorted(maps.Keys(s.replays.dismissed))
}
