package metadata

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/record"
)

// ApplyToTemplate is like [Apply] for a workload's pod template, where any change restarts the
// pods. It records the keys in an annotation on the workload instead of the template. Applying
// labels that the template already has therefore restarts no pod, and a later call can still
// remove them. If Apply has already written to the template, the record stays in the template.
//
// It reports whether the workload has to be written. On error, workload and template are
// untouched.
func ApplyToTemplate(workload, template metav1.Object, want Set) (changed bool, err error) {
	if _, noted := template.GetAnnotations()[record.Annotation]; noted {
		return Apply(template, want)
	}
	next := &metav1.ObjectMeta{
		Labels:      template.GetLabels(),
		Annotations: withEntry(template.GetAnnotations(), record.Annotation, workload.GetAnnotations(), record.TemplateRecord),
	}
	changed, err = Apply(next, want)
	if changed {
		workload.SetAnnotations(withEntry(workload.GetAnnotations(), record.TemplateRecord, next.Annotations, record.Annotation))
		template.SetLabels(next.Labels)
		template.SetAnnotations(withEntry(next.Annotations, record.Annotation, nil, ""))
	}
	return changed, err
}

// withEntry returns a copy of to in which toKey is set to from[fromKey]. If from has no
// fromKey, toKey is removed.
func withEntry(to map[string]string, toKey string, from map[string]string, fromKey string) map[string]string {
	next := map[string]string{}
	maps.Copy(next, to)
	delete(next, toKey)
	if value, ok := from[fromKey]; ok {
		next[toKey] = value
	}
	if len(next) == 0 {
		return nil
	}
	return next
}
