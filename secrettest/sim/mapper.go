package sim

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// mapper is the RESTMapper of a catalog.
type mapper struct{ kinds *catalog }

func (k *kind) mapping() *meta.RESTMapping {
	m := &meta.RESTMapping{Resource: k.resource.WithVersion(k.gvk.Version), GroupVersionKind: k.gvk, Scope: meta.RESTScopeRoot}
	if k.namespaced {
		m.Scope = meta.RESTScopeNamespace
	}
	return m
}

func (m mapper) RESTMapping(gk schema.GroupKind, versions ...string) (*meta.RESTMapping, error) {
	mappings, err := m.RESTMappings(gk, versions...)
	if err != nil {
		return nil, err
	}
	return mappings[0], nil
}

func (m mapper) RESTMappings(gk schema.GroupKind, versions ...string) ([]*meta.RESTMapping, error) {
	var mappings []*meta.RESTMapping
	for _, v := range versions {
		if k := m.kinds.lookup(gk.WithVersion(v)); k != nil {
			mappings = append(mappings, k.mapping())
		}
	}
	if !slices.ContainsFunc(versions, func(v string) bool { return v != "" }) {
		for _, k := range m.kinds.served(func(gvk schema.GroupVersionKind) bool { return gvk.GroupKind() == gk }) {
			mappings = append(mappings, k.mapping())
		}
	}
	// A real mapper also maps list kinds, and a multi-namespace cache looks them up.
	if item, isList := strings.CutSuffix(gk.Kind, "List"); isList && len(mappings) == 0 {
		mappings, _ = m.RESTMappings(schema.GroupKind{Group: gk.Group, Kind: item}, versions...)
		for _, mapping := range mappings {
			mapping.GroupVersionKind.Kind = gk.Kind
		}
	}
	if len(mappings) == 0 {
		return nil, &meta.NoKindMatchError{GroupKind: gk, SearchedVersions: versions}
	}
	return mappings, nil
}

// byResource builds a mapper for lookups by resource, which are rare.
func (m mapper) byResource() meta.RESTMapper {
	kinds := m.kinds.served(func(schema.GroupVersionKind) bool { return true })
	var preferred []schema.GroupVersion
	for _, k := range kinds {
		preferred = append(preferred, k.gvk.GroupVersion())
	}
	all := meta.NewDefaultRESTMapper(slices.Compact(preferred))
	for _, k := range kinds {
		mapping := k.mapping()
		all.AddSpecific(k.gvk, mapping.Resource, k.gvk.GroupVersion().WithResource(k.singular), mapping.Scope)
	}
	return all
}

func (m mapper) KindFor(r schema.GroupVersionResource) (schema.GroupVersionKind, error) {
	kinds, err := m.KindsFor(r)
	if err != nil {
		return schema.GroupVersionKind{}, err
	}
	return kinds[0], nil
}

func (m mapper) KindsFor(r schema.GroupVersionResource) ([]schema.GroupVersionKind, error) {
	return m.byResource().KindsFor(r)
}

func (m mapper) ResourceFor(r schema.GroupVersionResource) (schema.GroupVersionResource, error) {
	resources, err := m.ResourcesFor(r)
	if err != nil {
		return schema.GroupVersionResource{}, err
	}
	return resources[0], nil
}

func (m mapper) ResourcesFor(r schema.GroupVersionResource) ([]schema.GroupVersionResource, error) {
	return m.byResource().ResourcesFor(r)
}

func (m mapper) ResourceSingularizer(resource string) (string, error) {
	return m.byResource().ResourceSingularizer(resource)
}
