package snapshot

import (
	"bytes"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/secretkit/secretkit/internal/documents"
)

// Objects decodes the content as Kubernetes manifests: YAML documents, or a sequence of JSON
// values. It flattens arrays and "kind: List", and skips empty documents. If the key is
// absent, it returns no objects.
//
// It returns an error if the content has more than 1,000,000 keys and values, or if one
// document has more than 500,000 separators such as commas and colons.
//
// Package outcome reports its errors as PreconditionsNotMet. Unlike a parser's errors, they
// give a position but quote no content.
//
// WARNING: the returned objects are not redacted. Printing them shows their content.
func (v Value) Objects() ([]*unstructured.Unstructured, error) {
	if !v.Found() {
		return nil, nil
	}
	content := v.data()
	if bytes.HasPrefix(content, gzipMagic) {
		return nil, v.ref.preconditionErr("is still gzip; ReadOptions.Gunzip unpacks one layer")
	}
	decoded, err := documents.Decode(content)
	if err != nil {
		return nil, v.ref.preconditionErr("%w", err)
	}
	var objects []*unstructured.Unstructured
	for _, document := range decoded {
		if objects, err = flatten(objects, []any{document.Value}); err != nil {
			return nil, v.ref.preconditionErr("%w", err)
		}
	}
	return objects, nil
}

func flatten(objects []*unstructured.Unstructured, values []any) (_ []*unstructured.Unstructured, err error) {
	for _, document := range values {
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

// isList reports whether obj is a list, possibly empty. A resource whose kind only ends in
// "List", such as AllowList, is not a list.
func isList(obj *unstructured.Unstructured) bool {
	items, listed := obj.Object["items"]
	empty := listed && items == nil && obj.GetName() == ""
	return obj.GetKind() == "List" || strings.HasSuffix(obj.GetKind(), "List") && (obj.IsList() || empty)
}
