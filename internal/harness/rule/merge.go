package rule

import (
	"path"
	"reflect"
	"slices"
	"strings"

	"github.com/secretkit/secretkit/internal/harness/schedule"
)

// Varies reports whether the finding's place and its echoes differ between any two runs.
func (f Finding) Varies() bool {
	return len(f.Diff) > 0 && (f.Rule == Deterministic || f.Rule == Converges || f.Rule == Quiet)
}

// Explains reports whether a finding of rule at p would be this one again, or its symptom. Most
// notes depend on their steps, and must not hide what other steps show in the same place.
func (f Finding) Explains(rule Name, p Place) bool {
	if f.Note != nil && f.Note.Name != unrelated {
		return false
	}
	isEcho := (f.Varies() || f.Rule != rule) && slices.Contains(f.Echoes, p)
	return f.Rule.Explains(rule) && (f.Place == p || isEcho)
}

// Merge returns one finding for each cause, with the others of that cause in its Also. It keeps
// the order.
func Merge(all []Finding) (merged []Finding) {
	for _, f := range all {
		i := slices.IndexFunc(merged, func(m Finding) bool { return m.SameCause(f) || slices.ContainsFunc(m.Also, f.SameCause) })
		if i < 0 {
			merged = append(merged, f)
		} else {
			merged[i].Also = append(merged[i].Also, f)
		}
	}
	return merged
}

// SameCause reports whether one fix is likely to end both findings. Shrink them first.
func (f Finding) SameCause(other Finding) bool {
	sameSteps := reflect.DeepEqual(f.Plan, other.Plan)
	switch {
	case f.Rule != other.Rule:
		return false
	case f.Panic != nil || other.Panic != nil:
		return sameSteps && f.Panic != nil && other.Panic != nil
	case f.Note != nil || other.Note != nil:
		return f.Note != nil && other.Note != nil && f.Note.Name == other.Note.Name
	case sameSteps && f.Rule == CrashSafe: // All that follows from one fault.
		return true
	case f.Rule == NoOrphans && f.Plan.Faulty() && other.Plan.Faulty(): // The clean-up is not tried again.
		return true
	case f.Rule == HandsOff && f.Place.Object() == other.Place.Object() && dropsAdditions(f) && dropsAdditions(other): // The object is replaced.
		return true
	case f.Advice != other.Advice:
		return false
	case sameSteps && f.Rule == Resolves && f.Path.ID == other.Path.ID && runsPods(f.Path.ID): // The keys of one Secret.
		return path.Dir(f.Place.Field) == path.Dir(other.Place.Field)
	case sameSteps && f.Path.ID == other.Path.ID && f.Path.InData() && other.Path.InData():
		return f.Rule != Deterministic // Each key may have a map of its own.
	}
	// Shared code makes the same mistake in several objects.
	sameField := f.Place.Field == other.Place.Field || isOwnMetadata(f.Place.Field) && isOwnMetadata(other.Place.Field)
	return sameField && reflect.DeepEqual(outline(f.Plan), outline(other.Plan))
}

func dropsAdditions(f Finding) bool {
	return strings.HasPrefix(f.Place.Field, "others-") && f.Place.Field != takenName
}

func isOwnMetadata(field string) bool { return field == "labels" || field == "annotations" }

// outline returns the kinds of change and of fault in a schedule.
func outline(plan schedule.Schedule) (steps []schedule.Step) {
	for _, st := range plan.Steps {
		if st.Op.ChangesWorld() || plan.With(st).Faulty() {
			steps = append(steps, schedule.Step{Op: st.Op, Fault: schedule.Fault{Kind: st.Fault.Kind}})
		}
	}
	return steps
}
