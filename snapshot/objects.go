package snapshot

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Objects decodes the content as Kubernetes manifests: YAML documents, or JSON
// values one after another. Arrays and "kind: List" are flattened, and empty
// documents are skipped. An absent key gives none.
//
// It refuses content of more than 1,000,000 keys and values, and one document
// with more than 500,000 separators such as commas and colons.
//
// The error is PreconditionsNotMet. It gives a position and, unlike a parser's,
// quotes no content. The objects are ordinary ones: printing them shows it all.
func (v Value) Objects() ([]*unstructured.Unstructured, error) {
	documents, err := parse(v.unmarked())
	var objects []*unstructured.Unstructured
	if err == nil {
		objects, err = flatten(nil, documents)
	}
	if err != nil {
		return nil, v.ref.unmet("%w", err)
	}
	return objects, nil
}

func parse(text []byte) ([]any, error) {
	start := bytes.TrimSpace(text)
	hasMarker := bytes.Contains(text, []byte("\n---")) || bytes.Contains(text, []byte("\r---"))
	switch {
	case bytes.HasPrefix(text, gzipMagic):
		return nil, errors.New("is still gzip; ReadOptions.Gunzip unpacks one layer")
	case !utf8.Valid(text):
		return nil, errors.New("is not UTF-8 text")
	case len(start) > 0 && (start[0] == '{' || start[0] == '[') && !hasMarker:
		return parseJSON(text)
	}
	return parseYAML(text)
}

func flatten(objects []*unstructured.Unstructured, documents []any) (_ []*unstructured.Unstructured, err error) {
	for _, document := range documents {
		switch document := document.(type) {
		case nil:
		case []any:
			objects, err = flatten(objects, document)
		case map[string]any:
			obj := &unstructured.Unstructured{Object: document}
			switch {
			case isList(obj):
				objects, err = flatten(objects, []any{document["items"]})
			case obj.GetAPIVersion() == "" || obj.GetKind() == "":
				err = fmt.Errorf("has no apiVersion or no kind in manifest %d", len(objects)+1)
			default:
				objects = append(objects, obj)
			}
		default:
			err = fmt.Errorf("has a plain value in place of manifest %d", len(objects)+1)
		}
		if err != nil {
			return nil, err
		}
	}
	return objects, nil
}

// isList tells a list, an empty one too, from a resource of a kind such as AllowList.
func isList(obj *unstructured.Unstructured) bool {
	items, listed := obj.Object["items"]
	empty := listed && items == nil && obj.GetName() == ""
	return obj.GetKind() == "List" || strings.HasSuffix(obj.GetKind(), "List") && (obj.IsList() || empty)
}
