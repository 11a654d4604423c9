package digest

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/names"
)

// Stamp sets the annotation "secretkit/digest.<name>" on t to d, in memory, and changes
// nothing else. Writing the changed template rolls its pods.
//
// Stamps with different names are independent. Any name is accepted. A name that is not valid
// in an annotation key is replaced by a stable short form.
func Stamp(t *corev1.PodTemplateSpec, name string, d Digest) (changed bool) {
	key, value := names.StampKey(name), d.String()
	if t.Annotations[key] == value {
		return false
	}
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, key, value)
	return true
}

// OfConfigMap is like [Of] for the data and binary data of a ConfigMap. It ignores metadata.
func OfConfigMap(c *corev1.ConfigMap) Digest {
	data := make(map[string][]byte, len(c.Data)+len(c.BinaryData))
	maps.Copy(data, c.BinaryData)
	for key, text := range c.Data {
		data[key] = []byte(text)
	}
	return Of(data)
}
