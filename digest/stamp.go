package digest

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/secretkit/secretkit/internal/names"
)

const (
	stampPrefix = "secretkit/digest."
	maxName     = 63 - len("digest.")
)

// Stamp sets the annotation "secretkit/digest.<name>" on t to d, in memory, and changes
// nothing else. Writing the changed template rolls its pods.
//
// Stamps with different names are independent. Any name is accepted. A name that is not valid
// in an annotation key is replaced by a stable short form.
func Stamp(t *corev1.PodTemplateSpec, name string, d Digest) (changed bool) {
	if Stamped(t, name, d) {
		return false
	}
	metav1.SetMetaDataAnnotation(&t.ObjectMeta, stampKey(name), d.String())
	return true
}

// Stamped reports whether t already has the stamp that Stamp would set.
func Stamped(t *corev1.PodTemplateSpec, name string, d Digest) bool {
	return t.Annotations[stampKey(name)] == d.String()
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

func stampKey(name string) string {
	clean := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '_' {
			return r
		}
		return '-'
	}, name)
	if name == "" || len(name) > maxName || strings.TrimRight(clean, "-._") != name {
		name = names.Shorten(clean, name, maxName)
	}
	return stampPrefix + name
}
