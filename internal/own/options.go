package own

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/metadata"
)

// Options is ownership.Options, which documents the fields and converts to this type.
type Options struct {
	Inherit         metadata.Filter
	Template, Fixed metadata.Set
	Allow           []string

	Adopt, Reclaim, Retain bool
	Family, Manager        string
	FormerManagers         []string
}

var anyKey = []string{"*"}

// Metadata merges the labels and annotations that an object gets from owner.
func (o *Options) Metadata(owner client.Object) (metadata.Set, []metadata.Clash, error) {
	var declared metadata.Set
	if i, ok := owner.(interface{ InheritedMetadata() metadata.Set }); ok {
		declared = i.InheritedMetadata()
	}
	inherited := metadata.Inherit(owner, o.Inherit)
	if empty(declared) && empty(o.Template) && empty(o.Fixed) {
		return inherited, nil, nil // The API server has already validated these.
	}
	return metadata.Merge(
		inheritedLayer(inherited),
		metadata.Layer{Name: "InheritedMetadata", Set: declared, Allow: o.Allow},
		metadata.Layer{Name: "Template", Set: o.Template, Allow: o.Allow},
		metadata.Layer{Name: "Fixed", Set: o.Fixed, Allow: anyKey},
	)
}

// inheritedLayer allows any key, since Inherit returns a restricted one only if the filter names
// it exactly.
func inheritedLayer(s metadata.Set) metadata.Layer {
	return metadata.Layer{Name: "Inherit", Set: s, Allow: anyKey}
}

func empty(s metadata.Set) bool { return len(s.Labels)+len(s.Annotations) == 0 }
