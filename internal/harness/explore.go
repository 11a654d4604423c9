package harness

import (
	"cmp"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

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
	for _, phase := range []func(*schedule.Generator) error{s.pilot, s.calm, s.singleFaults, s.notices} {
		if err := phase(planned); err != nil {
			return err
		}
	}
	random := s.generator(s.Seed + 1<<32)
	return s.fill(s.budget, func(int) schedule.Schedule { return random.Mixed(true) })
}

// fill draws schedules until most have been tried, or it only repeats them.
func (s *search) fill(most int, draw func(i int) schedule.Schedule) error {
	for i := 0; len(s.tried) < most && i < 4*most; i++ {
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
	c, err := s.open(s.context, plan, trace.Deletion)
	if err != nil {
		return err
	}
	if s.Settings.Samples != nil {
		s.context.Plain = c.Trace
	}
	if s.Settings.Managed {
		if s.costly = cost(c.Trace) > fullCost/2 || s.Settings.RealTime; s.costly {
			s.context.Effort = state.Thrifty
		}
		if s.Scale && cost(c.Trace) > fullCost {
			s.budget = max(1, s.budget/fewestOf)
		}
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

// lifecycles is how many are tried with single faults. An owner that the
// operator refuses makes few calls, so one is not enough.
const lifecycles = 3

// singleFaults tries one fault at a time on the calls of an owner's lifecycle.
func (s *search) singleFaults(g *schedule.Generator) error {
	edits, err := s.busiestEdits(g)
	if err != nil {
		return err
	}
	var all []schedule.Single
	var first schedule.Schedule
	for i, edit := range edits {
		life := g.Lifecycle(edit)
		if i == 0 {
			first = life
		} else if s.Inputs.Samples() != nil {
			life = life.WithSourcesOf(first) // The runs before the edit are then the same.
		}
		c, err := s.open(s.context, life, trace.Ending)
		if err != nil {
			return err
		}
		all = append(all, g.SingleFaults(life, c.Trace.Settles)...)
	}
	share := 7
	if s.Inputs.Samples() != nil {
		share = 8
	}
	return s.tryAll(g.Spread(all), s.budget*share/10)
}

// busiestEdits returns the edits of samples that led to most changes of Secrets
// and pods. For drawn owners it returns empty steps.
func (s *search) busiestEdits(g *schedule.Generator) ([]schedule.Step, error) {
	edits := s.survey()
	if len(edits) == 0 {
		return make([]schedule.Step, lifecycles), nil
	}
	first := s.Inputs.First(g.Rand)
	changed := map[client.Object]int{}
	for _, edit := range edits {
		c, err := s.open(s.context, first.With(schedule.Step{Op: schedule.Settle}, edit), trace.Ending)
		if err != nil {
			return nil, err
		}
		objects := map[state.ID]bool{}
		for at, w := range trace.All[trace.Write](c.Trace) {
			if at.Phase == trace.Ending && c.Trace.Ending.Err == "" && (len(w.Loud()) > 0 || w.Kind == "Secret" && w.Deleted) {
				objects[w.ID] = true
			}
		}
		changed[edit.Object] = len(objects)
	}
	slices.SortStableFunc(edits, func(a, b schedule.Step) int { return cmp.Compare(changed[b.Object], changed[a.Object]) })
	return edits[:min(len(edits), lifecycles)], nil
}

// notices edits the sources under a manager. These schedules are beside the budget.
func (s *search) notices(g *schedule.Generator) error {
	if !s.HasManager || !s.Allowed.EditSources || !s.Settings.Checks(rule.Notices) {
		return nil
	}
	tries := 6
	if s.Settings.RealTime || s.Inputs.Samples() != nil {
		tries = 2
	}
	// The operator may refuse a drawn owner, and then has nothing to notice.
	for i := 0; i < tries || !s.runs.seen.managerWrote && i < 2*tries; i++ {
		s.budget++
		if err := s.try(g.Notices()); err != nil {
			return err
		}
	}
	return nil
}
