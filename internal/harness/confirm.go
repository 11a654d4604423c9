package harness

import (
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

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
		if shown, err := s.replay(f.sure(), small.Plan); shown != nil || err != nil {
			return shown, err
		}
	}
	return s.replay(f.sure(), f.Plan)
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
	if s.overlaps() {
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
