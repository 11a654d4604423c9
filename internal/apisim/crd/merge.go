package crd

import (
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

func (d *Definition) mergeTypes() (managedfields.TypeConverter, error) {
	models := map[string]*spec.Schema{}
	for _, v := range d.Versions {
		model := v.structural.ToKubeOpenAPI()
		describeResources(model, true)
		model.AddExtension("x-kubernetes-group-version-kind", []any{
			map[string]any{"group": v.Kind.Group, "version": v.Kind.Version, "kind": v.Kind.Kind},
		})
		models[v.Kind.Version] = model
	}
	return managedfields.NewTypeConverter(models, false)
}

// describeResources adds the fields that a CRD's schema omits: the apiVersion, kind
// and metadata of the root and of each embedded object.
func describeResources(s *spec.Schema, root bool) {
	for name, property := range s.Properties {
		describeResources(&property, false)
		s.Properties[name] = property
	}
	if s.Items != nil && s.Items.Schema != nil {
		describeResources(s.Items.Schema, false)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		describeResources(s.AdditionalProperties.Schema, false)
	}
	if embedded, _ := s.Extensions.GetBool("x-kubernetes-embedded-resource"); root || embedded {
		addStrings(s, "apiVersion", "kind")
		s.SetProperty("metadata", *metadataModel())
	}
}

func metadataModel() *spec.Schema {
	owner := new(spec.Schema).Typed("object", "")
	addStrings(owner, "apiVersion", "kind", "name", "uid")
	owner.SetProperty("controller", *spec.BoolProperty())
	owner.SetProperty("blockOwnerDeletion", *spec.BoolProperty())
	owner.AddExtension("x-kubernetes-map-type", "atomic")
	owners := spec.ArrayProperty(owner)
	owners.AddExtension("x-kubernetes-list-type", "map")
	owners.AddExtension("x-kubernetes-list-map-keys", []any{"uid"})
	finalizers := spec.ArrayProperty(spec.StringProperty())
	finalizers.AddExtension("x-kubernetes-list-type", "set")

	metadata := new(spec.Schema).Typed("object", "")
	addStrings(metadata, "name", "generateName", "namespace", "selfLink", "uid", "resourceVersion")
	return metadata.
		SetProperty("creationTimestamp", *spec.DateTimeProperty()).
		SetProperty("deletionTimestamp", *spec.DateTimeProperty()).
		SetProperty("generation", *spec.Int64Property()).
		SetProperty("deletionGracePeriodSeconds", *spec.Int64Property()).
		SetProperty("labels", *spec.MapProperty(spec.StringProperty())).
		SetProperty("annotations", *spec.MapProperty(spec.StringProperty())).
		SetProperty("finalizers", *finalizers).
		SetProperty("ownerReferences", *owners).
		SetProperty("managedFields", *spec.ArrayProperty(new(spec.Schema).Typed("object", "")))
}

func addStrings(s *spec.Schema, names ...string) {
	for _, name := range names {
		s.SetProperty(name, *spec.StringProperty())
	}
}
