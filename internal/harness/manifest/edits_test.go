package manifest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/internal/harness/manifest"
)

func resource(t *testing.T, spec string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	text := "{apiVersion: example.com/v1, kind: DB, metadata: {name: db}, status: {ready: true}, spec: " + spec + "}"
	if err := yaml.Unmarshal([]byte(text), obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

// schemaOf returns the schema of a resource whose spec has these properties.
func schemaOf(t *testing.T, properties string) *apiextensionsv1.JSONSchemaProps {
	t.Helper()
	schema := &apiextensionsv1.JSONSchemaProps{}
	text := `{type: object, required: [spec], properties: {
		status: {type: object, properties: {ready: {type: boolean}}},
		spec: {type: object, required: [need], properties: {` + properties + `}}}}`
	if err := yaml.UnmarshalStrict([]byte(text), schema); err != nil {
		t.Fatal(err)
	}
	return schema
}

// effect describes what an edit does to a copy of sample, as a merge patch without quotes.
func effect(sample *unstructured.Unstructured, e manifest.Edit) string {
	edited := sample.DeepCopy()
	e.Apply(edited)
	before, _ := sample.MarshalJSON()
	after, _ := edited.MarshalJSON()
	patch, _ := jsonpatch.CreateMergePatch(before, after)
	return strings.NewReplacer(`":{"`, ".", `":`, "=", `"`, "", "{", "", "}", "").Replace(string(patch))
}

// described returns the effects of the edits that have one.
func described(sample *unstructured.Unstructured, schema *apiextensionsv1.JSONSchemaProps) []string {
	var texts []string
	for _, e := range manifest.Edits(sample, schema) {
		if text := effect(sample, e); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

func TestEditsOfSpec(t *testing.T) {
	for _, tc := range []struct {
		name, properties, spec string
		want                   []string
	}{
		{"boolean", "need: {type: boolean}", "{need: true}", []string{"spec.need=false"}},
		{"absent boolean", "a: {type: boolean}", "{}", []string{"spec.a=true", "spec.a=false"}},
		{"enum at its default", "a: {type: string, enum: [p, q, r], default: p}", "{a: p}", []string{"spec.a=q", "spec.a=r"}},
		{"number off its default", "a: {type: integer, default: 1}", "{a: 2}", []string{"spec.a=null", "spec.a=3"}},
		{"number at its maximum", "need: {type: integer, maximum: 8, multipleOf: 2}", "{need: 8}", []string{"spec.need=6"}},
		{"host name", "host: {type: string}", "{host: db}", []string{"spec.host=null", "spec.host=other.invalid"}},
		{"URL", "url: {type: string}", "{url: 'https://db.example.com:443'}", []string{"spec.url=null", "spec.url=https://other.invalid:443"}},
		{"URL of a fake", "url: {type: string}", "{url: 'http://127.0.0.1:8200'}", []string{"spec.url=null"}},
		{"user name", "username: {type: string}", "{username: app}", []string{"spec.username=null", "spec.username=appx"}},
		{"name of a reference", `name: {type: string, default: ""}`, "{name: db}", nil},
		{"free text", "need: {type: string}, a: {type: string}", "{need: x}", nil},
		{"unknown content", "need: {type: object, x-kubernetes-preserve-unknown-fields: true}", "{need: {a: true}}", nil},
		{"string map", "need: {type: object, additionalProperties: {type: string}}", "{need: {k: a}}",
			[]string{"spec.need.team=a", "spec.need.k=null", "spec.need.k=b"}},
		{"map with a pattern", "need: {type: object, additionalProperties: {type: string, pattern: x}}", "{need: {k: x}}", []string{"spec.need.k=null"}},
		{"map of quantities", "need: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}", "{need: {cpu: 1}}", []string{"spec.need.cpu=null"}},
		{"map of booleans", "need: {type: object, additionalProperties: {type: boolean}}", "{need: {k: true}}", []string{"spec.need.k=false", "spec.need.k=null"}},
		{"ordered list", "need: {type: array, items: {type: string}}", "{need: [p, q]}", []string{"spec.need=[q]", "spec.need=[p]", "spec.need=[q,p]"}},
		{"hosts of a certificate", "tls: {type: object, properties: {extraNames: {type: array, items: {type: string}}}}, hosts: {type: array, items: {type: string}}", "{}",
			[]string{"spec.tls.extraNames=[other.example.com]"}},
		{"set of enums", "need: {type: array, x-kubernetes-list-type: set, items: {type: string, enum: [p, q, r]}}", "{need: [p, q]}",
			[]string{"spec.need=[p,q,r]", "spec.need=[q]", "spec.need=[p]"}},
		{"absent object", "a: {type: object, properties: {b: {type: boolean, default: true}}}", "{}", []string{"spec.a.b=false"}},
		{"absent object with a required field", "a: {type: object, required: [c], properties: {b: {type: boolean}, c: {type: string}}}", "{}", nil},
		{"absent Kubernetes type", "a: {type: object, properties: {runAsUser: {}, seLinuxOptions: {}, privileged: {type: boolean}}}", "{}", nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := described(resource(t, tc.spec), schemaOf(t, tc.properties))
			got = slices.DeleteFunc(got, func(text string) bool { return strings.Contains(text, "metadata.") })
			if d := cmp.Diff(tc.want, got, cmpopts.EquateEmpty()); d != "" {
				t.Errorf("edits (-want +got):\n%s", d)
			}
		})
	}
}

const (
	richProperties = `
		affinity: {type: object, properties: {nodeAffinity: {}, podAffinity: {}, hard: {type: boolean}}},
		args: {type: array, items: {type: string}},
		backup: {type: object, properties: {enabled: {type: boolean, default: false}}},
		config: {type: object, additionalProperties: {type: string}},
		mode: {type: string, enum: [p, q]},
		tls: {type: object, properties: {verify: {type: boolean}}},
		users: {type: array, items: {type: object, required: [name], properties: {name: {type: string}, admin: {type: boolean}}}}`
	richSpec = `{affinity: {hard: true}, args: [hunter2, b], config: {password: hunter2}, mode: p, tls: {verify: true},
		users: [{name: ann, admin: true}, {name: bob, admin: true}]}`
)

func TestEditsWithNoSchema(t *testing.T) {
	sample := resource(t, "{a: true}")
	sample.SetLabels(map[string]string{"app": "db"})
	want := []string{"metadata.labels.example.com/team=a", "metadata.annotations.example.com/team=a", "metadata.labels.app=null", "metadata.labels.app=a"}
	if d := cmp.Diff(want, described(sample, nil)); d != "" {
		t.Errorf("edits (-want +got):\n%s", d)
	}
}

func TestEditsNearSecretsComeFirstAndEmbeddedTypesLast(t *testing.T) {
	const text = "{type: object, additionalProperties: {type: string}}"
	got := described(resource(t, "{affinity: {hard: true}, passwordRef: {name: a}}"), schemaOf(t, `
		affinity: {type: object, properties: {nodeAffinity: {}, podAffinity: {}, hard: {type: boolean}}},
		a: {type: boolean, default: true}, b: {type: boolean, default: true}, c: {type: boolean, default: true},
		mode: {type: string, enum: [p, q], default: p},
		passwordRef: {type: object, required: [name], properties: {key: {}, name: {}, optional: {}}},
		server: {type: object, properties: {tls: {type: boolean, default: false}}},
		podLabels: `+text+`, sharedLabels: `+text))
	want := []string{
		"spec.server.tls=true", "metadata.labels.example.com/team=a", "spec.passwordRef=null",
		"spec.sharedLabels.example.com/team=a", "metadata.annotations.example.com/team=a",
		"spec.a=false", "spec.b=false", "spec.mode=q", "spec.podLabels.example.com/team=a", "spec.c=false",
		"spec.affinity=null",
		"spec.affinity.hard=false", "spec.affinity.hard=null",
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("edits (-want +got):\n%s", d)
	}
}

func TestApplyInSequence(t *testing.T) {
	for _, tc := range []struct {
		name        string
		edits       []string
		field, want string
	}{
		{"absent object is created", []string{"spec.backup.enabled=true"}, "backup", "{enabled: true}"},
		{"a removal does not create its parent", []string{"spec.tls=null", "spec.tls.verify=null"}, "tls", "null"},
		{"removed entry stays away", []string{"spec.config.password=null", "spec.config.password=a"}, "config", "{}"},
		{"item is gone", []string{"spec.args=[hunter2]", "spec.args=[hunter2]", "spec.args=[b,hunter2]"}, "args", "[hunter2]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			sample, obj := resource(t, richSpec), resource(t, richSpec)
			edits := manifest.Edits(sample, schemaOf(t, richProperties))
			for _, text := range tc.edits {
				i := slices.IndexFunc(edits, func(e manifest.Edit) bool { return effect(sample, e) == text })
				if i < 0 {
					t.Fatalf("no edit %q", text)
				}
				edits[i].Apply(obj)
			}
			if d := cmp.Diff(resource(t, tc.want).Object["spec"], obj.Object["spec"].(map[string]any)[tc.field]); d != "" {
				t.Errorf("spec.%s (-want +got):\n%s", tc.field, d)
			}
		})
	}
}

func TestEditsOfAnyReachableSampleRepeatAndKeepTheStatus(t *testing.T) {
	first, schema := resource(t, richSpec), schemaOf(t, richProperties)
	genEdits := rapid.SliceOfN(rapid.SampledFrom(manifest.Edits(first, schema)), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		sample := first.DeepCopy()
		for _, e := range genEdits.Draw(t, "earlier edits") {
			e.Apply(sample)
		}
		effects := described(sample, schema)
		if d := cmp.Diff(effects, described(sample.DeepCopy(), schema)); d != "" {
			t.Fatalf("order (-first +second):\n%s", d)
		}
		// Each of the three maps may be empty, and then has two edits that wait for an entry.
		if idle := len(manifest.Edits(sample, schema)) - len(effects); idle > 6 {
			t.Fatalf("%d edits change nothing in %v", idle, sample.Object)
		}
		if i := slices.IndexFunc(effects, func(text string) bool { return strings.Contains(text, "status") }); i >= 0 {
			t.Fatalf("an edit changes the status: %s", effects[i])
		}
	})
}
