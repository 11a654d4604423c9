package metadata

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/record"
)

// ApplyToTemplate is Apply for a workload's pod template, where any change restarts the
// pods. It notes the keys on the workload, and not in the template. So giving a template
// the labels that it has already restarts nothing, and they are still removed later.
// A template that Apply has written to keeps its notes where they are.
//
// It reports whether the workload has to be written. On error both are untouched.
func ApplyToTemplate(workload, template metav1.Object, want Set) (changed bool, err error) {
	if _, noted := template.GetAnnotations()[record.Annotation]; noted {
		return Apply(template, want)
	}
	next := &metav1.ObjectMeta{
		Labels:      template.GetLabels(),
		Annotations: moved(template.GetAnnotations(), record.Annotation, workload.GetAnnotations(), record.TemplateRecord),
	}
	if changed, err = Apply(next, want); changed {
		workload.SetAnnotations(moved(workload.GetAnnotations(), record.TemplateRecord, next.Annotations, record.Annotation))
		template.SetLabels(next.Labels)
		template.SetAnnotations(moved(next.Annotations, record.Annotation, nil, ""))
	}
	return changed, err
}

// moved returns a copy of to in which toKey has what fromKey has in from, or is absent like that.
func moved(to map[string]string, toKey string, from map[string]string, fromKey string) map[string]string {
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
