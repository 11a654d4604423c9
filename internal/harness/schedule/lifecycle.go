package schedule

// A Reconciled is one reconcile that was made while settling.
type Reconciled struct {
	Owner int
	Calls Calls
	Made  []Call
	// WroteSecret says whether it changed a Secret, a ConfigMap or the outside store.
	WroteSecret bool
}

// Lifecycle draws the changes that every owner goes through, with a Settle step
// before and after each. If edit has no object, it draws one.
func (g *Generator) Lifecycle(edit Step) Schedule {
	s := g.Inputs.First(g.Rand).With(Step{Op: Settle})
	if g.Allowed.EditSources {
		s = s.Then(g.change(s, EditSources)...).Then(Step{Op: Settle})
	}
	if g.Allowed.Edit {
		if edit.Object == nil {
			edit = Step{Op: Edit, Object: g.Inputs.Edit(g.Rand, s, 0)}
		}
		s = s.Then(edit, Step{Op: Settle})
	}
	return s.Then(g.change(s, Delete)...).Then(Step{Op: Settle})
}

// Renewals returns schedules with one change each, between two Settle steps, after
// which an operator may replace a value that it has stored.
func (g *Generator) Renewals(start Schedule, made Outputs) []Schedule {
	settle := Step{Op: Settle}
	var all []Schedule
	if !g.Allowed.Process {
		all = append(g.Agings(start, made), start.With(settle, Step{Op: Wait, Wait: waits[len(waits)-1]}, settle))
	}
	if g.Allowed.EditOutside {
		all = append(all, start.With(settle, Step{Op: EditOutside}, settle))
	}
	if len(made.Lifetimes) > 0 {
		all = append(all, g.Deletions(start, made)...)
	}
	return all
}
