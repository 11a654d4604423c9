package manifest

import (
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

func checkType(obj *unstructured.Unstructured) error {
	for _, field := range []string{"apiVersion", "kind"} {
		if text, _ := obj.Object[field].(string); text == "" {
			return fmt.Errorf("%s is missing; list only files of Kubernetes objects", field)
		}
	}
	if gv, err := schema.ParseGroupVersion(obj.GetAPIVersion()); err != nil || gv.Version == "" {
		return errors.New("apiVersion is malformed; write it like v1 or apps/v1")
	}
	return nil
}

// checkObject rejects metadata that Unstructured's getters would silently read as
// empty, and malformed Secret values, which a later decoder might quote in an error.
func checkObject(obj *unstructured.Unstructured) error {
	metadata, _ := obj.Object["metadata"].(map[string]any)
	for _, field := range []string{"name", "namespace"} {
		if _, ok := metadata[field].(string); !ok && metadata[field] != nil {
			return fmt.Errorf("%s: metadata.%s is not a string; put it in quotes", obj.GetKind(), field)
		}
	}
	if obj.GetName() == "" {
		return fmt.Errorf("%s: metadata.name is missing", obj.GetKind())
	}
	err := errors.Join(checkStrings("metadata.labels", metadata["labels"]), checkStrings("metadata.annotations", metadata["annotations"]))
	if obj.GetAPIVersion() == "v1" && obj.GetKind() == "Secret" {
		err = errors.Join(err, checkStrings("data", obj.Object["data"]), checkStrings("stringData", obj.Object["stringData"]))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", describe(obj), err)
	}
	return nil
}

// checkStrings checks labels, annotations or a Secret's values. As on the server, null counts
// as empty.
func checkStrings(field string, value any) error {
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		return fmt.Errorf("%s is not a map", field)
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		text, isText := entries[key].(string)
		_, notBase64 := base64.StdEncoding.DecodeString(text)
		switch {
		case !strings.HasPrefix(field, "metadata.") && len(validation.IsConfigMapKey(key)) > 0:
			// Do not quote the key: it may be a line such as KEY=value.
			return fmt.Errorf("a key of %s is not valid; write key: value, with only letters, digits, '-', '_' and '.' in the key", field)
		case !isText && entries[key] != nil:
			return fmt.Errorf("%s[%s] is not a string; put it in quotes", field, key)
		case field == "data" && notBase64 != nil:
			return fmt.Errorf("data[%s] is not base64; encode it, or move it to stringData", key)
		}
	}
	return nil
}

func describe(obj *unstructured.Unstructured) string {
	return obj.GetKind() + " " + strings.TrimPrefix(obj.GetNamespace()+"/"+obj.GetName(), "/")
}
