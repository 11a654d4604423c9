package schedule

// A Reconciled describes one reconcile that ran while the operator was settling.
type Reconciled struct {
	Owner int
	Calls Calls
	Made  []Call
	// WroteSecret is true if it changed a Secret, a ConfigMap or the outside store.
	WroteSecret bool
}

// Lifecycle generates the changes that every owner goes through: an edit of the sources, an
// edit of the owner, and deletion. A Settle step comes before and after each. If edit has
// no object, Lifecycle generates one.
func (g *Generator) Lifecycle(edit Step) Schedule {
	s := g.Inputs.First(g.Rand).With(Step{Op: Settle})
	if g.Allows(EditSources) {
		s = s.Then(g.change(s, EditSources)...).Then(Step{Op: Settle})
	}
	if g.Allows(Edit) {
		if edit.Object == nil {
			edit = Step{Op: Edit, Object: g.Inputs.Edit(g.Rand, s, 0)}
		}
		s = s.Then(edit, Step{Op: Settle})
	}
	return s.Then(g.change(s, Delete)...).Then(Step{Op: Settle})
}

// Renewals returns schedules after which an operator may replace a stored value. Each has
// one change between two Settle steps.
func (g *Generator) Renewals(start Schedule, made Outputs) []Schedule {
	settle := Step{Op: Settle}
	var all []Schedule
	if g.Allows(Wait) {
		all = append(g.Expiries(start, made), start.With(settle, Step{Op: Wait, Wait: waits[len(waits)-1]}, settle))
	}
	if g.Allows(EditOutside) {
		all = append(all, start.With(settle, Step{Op: EditOutside}, settle))
	}
	if len(made.Lifetimes) > 0 {
		all = append(all, g.Deletions(start, made)...)
	}
	return all
}
