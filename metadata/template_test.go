package metadata_test

import (
	"maps"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/metadata"
)

func applyToTemplate(t rapid.TB, workload, template metav1.Object, want metadata.Set) bool {
	t.Helper()
	changed, err := metadata.ApplyToTemplate(workload, template, want)
	if err != nil {
		t.Fatal(err)
	}
	return changed
}

func TestLegacyTemplateStaysAsItIsAndIsStillPruned(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old, next := genSet.Draw(t, "old"), genSet.Draw(t, "next")
		workload, template := &metav1.ObjectMeta{}, &metav1.ObjectMeta{Labels: maps.Clone(old.Labels), Annotations: maps.Clone(old.Annotations)}
		for _, want := range []metadata.Set{old, next} {
			applyToTemplate(t, workload, template, want)
			same(t, "the template", want, metadata.Set{Labels: template.Labels, Annotations: template.Annotations})
			same(t, "a second call changes it", false, applyToTemplate(t, workload, template, want))
		}
	})
}

func TestTemplateThatApplyWroteToStaysAsItIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want, workload, template := genSet.Draw(t, "want"), &metav1.ObjectMeta{}, &metav1.ObjectMeta{}
		apply(t, "", template, want)
		same(t, "changed", false, applyToTemplate(t, workload, template, want))
	})
}
