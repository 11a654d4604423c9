package crd

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"sync"

	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
)

// rules holds the CEL rules of a version.
//
// The API server evaluates all of them on each write, including the spec's rules on a
// status write. A rule in the spec sees only the new and the old spec, so the result
// for an unchanged spec is cached.
type rules struct {
	schema      *structuralschema.Structural
	all         *cel.Validator
	inSpec      *cel.Validator // nil if the spec has no rules
	outsideSpec *cel.Validator

	mu     sync.Mutex
	passed []passedSpec // the latest first
}

type passedSpec struct {
	spec any
	cost int64
}

const maxPassedSpecs = 16

// newRules returns the CEL rules of a schema, or nil if it has none.
func newRules(s *structuralschema.Structural) *rules {
	all := cel.NewValidator(s, true, celconfig.PerCallLimit)
	if all == nil {
		return nil
	}
	r := &rules{schema: s, all: all}
	if inSpec, ok := all.Properties["spec"]; ok {
		outside := *all
		outside.Properties = maps.Clone(all.Properties)
		delete(outside.Properties, "spec")
		r.inSpec = &inSpec
		r.outsideSpec = &outside
	}
	return r
}

// blocksRules lists the errors that prevent CEL rules from running. Rules rely on the
// schema's types, sizes and required fields.
var blocksRules = []field.ErrorType{
	field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong, field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
}

// validate adds the broken rules to errs. On a create, old is nil.
func (r *rules) validate(errs field.ErrorList, obj, old map[string]any, opts ...cel.Option) field.ErrorList {
	if r == nil {
		return errs
	}
	if slices.ContainsFunc(errs, func(e *field.Error) bool { return slices.Contains(blocksRules, e.Type) }) {
		return append(errs, field.Invalid(nil, nil, "some validation rules were not checked because the object was invalid"))
	}
	validator, budget := r.all, int64(celconfig.RuntimeCELCostBudget)
	if r.inSpec != nil && old != nil && reflect.DeepEqual(obj["spec"], old["spec"]) {
		if cost, ok := r.passesUnchanged(obj["spec"]); ok {
			validator = r.outsideSpec
			budget -= cost
		}
	}
	broken, _ := validator.Validate(context.Background(), nil, r.schema, obj, old, budget, opts...)
	return append(errs, broken...)
}

// passesUnchanged reports whether spec passes its rules as both the old and the new
// spec, without ratcheting. It also returns their CEL cost.
func (r *rules) passesUnchanged(spec any) (cost int64, ok bool) {
	r.mu.Lock()
	passed := r.passed
	r.mu.Unlock()
	for _, p := range passed {
		if reflect.DeepEqual(p.spec, spec) {
			return p.cost, true
		}
	}
	broken, left := r.inSpec.Validate(context.Background(), specPath, r.inSpec.Schema, spec, spec, celconfig.RuntimeCELCostBudget)
	if len(broken) > 0 {
		return 0, false
	}
	latest := passedSpec{runtime.DeepCopyJSONValue(spec), celconfig.RuntimeCELCostBudget - left}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.passed = append([]passedSpec{latest}, r.passed[:min(len(r.passed), maxPassedSpecs-1)]...)
	return latest.cost, true
}
