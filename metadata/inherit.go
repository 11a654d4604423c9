package metadata

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Filter selects labels and annotations by key or by pattern. In a pattern, * matches any
// sequence of characters, including "/". The zero Filter selects nothing.
type Filter struct{ Labels, Annotations []string }

// Inherit returns a copy of the labels and annotations of from that f selects.
//
// Some keys are inherited only if f names them exactly, and never through a pattern:
//
//   - keys that a deployment, backup or Secret tool uses to track its objects
//   - instructions to a Secret replicator
//   - kubernetes.io/service-account.*
//
// This library's own keys are never inherited. Neither is an annotation that holds a whole
// object, such as kubectl's last-applied-configuration.
func Inherit(from metav1.Object, f Filter) Set {
	return Set{pick(from.GetLabels(), f.Labels), pick(from.GetAnnotations(), f.Annotations)}
}

func pick(from map[string]string, patterns []string) map[string]string {
	if len(patterns) == 0 {
		return nil
	}
	var picked map[string]string
	for k, v := range from {
		if !inheritable(patterns, k) {
			continue
		}
		if picked == nil {
			picked = map[string]string{}
		}
		picked[k] = v
	}
	return picked
}

func inheritable(patterns []string, key string) bool {
	if !matchesAny(patterns, key) {
		return false
	}
	switch classOf(key) {
	case ordinary:
		return true
	case tracking, restricted:
		return slices.ContainsFunc(patterns, func(p string) bool { return strings.TrimSpace(p) == key })
	default:
		return false
	}
}
