package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kjson "sigs.k8s.io/json"

	"github.com/secretkit/secretkit/internal/documents"
)

// Set holds the content of manifests, in the order in which it was read.
type Set struct {
	CRDs []*apiextensionsv1.CustomResourceDefinition
	// Objects holds everything that is not a CRD.
	Objects []Object
}

// Object is an object as it was written, including its status, and the name of its
// file.
type Object struct {
	*unstructured.Unstructured
	File string
}

// Load reads YAML and JSON files. For a folder, it reads the .yaml, .yml and .json
// files in name order, and skips subfolders. Each file is read once, even if several
// paths refer to it.
//
// Lists are unpacked. Empty documents, kustomize's own files and exact copies of a
// CRD are skipped. Any other document must be an object with a unique name. An error
// gives the file, the position and the cause. On error the Set is empty.
func Load(paths []string) (Set, error) {
	l := loader{places: map[string]string{}}
	for _, path := range paths {
		files, err := expand(path)
		for i := 0; i < len(files) && err == nil; i++ {
			err = l.addFile(files[i])
		}
		if err != nil {
			return Set{}, err
		}
	}
	return l.set, nil
}

type loader struct {
	set    Set
	read   []fs.FileInfo
	places map[string]string // where each object is, by its group, kind and name
}

func (l *loader) addFile(file string) error {
	info, err := os.Stat(file)
	if err != nil || slices.ContainsFunc(l.read, func(other fs.FileInfo) bool { return os.SameFile(info, other) }) {
		return err
	}
	l.read = append(l.read, info)
	decoded, err := documents.ReadFileStrict(file)
	for i := 0; i < len(decoded) && err == nil; i++ {
		err = l.add(decoded[i].Value, file, fmt.Sprintf("%s: line %d", file, decoded[i].Line))
	}
	return err
}

// add adds a document or an item of a list. Errors start with place.
func (l *loader) add(value any, file, place string) error {
	fields, ok := value.(map[string]any)
	if !ok {
		return fmt.Errorf("%s: not a Kubernetes object; expected apiVersion, kind and metadata", place)
	}
	obj := &unstructured.Unstructured{Object: fields}
	err := checkType(obj)
	switch {
	case err != nil:
	case isKustomization(obj):
	case isList(obj):
		return l.addItems(obj, file, place)
	default:
		err = l.addObject(obj, file, place)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", place, err)
	}
	return nil
}

func (l *loader) addItems(list *unstructured.Unstructured, file, place string) error {
	value, present := list.Object["items"]
	items, ok := value.([]any)
	if !present || !ok && value != nil {
		return fmt.Errorf("%s: %s needs a list under items", place, list.GetKind())
	}
	itemKind := strings.TrimSuffix(list.GetKind(), "List")
	for i, item := range items {
		// The API server leaves the type out of the items of a SecretList.
		if fields, ok := item.(map[string]any); ok && itemKind != "" && fields["kind"] == nil && fields["apiVersion"] == nil {
			fields["kind"] = itemKind
			fields["apiVersion"] = list.GetAPIVersion()
		}
		if err := l.add(item, file, fmt.Sprintf("%s, item %d", place, i+1)); err != nil {
			return err
		}
	}
	return nil
}

func (l *loader) addObject(obj *unstructured.Unstructured, file, place string) error {
	if err := checkObject(obj); err != nil {
		return err
	}
	id := obj.GroupVersionKind().Group + " " + describe(obj)
	first, known := l.places[id]
	l.places[id] = cmp.Or(first, place)
	switch {
	case obj.GroupVersionKind().GroupKind() == apiextensionsv1.Kind("CustomResourceDefinition"):
		return l.addCRD(obj, first)
	case known:
		return fmt.Errorf("%s is also in %s; list only one of the two, or rename one", describe(obj), first)
	}
	l.set.Objects = append(l.set.Objects, Object{obj, file})
	return nil
}

// addCRD adds a CRD, unless it is a copy of the one at the place first.
func (l *loader) addCRD(obj *unstructured.Unstructured, first string) error {
	if want := apiextensionsv1.SchemeGroupVersion.String(); obj.GetAPIVersion() != want {
		return fmt.Errorf("%s: %s is not served; generate the CRD as %s", describe(obj), obj.GetAPIVersion(), want)
	}
	data, _ := obj.MarshalJSON() // It was decoded from JSON.
	crd := &apiextensionsv1.CustomResourceDefinition{}
	unknown, err := kjson.UnmarshalStrict(data, crd)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return fmt.Errorf("%s: does not decode: %w", describe(obj), err)
	}
	if i := slices.IndexFunc(l.set.CRDs, func(known *apiextensionsv1.CustomResourceDefinition) bool { return known.Name == crd.Name }); i < 0 {
		l.set.CRDs = append(l.set.CRDs, crd)
	} else if !equality.Semantic.DeepEqual(l.set.CRDs[i].Spec, crd.Spec) {
		return fmt.Errorf("%s differs from the one in %s; list only one of the two", describe(obj), cmp.Or(first, "an earlier manifest"))
	}
	return nil
}

func isKustomization(obj *unstructured.Unstructured) bool {
	gvk := obj.GroupVersionKind()
	return gvk.Group == "kustomize.config.k8s.io" && (gvk.Kind == "Kustomization" || gvk.Kind == "Component")
}

// isList reports whether obj is a list. A resource whose kind ends in "List" differs
// from a list by having a name.
func isList(obj *unstructured.Unstructured) bool {
	_, hasItems := obj.Object["items"]
	return obj.GetKind() == "List" || strings.HasSuffix(obj.GetKind(), "List") && hasItems && obj.GetName() == ""
}
