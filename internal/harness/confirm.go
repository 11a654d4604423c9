package harness

import (
	"cmp"
	"maps"
	"slices"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// mostDismissals is how often a suspicion is replayed in vain before it is left alone.
const mostDismissals = 3

// replays are the careful runs of a search.
type replays struct {
	// restarted has the operator restarted before its final state is taken.
	restarted, unrestarted runs
	pending                []func() // each waits for one
	running                int
	// By a suspicion's ID: the keys of the schedules whose replays did not show it, and
	// the schedules in which something was passed over because of it.
	dismissed  map[string][]string
	passedOver map[string]map[string]schedule.Schedule
	err        error // the first, other than the end of the time
}

func (s *search) wasDismissed(f rule.Finding) bool {
	return slices.Contains(s.replays.dismissed[f.ID()], f.Plan.Key())
}

// noting returns the context in which to check a schedule. A suspicion that is later
// dismissed must not have hidden what that schedule shows.
func (s *search) noting(context rule.Context, plan schedule.Schedule) *rule.Context {
	key := plan.Key()
	note := func(hides func(found) bool) {
		for _, f := range s.findings {
			if !f.confirmed && hides(f) {
				if s.replays.passedOver[f.ID()] == nil {
					s.replays.passedOver[f.ID()] = map[string]schedule.Schedule{}
				}
				s.replays.passedOver[f.ID()][key] = plan
			}
		}
	}
	context.Wanted = func(r *rule.Rule, p rule.Place) bool {
		note(func(f found) bool { return f.explains(r, p) })
		return s.wanted(r, p)
	}
	context.Noisy = func(p rule.Place) bool {
		note(func(f found) bool { return f.makesNoisy(p) })
		return s.findings.noisy(p)
	}
	return &context
}

// dismiss drops the suspicion at index i, and checks again what was passed over for it.
func (s *search) dismiss(i int) error {
	f := s.findings[i]
	s.findings = slices.Delete(s.findings, i, i+1)
	s.replays.dismissed[f.ID()] = append(s.replays.dismissed[f.ID()], f.Plan.Key())
	plans := s.replays.passedOver[f.ID()]
	delete(s.replays.passedOver, f.ID())
	context := *s.context
	context.Tally = rule.NewTally() // They have been counted.
	for _, key := range slices.Sorted(maps.Keys(plans)) {
		if err := s.check(&context, plans[key]); err != nil {
			return err
		}
	}
	return nil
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
			err = s.dismiss(i)
		default:
			shown.Echoes = append(shown.Echoes, f.Echoes...)
			s.findings[i].Finding, s.findings[i].confirmed = *shown, true
			if !s.findings.isSymptom(i) {
				s.Process.Confirmed(*shown)
			}
		}
		if s.replays.running--; !s.isLate(err) {
			s.replays.err = cmp.Or(s.replays.err, err)
		}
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
		err = s.Process.replayCutShort() // A rule may have taken that error for a no.
	}
	return shown, err
}

// awaitReplays ends a search. It takes out the suspicions that could not be replayed.
func (s *search) awaitReplays(result *Result) {
	s.phase = "replays"
	s.progress()
	for i := 0; i < len(s.replays.pending); i++ { // One that ends may start others.
		s.replays.pending[i]()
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
