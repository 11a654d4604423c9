package manifest_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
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

func described(edits []manifest.Edit) []string {
	var texts []string
	for _, e := range edits {
		texts = append(texts, e.String())
	}
	return texts
}

func TestEditsOfSpec(t *testing.T) {
	for _, tc := range []struct {
		name, properties, spec string
		want                   []string
	}{
		{"boolean", "need: {type: boolean}", "{need: true}", []string{"set spec.need to false"}},
		{"absent boolean", "a: {type: boolean}", "{}", []string{"set spec.a to true", "set spec.a to false"}},
		{"enum at its default", "a: {type: string, enum: [p, q, r], default: p}", "{a: p}", []string{`set spec.a to "q"`, `set spec.a to "r"`}},
		{"number off its default", "a: {type: integer, default: 1}", "{a: 2}", []string{"remove spec.a"}},
		{"object at its nested defaults", "a: {type: object, default: {}, properties: {b: {type: integer, default: 1}}}", "{a: {b: 1}}", nil},
		{"free text", "need: {type: string}, a: {type: string}", "{need: x}", nil},
		{"unknown content", "need: {type: object, x-kubernetes-preserve-unknown-fields: true}", "{need: {a: true}}", nil},
		{"string map", "need: {type: object, additionalProperties: {type: string}}", "{need: {k: a}}",
			[]string{`set spec.need[example.com/team] to "a"`, "remove spec.need[k]", `change spec.need[k] to "b"`}},
		{"map with a pattern", "need: {type: object, additionalProperties: {type: string, pattern: x}}", "{need: {k: x}}", []string{"remove spec.need[k]"}},
		{"map of quantities", "need: {type: object, additionalProperties: {x-kubernetes-int-or-string: true}}", "{need: {cpu: 1}}", []string{"remove spec.need[cpu]"}},
		{"map of booleans", "need: {type: object, additionalProperties: {type: boolean}}", "{need: {k: true}}", []string{"set spec.need[k] to false", "remove spec.need[k]"}},
		{"ordered list", "need: {type: array, items: {type: string}}", "{need: [p, q]}", []string{"remove spec.need[0]", "remove spec.need[1]", "swap spec.need[0] and [1]"}},
		{"set of enums", "need: {type: array, x-kubernetes-list-type: set, items: {type: string, enum: [p, q, r]}}", "{need: [p, q]}",
			[]string{`add "r" to spec.need`, "remove spec.need[0]", "remove spec.need[1]"}},
		{"absent object", "a: {type: object, properties: {b: {type: boolean, default: true}}}", "{}", []string{"set spec.a.b to false"}},
		{"absent object with a required field", "a: {type: object, required: [c], properties: {b: {type: boolean}, c: {type: string}}}", "{}", nil},
		{"absent Kubernetes type", "a: {type: object, properties: {runAsUser: {}, seLinuxOptions: {}, privileged: {type: boolean}}}", "{}", nil},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got := described(manifest.Edits(resource(t, tc.spec), schemaOf(t, tc.properties)))
			got = slices.DeleteFunc(got, func(text string) bool { return strings.Contains(text, "metadata.") })
			if d := cmp.Diff(tc.want, got, cmpopts.EquateEmpty()); d != "" {
				t.Errorf("edits (-want +got):\n%s", d)
			}
		})
	}
}

func TestEditsWithNoSchema(t *testing.T) {
	sample := resource(t, "{a: true}")
	sample.SetLabels(map[string]string{"app": "db"})
	want := []string{
		`set metadata.labels[example.com/team] to "a"`,
		`set metadata.annotations[example.com/team] to "a"`,
		`remove metadata.labels[app]`,
		`remove metadata.annotations[example.com/team]`,
		`change metadata.labels[app] to "a"`,
		`change metadata.annotations[example.com/team] to "b"`,
	}
	if d := cmp.Diff(want, described(manifest.Edits(sample, nil))); d != "" {
		t.Errorf("edits (-want +got):\n%s", d)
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

func TestEditsTakeTurnsAndPutEmbeddedTypesLast(t *testing.T) {
	got := described(manifest.Edits(resource(t, richSpec), schemaOf(t, richProperties)))
	want := []string{
		"set spec.tls.verify to false",
		`set metadata.labels[example.com/team] to "a"`,
		"remove spec.args",
		"set spec.users[name=ann].admin to false",
		`set spec.mode to "q"`,
		`set spec.config[example.com/team] to "a"`,
		"set spec.backup.enabled to true",
		"remove spec.args[0]",
		"set spec.affinity.hard to false",
		"remove spec.affinity.hard",
	}
	if d := cmp.Diff(want, slices.Concat(got[:8], got[len(got)-2:])); d != "" {
		t.Errorf("first and last edits (-want +got):\n%s", d)
	}
	if text := strings.Join(got, "\n"); strings.Contains(text, "hunter2") {
		t.Errorf("an edit quotes a value:\n%s", text)
	}
}

func TestApplyInSequence(t *testing.T) {
	for _, tc := range []struct {
		name        string
		edits       []string
		field, want string
	}{
		{"absent object is created", []string{"set spec.backup.enabled to true"}, "backup", "{enabled: true}"},
		{"removed object stays away", []string{"remove spec.tls", "set spec.tls.verify to false"}, "tls", "null"},
		{"removed entry stays away", []string{"remove spec.config[password]", `change spec.config[password] to "a"`}, "config", "{}"},
		{"item has moved", []string{"swap spec.users[name=ann] and [name=bob]", "remove spec.users[name=ann].admin"}, "users", "[{name: bob, admin: true}, {name: ann}]"},
		{"item is gone", []string{"remove spec.users[name=ann]", "set spec.users[name=ann].admin to false"}, "users", "[{name: bob, admin: true}]"},
		{"scalar is gone", []string{"remove spec.args[0]", "remove spec.args[0]", "swap spec.args[0] and [1]"}, "args", "[b]"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			obj := resource(t, richSpec)
			edits := manifest.Edits(obj, schemaOf(t, richProperties))
			for _, text := range tc.edits {
				i := slices.Index(described(edits), text)
				if i < 0 {
					t.Fatalf("no edit %q in %q", text, edits)
				}
				edits[i].Apply(obj)
			}
			if d := cmp.Diff(resource(t, tc.want).Object["spec"], obj.Object["spec"].(map[string]any)[tc.field]); d != "" {
				t.Errorf("spec.%s (-want +got):\n%s", tc.field, d)
			}
		})
	}
}

func TestEditsChangeAnyReachableSample(t *testing.T) {
	first, schema := resource(t, richSpec), schemaOf(t, richProperties)
	genEdits := rapid.SliceOfN(rapid.SampledFrom(manifest.Edits(first, schema)), 0, 12)
	rapid.Check(t, func(t *rapid.T) {
		sample := first.DeepCopy()
		for _, e := range genEdits.Draw(t, "earlier edits") {
			e.Apply(sample)
		}
		edits := manifest.Edits(sample, schema)
		if d := cmp.Diff(described(edits), described(manifest.Edits(sample.DeepCopy(), schema))); d != "" {
			t.Fatalf("order (-first +second):\n%s", d)
		}
		e := rapid.SampledFrom(edits).Draw(t, "edit")
		edited := sample.DeepCopy()
		e.Apply(edited)
		if cmp.Equal(sample, edited) && !strings.Contains(e.String(), "example.com/team") {
			t.Fatalf("%v changed nothing in %v", e, sample.Object)
		}
		if d := cmp.Diff(first.Object["status"], edited.Object["status"]); d != "" {
			t.Fatalf("status (-before +after):\n%s", d)
		}
	})
}
