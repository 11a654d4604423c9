package input

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/manifest"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// maxEditsPerStep limits the edits in one step of a survey, because an edit that the
// operator rejects hides the effect of the others in its step.
const maxEditsPerStep = 6

// samples are owners that come from manifests.
type samples []*sample

// A sample is one custom resource and its edited versions. The same edits always
// return the same object, so that schedules which use it can share their runs.
type sample struct {
	server client.Client // holds the sample
	stored *unstructured.Unstructured
	base   client.Object
	edits  []manifest.Edit

	versions map[string]client.Object // keyed by their edits; nil if the server rejects them
	record   func(obj client.Object, edits []int)
	editsOf  map[client.Object][]int
}

func (in *Inputs) addSample(server client.Client, written, stored *unstructured.Unstructured) {
	base, index := asInput(stored), len(in.samples)
	if status, ok := written.Object["status"]; ok {
		base.Object["status"] = status
	}
	s := &sample{
		server: server, stored: stored, base: base, edits: manifest.Edits(stored, in.schemaOf(stored.GroupVersionKind())),
		versions: map[string]client.Object{}, editsOf: map[client.Object][]int{},
	}
	s.record = func(obj client.Object, edits []int) {
		s.editsOf[obj] = edits
		in.origins = append(in.origins, origin{recipe: recipe{Method: editedSample, Index: index, Edits: edits}, obj: obj})
	}
	s.record(base, nil)
	in.samples = append(in.samples, s)
}

func asInput(stored *unstructured.Unstructured) *unstructured.Unstructured {
	obj := cluster.Unsaved(stored).(*unstructured.Unstructured)
	obj.SetManagedFields(nil)
	obj.SetFinalizers(nil) // No controller would remove them.
	delete(obj.Object, "status")
	return obj
}

// version returns the sample after some edits, or nil if that is not valid.
func (s *sample) version(edits []int) client.Object {
	if len(edits) == 0 {
		return s.base
	}
	key := fmt.Sprint(edits)
	if obj, known := s.versions[key]; known {
		return obj
	}
	s.versions[key] = nil
	edited := s.stored.DeepCopy()
	for _, i := range edits {
		s.edits[i].Apply(edited)
	}
	if s.server.Update(context.Background(), edited, client.DryRunAll) != nil {
		return nil
	}
	obj := asInput(edited)
	s.versions[key] = obj
	s.record(obj, slices.Clone(edits))
	return obj
}

// extend returns edits with next appended. It returns edits unchanged if the result
// is invalid or next has no effect.
func (s *sample) extend(edits []int, next int) []int {
	more := append(slices.Clone(edits), next)
	if obj := s.version(more); obj != nil && len(differences(s.version(edits), obj)) > 0 {
		return more
	}
	return edits
}

func (all samples) first(*rand.Rand) []client.Object {
	return each(all, func(s *sample) client.Object { return s.base })
}

// Edit applies a few random edits to the sample, or to a version of it that the
// schedule already has.
func (all samples) Edit(r *rand.Rand, plan schedule.Schedule, i int) client.Object {
	s := all[i]
	var edits []int
	for _, st := range plan.Steps {
		if st.Object != nil && st.Owner == i && r.IntN(2) == 0 {
			edits = s.editsOf[st.Object]
		}
	}
	want := len(edits) + 1 + r.IntN(3)
	for try := 0; try < 10 && len(edits) < want; try++ {
		// Prefer early edits: the operator's own fields come first and matter most.
		edits = s.extend(edits, r.IntN(1+r.IntN(len(s.edits))))
	}
	return s.version(edits)
}

// Survey returns about n Edit steps. It divides them evenly among the samples, and
// distributes each sample's edits over its steps in order.
func (all samples) Survey(n int) []schedule.Step {
	var steps []schedule.Step
	for i, s := range all {
		for _, group := range s.groupEdits(max(2, n/len(all))) {
			steps = append(steps, schedule.Step{Op: schedule.Edit, Owner: i, Object: s.version(group)})
		}
	}
	return steps
}

// groupEdits returns up to n groups of edits, and more if a topic would otherwise
// have no group. The edits in a group change different fields.
func (s *sample) groupEdits(n int) (groups [][]int) {
	for next, turn, grouped := 0, 0, 0; next < len(s.edits) && grouped < maxEditsPerStep*n; next++ {
		alone := s.extend(nil, next)
		if len(alone) == 0 {
			continue
		}
		about := s.topicOf(alone)
		sameTopic := func(group []int) bool { return s.topicOf(group) == about }
		grouped++
		if len(groups) < n || !slices.ContainsFunc(groups, sameTopic) {
			groups = append(groups, alone)
			continue
		}
		for range groups {
			group := &groups[turn%len(groups)]
			turn++
			if len(*group) < maxEditsPerStep && sameTopic(*group) && s.independent(*group, next) {
				*group = append(*group, next)
				break
			}
		}
	}
	return groups
}

// A topic is a category of edits. Edits of different topics are never combined.
type topic int

const (
	settings topic = iota
	// ownMetadata is the owner's labels and annotations. They are edited separately
	// to expose a predicate that filters out those events.
	ownMetadata
	// childMetadata is labels and annotations in the spec. They are edited separately
	// to expose an operator that updates them only when the data also changes.
	childMetadata
)

var metadataMap = regexp.MustCompile(`(?i)(labels|annotations)\.`)

func (s *sample) topicOf(edits []int) topic {
	switch at := metadataMap.FindStringIndex(s.changes(edits[:1])[0].Field); {
	case at == nil:
		return settings
	case at[0] == 0:
		return ownMetadata
	}
	return childMetadata
}

// independent reports whether one more edit is valid, and touches other fields.
func (s *sample) independent(edits []int, next int) bool {
	return len(s.changes(s.extend(edits, next))) == len(s.changes(edits))+len(s.changes([]int{next}))
}

// changes returns how a valid version differs from the sample.
func (s *sample) changes(edits []int) []state.Difference {
	return differences(s.base, s.version(edits))
}

func differences(a, b client.Object) []state.Difference {
	return slices.DeleteFunc(state.Between(state.Flatten(a), state.Flatten(b)), state.Difference.InStatus)
}

// Simpler returns the sample itself, and then each of obj's edits alone.
func (all samples) Simpler(_ *rand.Rand, _ schedule.Schedule, i int, obj client.Object) []client.Object {
	s := all[i]
	edits := s.editsOf[obj]
	if len(edits) == 0 {
		return nil
	}
	simpler := []client.Object{s.base}
	for _, edit := range edits {
		if single := s.extend(nil, edit); len(edits) > 1 && len(single) == 1 {
			simpler = append(simpler, s.version(single))
		}
	}
	return simpler
}

// ShortName returns name unchanged, because other manifests may refer to it.
func (samples) ShortName(_ *rand.Rand, name string) string { return name }
