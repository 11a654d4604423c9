package metadata

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Filter lists keys or patterns. In a pattern * matches any run of characters,
// "/" too. The zero Filter passes nothing.
type Filter struct{ Labels, Annotations []string }

// Inherit returns a copy of the labels and annotations of from that f passes.
//
// A pattern never passes the keys by which a deployment, backup or Secret tool
// knows its objects, a replicator's instructions or kubernetes.io/service-account.*; name such a key exactly to
// pass it. Nothing passes this library's own keys, or an annotation that holds a
// whole object, such as kubectl's last-applied-configuration.
func Inherit(from metav1.Object, f Filter) Set {
	return Set{pick(from.GetLabels(), f.Labels), pick(from.GetAnnotations(), f.Annotations)}
}

func pick(from map[string]string, patterns []string) map[string]string {
	if len(patterns) == 0 {
		return nil
	}
	var picked map[string]string
	for k, v := range from {
		if !passes(patterns, k) {
			continue
		}
		if picked == nil {
			picked = map[string]string{}
		}
		picked[k] = v
	}
	return picked
}

func passes(patterns []string, key string) bool {
	if !matchesAny(patterns, key) {
		return false
	}
	switch classOf(key) {
	case ordinary:
		return true
	case tracking, guarded:
		return slices.ContainsFunc(patterns, func(p string) bool { return strings.TrimSpace(p) == key })
	default:
		return false
	}
}
