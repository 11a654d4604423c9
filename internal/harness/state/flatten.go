package state

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Outside is the kind of the single Object that represents the outside store.
const Outside = "the outside store"

// Exists is the field that every Object has.
const Exists = "exists"

// Path names a field of an object.
type Path struct {
	ID
	Field string
}

func (p Path) String() string { return p.ID.String() + " " + p.Field }

// Compare orders paths by object and field.
func (p Path) Compare(other Path) int {
	return cmp.Or(p.ID.Compare(other.ID), cmp.Compare(p.Field, other.Field))
}

// DataKey returns the key, if p is a value of a Secret or of the outside store.
func (p Path) DataKey() (string, bool) {
	if p.Kind != "Secret" && p.Kind != Outside {
		return "", false
	}
	return strings.CutPrefix(p.Field, "data.")
}

// CertificateField returns the field for one aspect of the certificate under a key.
func CertificateField(key, aspect string) string { return "x509." + key + "." + aspect }

// Certificate returns the path of the certificate's data key, if p is a field from
// [CertificateField].
func (p Path) Certificate() (Path, bool) {
	rest, ok := strings.CutPrefix(p.Field, "x509.")
	if !ok || p.Kind != "Secret" {
		return Path{}, false
	}
	return Path{p.ID, "data." + rest[:strings.LastIndex(rest, ".")]}, true
}

// InData reports whether p is a value of a Secret, a ConfigMap or the outside store.
func (p Path) InData() bool { return strings.HasPrefix(p.Field, "data.") }

// InStatus reports whether p is a field of the object's status.
func (p Path) InStatus() bool { return strings.HasPrefix(p.Field, "status.") }

// InPodTemplate reports whether a change at p would replace pods.
func (p Path) InPodTemplate() bool {
	return strings.HasPrefix(p.Field, "spec.template.") || strings.HasPrefix(p.Field, "spec.jobTemplate.")
}

// Object is a Kubernetes object flattened into text fields.
type Object struct {
	ID
	Fields map[string]string
}

// State is the objects that exist at one point in a run.
type State []Object

// Get returns the object with the given ID. Its Fields are nil if there is no such object.
func (s State) Get(id ID) Object {
	for _, obj := range s {
		if obj.ID == id {
			return obj
		}
	}
	return Object{}
}

// Has reports whether there is such an object.
func (s State) Has(id ID) bool { return s.Get(id).Fields != nil }

// Data returns the values of a Secret or of the outside store, by their paths.
func (o Object) Data() iter.Seq2[Path, string] {
	return func(yield func(Path, string) bool) {
		for _, field := range slices.Sorted(maps.Keys(o.Fields)) {
			p := Path{o.ID, field}
			if _, ok := p.DataKey(); ok && !yield(p, o.Fields[field]) {
				return
			}
		}
	}
}

// Flatten returns the fields of obj that a controller chooses. It omits the metadata that
// the API server maintains, and decodes a Secret's data.
func Flatten(obj client.Object) Object {
	out := Object{IDOf(obj), map[string]string{Exists: "true"}}
	for k, v := range obj.GetLabels() {
		out.Fields["labels."+k] = v
	}
	for k, v := range obj.GetAnnotations() {
		out.Fields["annotations."+k] = v
	}
	for _, f := range obj.GetFinalizers() {
		out.Fields["finalizers."+f] = "true"
	}
	var owners []string
	for _, ref := range obj.GetOwnerReferences() {
		owners = append(owners, ref.Kind+" "+ref.Name)
	}
	if len(owners) > 0 {
		slices.Sort(owners)
		out.Fields["ownerReferences"] = strings.Join(owners, "\n")
	}

	if secret, ok := obj.(*corev1.Secret); ok {
		out.Fields["type"] = string(secret.Type)
		if secret.Immutable != nil && *secret.Immutable {
			out.Fields["immutable"] = "true"
		}
		for k, v := range secret.Data {
			out.Fields["data."+k] = string(v)
		}
		return out
	}
	// The conversion cannot fail for an object that a client can send or receive.
	content, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	for k, v := range content {
		if k != "metadata" && k != "apiVersion" && k != "kind" {
			walk(out.Fields, k, v)
		}
	}
	return out
}

// FlattenOutside returns the content of an outside store as an Object.
func FlattenOutside(values map[string][]byte) Object {
	out := Object{ID{Kind: Outside}, map[string]string{Exists: "true"}}
	for k, v := range values {
		out.Fields["data."+k] = string(v)
	}
	return out
}

func walk(fields map[string]string, path string, value any) {
	switch v := value.(type) {
	case nil:
	case string:
		fields[path] = v
	case map[string]any:
		for k, item := range v {
			walk(fields, path+"."+k, item)
		}
	case []any:
		for i, item := range v {
			index := strconv.Itoa(i)
			// Index conditions by type. Their order only shows which was set first.
			if m, ok := item.(map[string]any); ok && strings.HasSuffix(path, ".conditions") {
				index = fmt.Sprint(m["type"])
			}
			walk(fields, path+"["+index+"]", item)
		}
	default:
		fields[path] = fmt.Sprint(v)
	}
}
