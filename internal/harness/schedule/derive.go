package schedule

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Faulty reports whether the schedule has a fault, a restart or a lagging cache.
func (s Schedule) Faulty() bool {
	return s.Has(Restart, Lag) || slices.ContainsFunc(s.Steps, func(st Step) bool { return st.Fault.Kind != NoFault })
}

// Contested reports whether someone else withholds or replaces a Secret in a way that may
// have a lasting effect on a correct operator.
func (s Schedule) Contested() bool {
	return s.Has(DeleteSources, DelaySources, TakeNames) || slices.ContainsFunc(s.Steps, func(st Step) bool {
		return st.Fault.Kind == TakeName || st.Fault.Kind == RaceSource
	})
}

// NeedsIdlePhase reports whether a run ends with a few restarts. A start of a binary is
// expensive, so it gets them only where they could reveal more than for a simpler schedule.
func (s Schedule) NeedsIdlePhase(can Abilities) bool {
	_, trial := s.Trial()
	return can.Has(SeeReconciles) || !trial && !s.Faulty() || s.Has(Touch)
}

// WithoutFaults returns the schedule without its faults, restarts and cache lag.
func (s Schedule) WithoutFaults() Schedule {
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
	// Drop trailing reconciles, because every run settles at its end anyway. Many schedules
	// then have the same fault-free form and can share its runs. Keep them after Recreate,
	// where they decide whether the garbage collector runs first.
	for len(steps) > 0 && !s.Has(Recreate) && slices.Contains([]Op{Reconcile, Progress, Settle}, steps[len(steps)-1].Op) {
		steps = steps[:len(steps)-1]
	}
	return s.With(steps...)
}

// SettlesAfterFaults reports whether the operator settles after each fault, before the next
// change. Only then must the final state be the same as without faults.
//
// Otherwise the faults decide which edits the operator sees. A correct operator can depend
// on that, for example if it writes a value once or creates a Job for each change. After
// Recreate, the faults decide whether the new owner or the garbage collector gets the old
// owner's objects.
func (s Schedule) SettlesAfterFaults() bool {
	var behind, lagging, settled, backgroundBehind, racing bool
	for _, st := range s.Steps {
		// Settling does not make up for a pass that the background task missed, or for
		// memory that it lost in a restart.
		backgroundBehind = backgroundBehind || st.Op == Background && (st.Fault.Kind != NoFault || lagging) ||
			(st.Op == Restart || st.Fault.Kind == Crash) && s.Has(Background)
		switch {
		case st.Op == Settle:
			behind = false
			lagging = false
			settled = true
			racing = false
		case st.Op == Lag:
			lagging = true
			behind = behind || !settled
		case st.Op == Restart:
			behind = behind || !settled
		case st.Op.ChangesWorld():
			if behind || backgroundBehind {
				return false
			}
			settled = false
			racing = racing || st.Op == Recreate
		case st.Fault.Kind != NoFault || lagging:
			if racing {
				return false
			}
			behind = true
		}
	}
	return true
}

// WithSettles returns a schedule of only the changes, each preceded by a Settle step, so
// that the operator sees every intermediate state.
func (s Schedule) WithSettles() Schedule {
	var steps []Step
	for _, st := range s.Steps {
		if st.Op.ChangesWorld() {
			steps = append(steps, Step{Op: Settle}, st)
		}
	}
	return s.With(steps...)
}

// Fresh returns a schedule that creates the owners and sources in their final, edited form.
// It returns false if anything other than edits happened to them.
func (s Schedule) Fresh() (Schedule, bool) {
	fresh := s.With()
	for _, st := range s.Steps {
		switch {
		case st.Fault.Kind == TakeName, st.Fault.Kind == RaceSource:
			return Schedule{}, false
		case st.Op == Edit:
			fresh = fresh.WithOwner(st.Owner, st.Object)
		case st.Op == EditSources:
			fresh.Sources = replaceSources(fresh.Sources, st.Sources)
		case st.Op == EditOutside:
			fresh = fresh.Then(st)
		case st.Op.ChangesWorld() && !slices.Contains([]Op{Wait, RollOut, DelaySources}, st.Op):
			return Schedule{}, false
		}
	}
	return fresh, true
}

func replaceSources(sources, by []*corev1.Secret) []*corev1.Secret {
	kept := slices.DeleteFunc(slices.Clone(sources), func(old *corev1.Secret) bool {
		return slices.ContainsFunc(by, func(next *corev1.Secret) bool { return next.Namespace == old.Namespace && next.Name == old.Name })
	})
	return append(kept, by...)
}

// WithGracePeriod appends several weeks of waiting and a restart. A difference that remains
// after them is not due to a missed event or a grace period.
func (s Schedule) WithGracePeriod() Schedule {
	return s.Then(Step{Op: Settle}, Step{Op: Wait, Wait: waits[3]}, Step{Op: Restart})
}
