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
	err := errors.Join(
		checkStrings("metadata.labels", metadata["labels"]),
		checkStrings("metadata.annotations", metadata["annotations"]),
		checkSecret(obj),
	)
	if err != nil {
		return fmt.Errorf("%s: %w", describe(obj), err)
	}
	return nil
}

func checkSecret(obj *unstructured.Unstructured) error {
	if obj.GetAPIVersion() != "v1" || obj.GetKind() != "Secret" {
		return nil
	}
	for _, field := range []string{"data", "stringData"} {
		entries, _ := obj.Object[field].(map[string]any)
		for key := range entries {
			if len(validation.IsConfigMapKey(key)) > 0 { // Do not quote the key: it may be a line such as KEY=value.
				return fmt.Errorf("a key of %s is not valid; write key: value, with only letters, digits, '-', '_' and '.' in the key", field)
			}
		}
		if err := checkStrings(field, obj.Object[field]); err != nil {
			return err
		}
	}
	data, _ := obj.Object["data"].(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(data)) {
		text, _ := data[key].(string)
		if _, err := base64.StdEncoding.DecodeString(text); err != nil {
			return fmt.Errorf("data[%s] is not base64; encode it, or move it to stringData", key)
		}
	}
	return nil
}

// checkStrings accepts a map of strings. As on the server, null counts as empty.
func checkStrings(field string, value any) error {
	entries, ok := value.(map[string]any)
	if !ok && value != nil {
		return fmt.Errorf("%s is not a map", field)
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if _, ok := entries[key].(string); !ok && entries[key] != nil {
			return fmt.Errorf("%s[%s] is not a string; put it in quotes", field, key)
		}
	}
	return nil
}

func describe(obj *unstructured.Unstructured) string {
	return obj.GetKind() + " " + strings.TrimPrefix(obj.GetNamespace()+"/"+obj.GetName(), "/")
}
