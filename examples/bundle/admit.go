package main

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// +kubebuilder:rbac:groups="",resources=configmaps,verbs=get;list;create;patch;delete

// allowedKinds lists the kinds that a tenant may apply with the operator's permissions. Add
// only namespaced kinds.
//
// WARNING: anyone who can create a Revision can create objects of these kinds. A workload can
// mount any Secret and run as any service account in its namespace, and a RoleBinding can
// grant the operator's own role.
var allowedKinds = []schema.GroupVersionKind{corev1.SchemeGroupVersion.WithKind("ConfigMap")}

// admit returns an error, which blocks the whole Revision, if any manifest is not allowed.
func admit(rev *Revision, manifests []manifest) error {
	type identity struct {
		kind schema.GroupKind
		name string
	}
	places := map[identity]string{}
	for _, m := range manifests {
		gvk := m.object.GroupVersionKind()
		id := identity{gvk.GroupKind(), m.object.GetName()}
		switch namespace := m.object.GetNamespace(); {
		case !slices.Contains(allowedKinds, gvk):
			return blocked("%s is not of an allowed kind: %v", m.place, allowedKinds)
		case namespace != "" && namespace != rev.Namespace:
			return blocked("%s names a namespace other than the Revision's", m.place)
		case len(validation.IsDNS1123Subdomain(id.name)) > 0:
			return blocked("%s has no valid metadata.name", m.place)
		case !onlyStrings(m.object, "labels") || !onlyStrings(m.object, "annotations"):
			return blocked("%s has a label or annotation that is not a string; put it in quotes", m.place)
		case places[id] != "":
			return blocked("%s is the same object as %s", m.place, places[id])
		}
		places[id] = m.place
	}
	return nil
}

// onlyStrings reports whether all labels or annotations of obj are strings. GetLabels and
// GetAnnotations silently drop every entry if one is not, such as `version: 2`.
func onlyStrings(obj *unstructured.Unstructured, field string) bool {
	_, _, err := unstructured.NestedNullCoercingStringMap(obj.Object, "metadata", field)
	return err == nil
}
