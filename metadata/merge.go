package metadata

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// Kind says whether a key is a label or an annotation.
type Kind string

// These are the two kinds of key.
const (
	Label      Kind = "label"
	Annotation Kind = "annotation"
)

// Layer is the metadata from one source, such as the user or the operator.
type Layer struct {
	// Name identifies the layer in errors and clashes.
	Name string
	Set  Set
	// Allow lists, as keys or patterns, the restricted keys that the layer may set. The
	// restricted keys are kubernetes.io/service-account.* and the instructions to Secret
	// replicators. They make another controller copy data into or out of a Secret, so leave
	// Allow empty for metadata that a user wrote.
	Allow []string
}

// Clash reports that two layers set a key to different values.
type Clash struct {
	Kind Kind
	Key  string
	// Winner is the layer whose value is used. Loser is a layer that it overrides.
	Winner, Loser string
}

// String describes the clash, without the values.
func (c Clash) String() string {
	return fmt.Sprintf("%s %q: %s overrides %s", c.Kind, c.Key, c.Winner, c.Loser)
}

// Merge returns the union of the layers. Later layers override earlier ones. The clashes are
// sorted by kind (labels first), then by key, then by layer. Equal values do not clash.
//
// Every key and value must be valid, even if a later layer overrides it, and no key may use
// the prefix "secretkit/". An error names the layer and the key.
func Merge(layers ...Layer) (Set, []Clash, error) {
	for _, l := range layers {
		if err := validate(l.Set, l.Allow); err != nil {
			return Set{}, nil, fmt.Errorf("%s: %w", l.Name, err)
		}
	}
	labels, labelClashes := overlay(Label, layers)
	annotations, annotationClashes := overlay(Annotation, layers)
	return Set{labels, annotations}, append(labelClashes, annotationClashes...), nil
}

func (s Set) of(kind Kind) map[string]string {
	if kind == Label {
		return s.Labels
	}
	return s.Annotations
}

func overlay(kind Kind, layers []Layer) (merged map[string]string, clashes []Clash) {
	for i := len(layers) - 1; i >= 0; i-- {
		entries := layers[i].Set.of(kind)
		if len(merged) == 0 {
			merged = maps.Clone(entries)
			continue
		}
		for k, v := range entries {
			if won, ok := merged[k]; !ok {
				merged[k] = v
			} else if won != v {
				clashes = append(clashes, Clash{kind, k, winningLayer(kind, k, layers), layers[i].Name})
			}
		}
	}
	slices.Reverse(clashes)
	slices.SortStableFunc(clashes, func(a, b Clash) int { return cmp.Compare(a.Key, b.Key) })
	return merged, clashes
}

func winningLayer(kind Kind, key string, layers []Layer) (name string) {
	for _, l := range layers {
		if _, ok := l.Set.of(kind)[key]; ok {
			name = l.Name
		}
	}
	return name
}
