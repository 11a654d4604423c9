package record

import (
	"maps"
	"slices"
)

// Metadata is a metadata.Set.
type Metadata struct{ Labels, Annotations map[string]string }

// IsApplied reports whether have contains all of want, and s lists exactly the keys of want.
func (s *Share) IsApplied(have, want Metadata) bool {
	return isApplied(have.Labels, want.Labels, s.Labels) && isApplied(have.Annotations, want.Annotations, s.Annotations)
}

// isApplied also requires that listed is sorted.
func isApplied(have, want map[string]string, listed []string) bool {
	if len(listed) != len(want) {
		return false
	}
	for i, k := range listed {
		w, wanted := want[k]
		h, present := have[k]
		if !wanted || !present || h != w || i > 0 && listed[i-1] >= k {
			return false
		}
	}
	return true
}

// Listing returns s with the keys of want.
func (s Share) Listing(want Metadata) Share {
	s.Labels = slices.Sorted(maps.Keys(want.Labels))
	s.Annotations = slices.Sorted(maps.Keys(want.Annotations))
	return s
}

// Converge returns a copy of have with want applied, and without the keys that the share before
// listed and no share of r lists.
func (r *Record) Converge(have, want Metadata, before Share) Metadata {
	labels, annotations := slices.Clone(r.Applied.Labels), slices.Clone(r.Applied.Annotations)
	for _, s := range r.Managers {
		labels = append(labels, s.Labels...)
		annotations = append(annotations, s.Annotations...)
	}
	return Metadata{
		converge(have.Labels, want.Labels, before.Labels, labels),
		converge(have.Annotations, want.Annotations, before.Annotations, annotations),
	}
}

func converge(have, want map[string]string, wasListed, isListed []string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, have)
	for _, k := range wasListed {
		delete(next, k)
	}
	for _, k := range isListed {
		if v, ok := have[k]; ok {
			next[k] = v
		}
	}
	maps.Copy(next, want)
	if len(next) == 0 {
		return nil
	}
	return next
}
