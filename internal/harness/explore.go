package harness

import (
	"cmp"

	"github.com/secretkit/secretkit/internal/harness/rule"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

// explore tries simple schedules first, so that a bug is named by its plainest symptom.
func (s *search) explore() error {
	// With samples, only the last phase depends on the seed. So an operator whose
	// findings were accepted on one seed seldom has new ones on the next.
	planned := s.generator(s.Seed)
	if s.Inputs.Samples() != nil {
		planned = s.generator(0)
	}
	for _, p := range phases {
		s.phase = p.name
		s.progress()
		if err := p.try(s, planned); err != nil {
			return err
		}
	}
	return nil
}

type phase struct {
	name string
	try  func(*search, *schedule.Generator) error
}

var phases = []phase{
	{"the samples", (*search).pilot}, {"edits", (*search).calm}, {"mishaps", (*search).scenarios},
	{"single faults", (*search).singleFaults}, {"edits of sources", (*search).notices}, {"random schedules", (*search).random},
}

// random tries schedules that depend on the seed.
func (s *search) random(*schedule.Generator) error {
	g, n := s.generator(s.Seed+1<<32), (s.budget+3)/4
	if s.Process == nil {
		return s.fill(n, func(int) schedule.Schedule { return g.Mixed(true) })
	}
	plans := make([]schedule.Schedule, n)
	for i := range plans {
		plans[i] = g.Mixed(true)
	}
	return s.tryAll(plans, n)
}

// fill draws schedules until n more have been tried, or it only repeats them.
func (s *search) fill(n int, draw func(i int) schedule.Schedule) error {
	for i, most := 0, len(s.tried)+n; len(s.tried) < most && i < 4*n; i++ {
		if err := s.try(draw(i)); err != nil {
			return err
		}
	}
	return nil
}

const (
	// fullCost is the most that a run may cost for a check to have all its schedules.
	fullCost = 1000
	// A costlier operator keeps one schedule in fewestOf. There are no grades in
	// between: the calls of a busy operator vary by a third from run to run, and
	// its schedules should not vary with them.
	fewestOf = 3
)

// cost is about in proportion to the time of a run. It is made of counts, so
// that a seed replays on any machine.
func cost(t *trace.Trace) int { return t.Reads + 4*t.Writes + 2*t.Reconciles + 60*t.Starts }

// pilot creates the owners and does no more. It sets the effort by what that costs.
func (s *search) pilot(g *schedule.Generator) error {
	plan := s.Inputs.First(g.Rand)
	restarted := plan.With(schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Restart})
	if s.overlaps() {
		s.prepare(plan)
		s.prepare(restarted)
		s.runs.start(plan, trace.Ending, state.Thrifty.Suspect()) // It takes these to learn which values are random.
	}
	c, err := s.open(s.context, plan, trace.Deletion)
	if err != nil {
		return err
	}
	if s.Settings.Samples != nil {
		s.context.Plain = c.Trace
	}
	if c.Trace.Final.Has(state.ID{Kind: state.Outside}) {
		runs, err := s.runs.traces(plan, trace.Ending, 2)
		if err != nil {
			return err
		}
		s.context.LearnPaths(runs[0], runs[1])
	}
	if s.cost = cost(c.Trace); s.Settings.Managed {
		if s.costly = s.cost > fullCost/2 || s.Settings.RealTime; s.costly {
			s.context.Effort = state.Thrifty
		}
		if s.Scale && s.cost > fullCost {
			s.budget = max(1, s.budget/fewestOf)
		}
	}
	if s.Process != nil { // Time is short, and no schedule finds more.
		return cmp.Or(s.beginAll([]schedule.Schedule{plan, restarted}), s.awaitTries())
	}
	return s.try(plan)
}

// calm tries schedules without faults.
func (s *search) calm(g *schedule.Generator) error {
	changes := g.EachChange()
	if s.Inputs.Samples() == nil {
		return s.fill((s.budget+3)/4, func(i int) schedule.Schedule {
			switch {
			case i%2 == 0:
				return g.Edits()
			case i/2 < len(changes):
				return changes[i/2]
			}
			return g.Mixed(false)
		})
	}
	settle := schedule.Step{Op: schedule.Settle}
	for _, edit := range s.survey() {
		first := s.Inputs.First(g.Rand)
		undo := schedule.Step{Op: schedule.Edit, Owner: edit.Owner, Object: first.Owners[edit.Owner]}
		changes = append(changes, first.With(settle, edit), first.WithOwner(edit.Owner, edit.Object).With(settle, undo))
	}
	return s.tryAll(changes, s.budget)
}

func (s *search) survey() []schedule.Step {
	if !s.Allowed.Edit {
		return nil
	}
	return s.Inputs.Survey((s.budget + 7) / 8)
}

// notices edits the sources under a manager.
func (s *search) notices(g *schedule.Generator) error {
	if !s.HasManager || !s.Allowed.EditSources || !s.Settings.Checks(rule.Notices) {
		return nil
	}
	tries := 6
	if s.Settings.RealTime || s.Inputs.Samples() != nil {
		tries = 2
	}
	if s.Process != nil {
		return s.tryAll([]schedule.Schedule{g.Notices()}, 1)
	}
	// The operator may refuse a drawn owner, and then has nothing to notice.
	for i := 0; i < tries || !s.runs.seen.managerWrote && i < 2*tries; i++ {
		if err := s.try(g.Notices()); err != nil {
			return err
		}
	}
	return nil
}
