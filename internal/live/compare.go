package live

import (
	"maps"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/record"
)

// compareContent compares two versions of an owner, which have the same Go type. It leaves out
// the issued annotations and what the API server changes with them. For a kind with a
// generation, sameSpec also leaves out the status, and all metadata but labels and annotations.
func compareContent(was, now client.Object) (same, sameSpec bool) {
	if _, partial := was.(*metav1.PartialObjectMetadata); partial && was.GetGeneration() != now.GetGeneration() {
		return false, false // Nothing else shows a change of the spec.
	}
	wasMeta, wasBody := split(was)
	nowMeta, nowBody := split(now)
	if wasBody == nil || nowBody == nil {
		return false, false
	}
	same = equality.Semantic.DeepEqual(wasMeta, nowMeta) && reflect.DeepEqual(wasBody, nowBody)
	if same || now.GetGeneration() == 0 {
		return same, same
	}
	delete(wasBody, "status")
	delete(nowBody, "status")
	sameKeys := maps.Equal(wasMeta.Labels, nowMeta.Labels) && maps.Equal(wasMeta.Annotations, nowMeta.Annotations)
	return false, sameKeys && reflect.DeepEqual(wasBody, nowBody)
}

// split returns the metadata that compareContent compares, and obj's other top-level fields.
// body is nil if obj cannot be converted.
func split(obj client.Object) (m metav1.ObjectMeta, body map[string]any) {
	m = meta.AsPartialObjectMetadata(obj).ObjectMeta
	m.Annotations = withoutIssued(m.Annotations)
	m.ResourceVersion, m.Generation, m.ManagedFields = "", 0, nil

	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return m, nil
	}
	body = maps.Clone(content) // An unstructured object returns its own map.
	for _, field := range []string{"apiVersion", "kind", "metadata"} {
		delete(body, field)
	}
	return m, body
}

func withoutIssued(annotations map[string]string) map[string]string {
	rest := map[string]string{}
	for key, value := range annotations {
		if !strings.HasPrefix(key, record.IssuedPrefix) {
			rest[key] = value
		}
	}
	return rest
}

// issuedDiffer reports whether a has an issued annotation that is missing or different in b.
func issuedDiffer(a, b map[string]string) bool {
	for key, value := range a {
		if other, ok := b[key]; strings.HasPrefix(key, record.IssuedPrefix) && (!ok || other != value) {
			return true
		}
	}
	return false
}
