package schedule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Faulty reports whether the schedule has a fault, a restart or a lagging cache.
func (s Schedule) Faulty() bool {
	return s.Has(Restart, Lag) || slices.ContainsFunc(s.Steps, func(st Step) bool { return st.Fault.Kind != NoFault })
}

// Contested reports whether someone else withholds or replaces a Secret in a
// way that the operator may rightly remember.
func (s Schedule) Contested() bool {
	return s.Has(DeleteSources, DelaySources, TakeNames) || slices.ContainsFunc(s.Steps, func(st Step) bool {
		return st.Fault.Kind == TakeName || st.Fault.Kind == RaceSource
	})
}

// WorthIdling reports whether restarts at the end could show more than they do for
// a plainer schedule. A process is spared the others, since each start is costly.
func (s Schedule) WorthIdling() bool {
	_, trial := s.Trial()
	return !trial && !s.Faulty() || s.Has(Touch)
}

// Calm returns the schedule without its faults.
func (s Schedule) Calm() Schedule {
	var steps []Step
	for _, st := range s.Steps {
		if st.Op != Restart && st.Op != Lag && st.Op != CatchUp {
			if st.Fault.Kind == RaceSource {
				st.Sources = nil
			}
			st.Fault = Fault{}
			steps = append(steps, st)
		}
	}
	// Every run settles at its end. Without these steps, many schedules share one
	// calm form, and so its runs. After Recreate they decide whether the garbage collector comes first.
	for len(steps) > 0 && !s.Has(Recreate) && slices.Contains([]Op{Reconcile, Progress, Settle}, steps[len(steps)-1].Op) {
		steps = steps[:len(steps)-1]
	}
	return s.With(steps...)
}

// Paced reports whether the operator settles after each fault before the world
// changes again. Only then must faults leave no trace. Otherwise they decide
// which edits it ever sees, and a value that is written once, or a Job that is
// made for each change, rightly depends on that. After Recreate they decide whether
// the new owner or the garbage collector gets the old one's objects.
func (s Schedule) Paced() bool {
	var behind, lagging, settled, jobBehind, racing bool
	for _, st := range s.Steps {
		// Settling does not make up for a pass that the background job has lost, or
		// for what it forgot in a restart.
		jobBehind = jobBehind || st.Op == Background && (st.Fault.Kind != NoFault || lagging) ||
			(st.Op == Restart || st.Fault.Kind == Crash) && s.Has(Background)
		switch {
		case st.Op == Settle:
			behind, lagging, settled, racing = false, false, true, false
		case st.Op == Lag:
			lagging = true
			behind = behind || !settled
		case st.Op == Restart:
			behind = behind || !settled
		case st.Op.ChangesWorld():
			if behind || jobBehind {
				return false
			}
			settled, racing = false, racing || st.Op == Recreate
		case st.Fault.Kind != NoFault || lagging:
			if racing {
				return false
			}
			behind = true
		}
	}
	return true
}

// Unhurried returns the schedule in which the operator settles before each change,
// and so sees every state of the world.
func (s Schedule) Unhurried() Schedule {
	var steps []Step
	for _, st := range s.Steps {
		if st.Op.ChangesWorld() {
			steps = append(steps, Step{Op: Settle}, st)
		}
	}
	return s.With(steps...)
}

// Fresh returns the schedule that creates the owners and the sources as they were
// last edited. It reports false unless edits are the only history that they have.
func (s Schedule) Fresh() (Schedule, bool) {
	fresh := s.With()
	for _, st := range s.Steps {
		switch {
		case st.Fault.Kind == TakeName, st.Fault.Kind == RaceSource:
			return Schedule{}, false
		case st.Op == Edit:
			fresh = fresh.WithOwner(st.Owner, st.Object)
		case st.Op == EditSources:
			fresh.Sources = replaced(fresh.Sources, st.Sources)
		case st.Op == EditOutside:
			fresh = fresh.Then(st)
		case st.Op.ChangesWorld() && !slices.Contains([]Op{Wait, RollOut, DelaySources}, st.Op):
			return Schedule{}, false
		}
	}
	return fresh, true
}

func replaced(sources, by []*corev1.Secret) []*corev1.Secret {
	kept := slices.DeleteFunc(slices.Clone(sources), func(old *corev1.Secret) bool {
		return slices.ContainsFunc(by, func(next *corev1.Secret) bool { return next.Namespace == old.Namespace && next.Name == old.Name })
	})
	return append(kept, by...)
}

// Patient returns the schedule that then gives the operator a restart and weeks
// of time. What is still wrong after that is no missed event, and no grace period.
func (s Schedule) Patient() Schedule {
	return s.Then(Step{Op: Settle}, Step{Op: Wait, Wait: waits[3]}, Step{Op: Restart})
}
