package sim

import (
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kubeversion "k8s.io/apimachinery/pkg/version"
)

func noSuchPath() error {
	return statusError(http.StatusNotFound, metav1.StatusReasonNotFound, "the server could not find the requested resource")
}

// discoverGroups serves the discovery paths that have no group version.
func (c *catalog) discoverGroups(path []string) (any, error) {
	switch path[0] {
	case "version":
		// The release that the differential tests compare against.
		return kubeversion.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0+sim"}, nil
	case "api":
		return metav1.APIVersions{TypeMeta: metav1.TypeMeta{Kind: "APIVersions"}, Versions: []string{"v1"}}, nil
	case "apis":
	default:
		return nil, noSuchPath()
	}
	var groups []metav1.APIGroup
	var last schema.GroupVersion
	for _, k := range c.served(func(gvk schema.GroupVersionKind) bool { return gvk.Group != "" }) {
		if k.gvk.GroupVersion() == last {
			continue
		}
		last = k.gvk.GroupVersion()
		v := metav1.GroupVersionForDiscovery{GroupVersion: k.gvk.GroupVersion().String(), Version: k.gvk.Version}
		if len(groups) == 0 || groups[len(groups)-1].Name != k.gvk.Group {
			groups = append(groups, metav1.APIGroup{Name: k.gvk.Group, PreferredVersion: v})
		}
		group := &groups[len(groups)-1]
		group.Versions = append(group.Versions, v)
	}
	if len(path) == 1 {
		return metav1.APIGroupList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroupList"}, Groups: groups}, nil
	}
	for _, group := range groups {
		if group.Name == path[1] {
			group.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "APIGroup"}
			return group, nil
		}
	}
	return nil, noSuchPath()
}

func (c *catalog) discoverResources(gv schema.GroupVersion) (*metav1.APIResourceList, error) {
	list := &metav1.APIResourceList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "APIResourceList"}, GroupVersion: gv.String()}
	for _, k := range c.served(func(gvk schema.GroupVersionKind) bool { return gvk.GroupVersion() == gv }) {
		list.APIResources = append(list.APIResources, metav1.APIResource{
			Name: k.resource.Resource, SingularName: k.singular, Kind: k.gvk.Kind, Namespaced: k.namespaced,
			Verbs: metav1.Verbs{"create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"},
		})
		if k.hasStatus {
			list.APIResources = append(list.APIResources, metav1.APIResource{
				Name: k.resource.Resource + "/status", Kind: k.gvk.Kind, Namespaced: k.namespaced,
				Verbs: metav1.Verbs{"get", "patch", "update"},
			})
		}
	}
	if len(list.APIResources) == 0 {
		return nil, noSuchPath()
	}
	return list, nil
}
