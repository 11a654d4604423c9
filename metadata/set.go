package metadata

import "maps"

// Set is a set of labels and annotations. You can use it as a field of a CRD type.
type Set struct {
	// Labels to put on the object.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations to put on the object.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// DeepCopyInto makes out an independent copy of s.
func (s *Set) DeepCopyInto(out *Set) {
	*out = Set{maps.Clone(s.Labels), maps.Clone(s.Annotations)}
}

// DeepCopy returns an independent copy of s, or nil for nil.
func (s *Set) DeepCopy() *Set {
	if s == nil {
		return nil
	}
	out := new(Set)
	s.DeepCopyInto(out)
	return out
}
