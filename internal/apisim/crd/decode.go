package crd

import (
	"errors"
	"fmt"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/json"
)

// Decode returns the object in a request's body, pruned and defaulted. If
// strict is set, unknown and repeated fields are an error.
func (v *Version) Decode(data []byte, strict bool) (*unstructured.Unstructured, error) {
	u := &unstructured.Unstructured{}
	var strictErrs []error
	var err error
	if strict {
		strictErrs, err = json.UnmarshalStrict(data, &u.Object)
	} else {
		err = json.UnmarshalCaseSensitivePreserveInts(data, &u.Object)
	}
	if err != nil {
		return nil, err
	}
	if u.Object == nil {
		return nil, errors.New("the body is not an object")
	}
	unknown, err := v.prune(u, strict)
	if err != nil {
		return nil, err
	}
	for _, path := range unknown {
		strictErrs = append(strictErrs, fmt.Errorf(`unknown field "%s"`, path))
	}
	if len(strictErrs) > 0 {
		return nil, runtime.NewStrictDecodingError(strictErrs)
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(u.Object, v.structural)
	v.Default(u)
	return u, nil
}

// Default fills in u's defaults.
func (v *Version) Default(u *unstructured.Unstructured) { defaulting.Default(u.Object, v.structural) }

// Prune sets u's apiVersion to this version, and drops the fields that are not in its
// schema. Without a conversion webhook, the API server converts in the same way.
func (v *Version) Prune(u *unstructured.Unstructured) error {
	_, err := v.prune(u, false)
	return err
}

// prune implements Prune. It also checks the field types in the metadata of u and of
// embedded objects. If report is set, it returns the paths that it dropped.
func (v *Version) prune(u *unstructured.Unstructured, report bool) ([]string, error) {
	metadata, found, unknown, err := objectmeta.GetObjectMetaWithOptions(u.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: report})
	if err != nil {
		return nil, err
	}
	dropped := pruning.PruneWithOptions(u.Object, v.structural, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: report})
	coerceErr, embedded := objectmeta.CoerceWithOptions(nil, u.Object, v.structural, false, objectmeta.CoerceOptions{ReturnUnknownFieldPaths: report})
	if coerceErr != nil {
		return nil, coerceErr
	}
	u.SetGroupVersionKind(v.Kind)
	if found {
		err = objectmeta.SetObjectMeta(u.Object, metadata)
	}
	return append(append(unknown, dropped...), embedded...), err
}
