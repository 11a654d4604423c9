package input_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/secretkit/secretkit/internal/harness/cluster"
	"github.com/secretkit/secretkit/internal/harness/input"
	"github.com/secretkit/secretkit/internal/harness/manifest"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest/sim"
)

// The rule refuses some edits that the schema of each field allows.
const crdYAML = `
metadata: {name: databases.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Database, plural: databases}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {spec: {
      type: object, required: [tls, tier],
      x-kubernetes-validations: [{rule: "self.tls || self.tier == 'dev'"}],
      properties: {tls: {type: boolean}, tier: {type: string, enum: [dev, prod]}, size: {type: integer, minimum: 1, maximum: 3}}}}}}}
`

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newInputs(options input.Options, objects ...map[string]any) *input.Inputs {
	options.Cluster.Scheme = scheme.Scheme
	options.Server = must(cluster.Connect(nil, options.Cluster))
	for _, obj := range objects {
		options.Manifests = append(options.Manifests, manifest.Object{Unstructured: &unstructured.Unstructured{Object: obj}})
	}
	return must(input.New(options))
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

func TestTheServerAcceptsEveryVersionOfASample(t *testing.T) {
	crd := &apiextensionsv1.CustomResourceDefinition{}
	if err := yaml.UnmarshalStrict([]byte(crdYAML), crd); err != nil {
		t.Fatal(err)
	}
	options := sim.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{crd}}
	server := must(sim.New(options)).Client()
	in := newInputs(input.Options{Cluster: options}, map[string]any{
		"apiVersion": "example.com/v1", "kind": "Database",
		"metadata": map[string]any{"name": "main"}, "spec": map[string]any{"tls": true, "tier": "prod"},
	})
	rapid.Check(t, func(rt *rapid.T) {
		r := seeded(rapid.Uint64().Draw(rt, "seed"))
		plan := in.First(r).With(in.Survey(rapid.IntRange(1, 4).Draw(rt, "steps"))...)
		edited := in.Edit(r, plan, 0)
		if len(plan.Steps) == 0 {
			rt.Fatal("the survey has no edits")
		}
		versions := append(in.Simpler(r, plan, 0, edited), edited)
		for _, st := range plan.Steps {
			versions = append(versions, st.Object)
		}
		for _, obj := range versions {
			if err := server.Create(t.Context(), cluster.Clone(obj), client.DryRunAll); err != nil {
				rt.Fatalf("creating %v: %v", obj, err)
			}
		}
	})
}

func drawOwner(t *rapid.T) client.Object {
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: rapid.StringMatching("[a-z]{1,9}").Draw(t, "name")},
		Data:       map[string]string{"size": rapid.StringMatching("[0-9]{1,4}").Draw(t, "size")},
	}
}

func TestDrawsRepeatWithTheirSeedAndAnEditKeepsTheName(t *testing.T) {
	in := newInputs(input.Options{Owner: drawOwner})
	rapid.Check(t, func(t *rapid.T) {
		seed := rapid.Uint64().Draw(t, "seed")
		draw := func() schedule.Schedule {
			r := seeded(seed)
			plan := in.First(r)
			return plan.With(schedule.Step{Object: in.Edit(r, plan, 0)})
		}
		plan := draw()
		if d := cmp.Diff(plan, draw()); d != "" || in.Err() != nil {
			t.Fatalf("error %v; schedule (-first +second):\n%s", in.Err(), d)
		}
		if first, edited := client.ObjectKeyFromObject(plan.Owners[0]), client.ObjectKeyFromObject(plan.Steps[0].Object); first != edited {
			t.Fatalf("an edit of %s is named %s", first, edited)
		}
	})
}

func TestAnEditedSecretKeepsItsKeysAndItsJSON(t *testing.T) {
	genKey := rapid.SampledFrom([]string{"password", ".dockerconfigjson", "username", "config"})
	genValue := rapid.SampledFrom([]string{"hunter2", `{"auths":{}}`, "[1,\n2]", "a = 1\nb = 2\n"})
	rapid.Check(t, func(t *rapid.T) {
		written := rapid.MapOfN(genKey, genValue, 1, 4).Draw(t, "data")
		in := newInputs(input.Options{Owner: drawOwner}, must(runtime.DefaultUnstructuredConverter.ToUnstructured(&corev1.Secret{
			TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: "login"}, StringData: written,
		})))
		r := seeded(rapid.Uint64().Draw(t, "seed"))
		plan := in.First(r)
		edited := in.Sources(r, plan)[0].Data
		if maps.EqualFunc(plan.Sources[0].Data, edited, bytes.Equal) || !slices.Equal(slices.Sorted(maps.Keys(written)), slices.Sorted(maps.Keys(edited))) {
			t.Fatalf("want other values under the same keys, got %q", edited)
		}
		for key, value := range written {
			if json.Valid([]byte(value)) && !json.Valid(edited[key]) {
				t.Fatalf("the key %q is no longer JSON: %q", key, edited[key])
			}
		}
	})
}
