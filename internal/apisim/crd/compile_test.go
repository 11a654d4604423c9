package crd_test

import (
	"runtime"
	"strings"
	"testing"
	"time"
	"weak"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/internal/apisim/crd"
)

// What a compiled CRD does to objects is compared with a real server by the
// tests of secrettest/sim.

func withSpec(t *testing.T, schema string) *apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	source := &apiextensionsv1.CustomResourceDefinition{}
	err := yaml.UnmarshalStrict([]byte(`
metadata: {name: widgets.example.com}
spec:
  group: example.com
  names: {kind: Widget, plural: widgets}
  scope: Namespaced
  versions:
    - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: `+schema+`}}}}
`), source)
	if err != nil {
		t.Fatal(err)
	}
	return source
}

const validSchema = `{type: integer, default: 1, minimum: 1, x-kubernetes-validations: [{rule: self < 9}]}`

func TestCompileNamesTheFault(t *testing.T) {
	changed := func(change func(*apiextensionsv1.CustomResourceDefinitionSpec)) *apiextensionsv1.CustomResourceDefinition {
		source := withSpec(t, validSchema)
		change(&source.Spec)
		return source
	}
	type spec = apiextensionsv1.CustomResourceDefinitionSpec
	for want, source := range map[string]*apiextensionsv1.CustomResourceDefinition{
		"metadata.name":                    changed(func(s *spec) { s.Names.Plural = "others" }),
		"spec.group":                       changed(func(s *spec) { s.Group = "apps" }),
		"spec.names.kind":                  changed(func(s *spec) { s.Names.Kind = "" }),
		"spec.preserveUnknownFields":       changed(func(s *spec) { s.PreserveUnknownFields = true }),
		"exactly one version":              changed(func(s *spec) { s.Versions = nil }),
		"spec.versions[1].name: Duplicate": changed(func(s *spec) { s.Versions = append(s.Versions, s.Versions[0]) }),
		"each version needs a schema":      changed(func(s *spec) { s.Versions[0].Schema = nil }),
		"properties[spec].type":            withSpec(t, `{}`),
		"properties[spec].pattern":         withSpec(t, `{type: string, pattern: "("}`),
		"properties[spec].default":         withSpec(t, `{type: integer, default: a}`),
		"x-kubernetes-list-type":           withSpec(t, `{type: array, items: {type: string}, x-kubernetes-list-type: bag}`),
		"x-kubernetes-list-map-keys":       withSpec(t, `{type: array, items: {type: object}, x-kubernetes-list-type: map, x-kubernetes-list-map-keys: [a]}`),
		"x-kubernetes-validations[0].rule": withSpec(t, `{type: array, items: {type: object, x-kubernetes-validations: [{rule: self.missing}]}}`),
		"[0].messageExpression":            withSpec(t, `{type: integer, x-kubernetes-validations: [{rule: self > 1, messageExpression: self}]}`),
	} {
		_, err := crd.Compile(source)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), `CRD "widgets.example.com"`) {
			t.Errorf("Compile = %v, want the CRD's name and %q", err, want)
		}
	}
}

func TestCompileRemembersACRDOnlyWhileItIsReachable(t *testing.T) {
	source := withSpec(t, validSchema)
	first, err := crd.Compile(source)
	if err != nil {
		t.Fatal(err)
	}
	runtime.GC()
	if again, _ := crd.Compile(source); again != first {
		t.Error("the same CRD was compiled twice")
	}
	if d := cmp.Diff(withSpec(t, validSchema), source); d != "" {
		t.Errorf("Compile changed its input (-before +after):\n%s", d)
	}
	compiled := weak.Make(first)
	for deadline := time.Now().Add(time.Minute); compiled.Value() != nil; runtime.GC() {
		if time.Now().After(deadline) {
			t.Fatal("the compiled CRD outlives its source")
		}
	}
}

func TestCompileSeesAChangeToTheSameCRD(t *testing.T) {
	source := withSpec(t, validSchema)
	if _, err := crd.Compile(source); err != nil {
		t.Fatal(err)
	}
	source.Spec.Versions[0].Schema = withSpec(t, `{type: integer, default: a}`).Spec.Versions[0].Schema
	if _, err := crd.Compile(source); err == nil {
		t.Error("Compile returned the result from before the change")
	}
}

func TestVersionsThatNeedAWebhookAreStoredAsWritten(t *testing.T) {
	for strategy, want := range map[apiextensionsv1.ConversionStrategyType]string{apiextensionsv1.NoneConverter: "v1", apiextensionsv1.WebhookConverter: "v2"} {
		source := withSpec(t, validSchema)
		source.Spec.Conversion = &apiextensionsv1.CustomResourceConversion{Strategy: strategy}
		source.Spec.Versions = append(source.Spec.Versions,
			apiextensionsv1.CustomResourceDefinitionVersion{Name: "v2", Served: true, Schema: source.Spec.Versions[0].Schema})
		d, err := crd.Compile(source)
		if err != nil {
			t.Fatal(err)
		}
		if got := d.Versions[1].Storage.Kind.Version; got != want {
			t.Errorf("with the strategy %s, v2 is stored as %s, want %s", strategy, got, want)
		}
	}
}
