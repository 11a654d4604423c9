package crd

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/environment"
)

// compileSchema sets v's schema and validators, or returns the schema's errors.
func (v *Version) compileSchema(path *field.Path, source *apiextensionsv1.CustomResourceValidation) field.ErrorList {
	if source == nil || source.OpenAPIV3Schema == nil {
		return field.ErrorList{field.Required(path, "each version needs a schema")}
	}
	unusable := func(err error) field.ErrorList {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	props := &apiextensions.JSONSchemaProps{}
	err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(source.OpenAPIV3Schema, props, nil)
	if err != nil {
		return unusable(err)
	}
	if v.structural, err = structuralschema.NewStructural(props); err != nil {
		return unusable(err)
	}
	if errs := structuralschema.ValidateStructural(path, v.structural); len(errs) > 0 {
		return errs
	}
	if errs := checkExtensions(path, v.structural, true); len(errs) > 0 {
		return errs
	}
	errs, err := defaulting.ValidateDefaults(context.Background(), path, v.structural, true, true)
	if err != nil {
		return unusable(err)
	}
	if len(errs) > 0 {
		return errs
	}
	if err := defaulting.PruneDefaults(v.structural); err != nil {
		return unusable(err)
	}
	whole, openAPI, err := validation.NewSchemaValidator(props)
	if err != nil {
		return unusable(err)
	}
	v.whole = whole
	if status, ok := openAPI.Properties["status"]; ok {
		v.status = validation.NewSchemaValidatorFromOpenAPI(&status)
	}
	v.rules = newRules(v.structural)
	return nil
}

// checkExtensions returns the invalid list types and CEL rules in s and its children.
// Without this check, they would make every write fail with a less helpful error.
func checkExtensions(path *field.Path, s *structuralschema.Structural, root bool) field.ErrorList {
	errs := append(checkListType(path, s), checkRules(path.Child("x-kubernetes-validations"), s, root || s.XEmbeddedResource)...)
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		property := s.Properties[name]
		errs = append(errs, checkExtensions(path.Child("properties").Key(name), &property, false)...)
	}
	if s.Items != nil {
		errs = append(errs, checkExtensions(path.Child("items"), s.Items, false)...)
	}
	if values := s.AdditionalProperties; values != nil && values.Structural != nil {
		errs = append(errs, checkExtensions(path.Child("additionalProperties"), values.Structural, false)...)
	}
	return errs
}

func checkListType(path *field.Path, s *structuralschema.Structural) (errs field.ErrorList) {
	if s.XListType == nil {
		return nil
	}
	if known := []string{"atomic", "map", "set"}; !slices.Contains(known, *s.XListType) {
		return field.ErrorList{field.NotSupported(path.Child("x-kubernetes-list-type"), *s.XListType, known)}
	}
	if *s.XListType != "map" {
		return nil
	}
	path = path.Child("x-kubernetes-list-map-keys")
	if len(s.XListMapKeys) == 0 || s.Items == nil {
		return field.ErrorList{field.Required(path, "a list of type map needs items and keys")}
	}
	for _, key := range s.XListMapKeys {
		if _, ok := s.Items.Properties[key]; !ok {
			errs = append(errs, field.Invalid(path, key, "must be a property of the items"))
		}
	}
	return errs
}

func checkRules(path *field.Path, s *structuralschema.Structural, resource bool) (errs field.ErrorList) {
	if len(s.XValidations) == 0 {
		return nil
	}
	env := environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	results, err := cel.Compile(s, model.SchemaDeclType(s, resource), celconfig.PerCallLimit, env, cel.StoredExpressionsEnvLoader())
	if err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	for i, result := range results {
		rule := s.XValidations[i]
		if result.Error != nil {
			errs = append(errs, field.Invalid(path.Index(i).Child("rule"), rule.Rule, result.Error.Detail))
		}
		if result.MessageExpressionError != nil {
			errs = append(errs, field.Invalid(path.Index(i).Child("messageExpression"), rule.MessageExpression, result.MessageExpressionError.Detail))
		}
	}
	return errs
}
