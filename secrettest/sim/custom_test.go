package sim_test

import (
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

var indexEdits = [][]edit{
	edits("spec|size", `1`, `5`, `null`, `10`, `"big"`),
	edits("spec|copies", `1`, `4`, `null`, `-1`),
	edits("spec|mode", `"fast"`, `null`, `"other"`),
	edits("spec|engine", `"tree"`, `"hash"`, `null`, `"Tree"`),
	edits("spec|limit", `1`, `"1Gi"`, `null`),
	edits("spec|tags", `["a"]`, `["b","a"]`, `null`, `["a","a"]`),
	edits("spec|selector", `{"a":"1"}`, `{"b":"2"}`),
	edits("spec|backup", `{}`, `{"keep":1}`, `{"unknown":1}`),
	edits("spec|ports", `[{"name":"a"}]`, `[{"name":"b","number":1}]`, `[{"name":"a"},{"name":"a"}]`, `[{"number":1}]`),
	edits("spec|extra", `{"any":{"thing":[1]}}`, `{"other":1}`),
	edits("spec|template", `{"apiVersion":"v1","kind":"Pod","metadata":{"labels":{"a":"b"}},"spec":{"x":1}}`, `{"kind":"Pod"}`),
	edits("status|phase", `"Ready"`, `"Failed"`, `"Other"`),
	edits("status|copies", `1`, `4`),
}

func TestCRDsMatchTheRealServer(t *testing.T) {
	v1, beta := callsOn("Index"), callsOn("Index v1beta1")
	strict := func(op operation) operation { op.Strict = true; return op }
	size := func(n string) edit { return edit{"spec|size", n} }
	unknown, label := edit{"spec|unknown", `1`}, edit{"metadata|labels|a", `"b"`}
	embedded := func(metadata string) edit {
		return edit{"spec|template", `{"apiVersion":"v1","kind":"Pod","metadata":` + metadata + `}`}
	}
	compareScripts(t, map[string]script{
		"defaults, nested and in lists":       {"OK", []operation{v1("create", edit{"spec|ports", `[{"name":"a"}]`})}},
		"no spec gets no defaults":            {"OK", []operation{v1("create")}},
		"nulls":                               {"OK", []operation{v1("create", edit{"spec", `{"size":null,"copies":null,"note":null}`})}},
		"unknown fields are pruned":           {"OK", []operation{v1("create", unknown, edit{"metadata|unknown", `1`}, edit{"spec|extra|kept", `1`})}},
		"update of an unknown field":          {"OK", []operation{v1("create", size("1")), v1("update", unknown)}},
		"strict create":                       {"BadRequest", []operation{strict(v1("create", unknown, edit{"metadata|unknown", `1`}, embedded(`{"unknown":1}`)))}},
		"strict create of known fields":       {"OK", []operation{strict(v1("create", edit{"spec|extra|kept", `1`}))}},
		"strict update":                       {"BadRequest", []operation{v1("create"), strict(v1("update", unknown))}},
		"strict status update":                {"BadRequest", []operation{v1("create"), strict(onStatus(v1("update", edit{"status|unknown", `1`})))}},
		"strict patch":                        {"Invalid", []operation{v1("create"), strict(v1("merge", unknown))}},
		"apply of an unknown field":           {"Unknown", []operation{v1("apply", unknown)}},
		"several faults":                      {"Invalid", []operation{v1("create", size("10"), edit{"spec|engine", `"Tree"`}, edit{"spec|copies", `11`})}},
		"wrong type keeps rules from running": {"Invalid", []operation{v1("create", size(`"big"`), edit{"spec|copies", `11`})}},
		"repeated item of a set":              {"Invalid", []operation{v1("create", edit{"spec|tags", `["a","a"]`})}},
		"embedded object with a bad label":    {"Invalid", []operation{v1("create", embedded(`{"labels":{"a":"b c"}}`))}},
		"embedded metadata of a wrong type":   {"BadRequest", []operation{v1("create", embedded(`{"labels":1}`))}},
		"negative scale":                      {"Invalid", []operation{v1("create", edit{"spec|copies", `-1`})}},
		"rule that needs a default":           {"Invalid", []operation{v1("create", edit{"spec|copies", `4`})}},
		"transition rule":                     {"Invalid", []operation{v1("create", edit{"spec|engine", `"tree"`}), v1("update", edit{"spec|engine", `"hash"`})}},
		"transition rule on a status write":   {"Invalid", []operation{v1("create", edit{"spec|epoch", `1`}), onStatus(v1("update", edit{"status|copies", `1`}))}},
		"root rule on a second status write": {"Invalid", []operation{
			v1("create", size("2")), onStatus(v1("update", edit{"status|copies", `1`})), onStatus(v1("update", edit{"status|copies", `4`})),
		}},
		"invalid status":                    {"Invalid", []operation{v1("create"), onStatus(v1("merge", edit{"status|phase", `"Other"`}))}},
		"invalid values may stay":           {"OK", []operation{beta("create", size("10"), edit{"spec|copies", `11`}, edit{"spec|tags", `["a","a"]`}), v1("merge", label)}},
		"invalid values may not change":     {"Invalid", []operation{beta("create", size("10")), v1("merge", size("11"))}},
		"stored in another version":         {"OK", []operation{beta("create", edit{"spec|legacy", `"a"`}), v1("get"), beta("merge", edit{"spec|legacy", `"b"`})}},
		"status that is no subresource":     {"OK", []operation{beta("create", edit{"status|phase", `"Ready"`}), beta("update", edit{"status|phase", `"Failed"`})}},
		"missing status subresource":        {"NotFound", []operation{beta("create"), onStatus(beta("update"))}},
		"apply across versions that differ": {"Unknown", []operation{beta("create", size("1")), by("two", v1("apply", size("2")))}},
		"applier does not own the defaults": {"OK", []operation{v1("apply", size("1")), by("two", v1("apply", edit{"spec|mode", `"fast"`}))}},
		"apply merges sets and keyed lists": {"OK", []operation{
			v1("apply", edit{"spec|tags", `["a"]`}, edit{"spec|ports", `[{"name":"a"}]`}),
			by("two", v1("apply", edit{"spec|tags", `["b"]`}, edit{"spec|ports", `[{"name":"b"}]`})),
		}},
		"apply replaces an atomic map": {"Conflict", []operation{v1("apply", edit{"spec|selector|a", `"1"`}), by("two", v1("apply", edit{"spec|selector|b", `"2"`}))}},
	})
}

func TestRandomCustomResourcesMatchTheRealServer(t *testing.T) {
	compareSeeded(t, 12, genWrites(indexEdits, "Index"))
}

func TestCRDGivesScopeAndADefaultStatus(t *testing.T) {
	sides := map[string]client.Client{
		"real": still.Get(t).Client, "Client": newCluster(t, sim.Options{}).Client(), "Config": overHTTP(t, newCluster(t, sim.Options{})),
	}
	for side, c := range sides {
		gateway := untyped(exampleV1.WithKind("Gateway"), "", "")
		gateway.SetGenerateName("main-")
		edit{"status|phase", `"Ready"`}.apply(gateway, false)
		must(t, c.Create(t.Context(), gateway))
		if d := cmp.Diff(map[string]any{"phase": "Waiting"}, gateway.Object["status"]); d != "" {
			t.Errorf("%s: status (-want +got):\n%s", side, d)
		}
		unserved := untyped(schema.GroupVersionKind{Group: exampleV1.Group, Version: "v1alpha1", Kind: "Index"}, "default", "a")
		if err := c.Create(t.Context(), unserved); !meta.IsNoMatchError(err) {
			t.Errorf("%s: a version that is not served gives %v, want no match", side, err)
		}
	}
}

// widgetCRD has a default and a field that the Go type lacks.
func widgetCRD(t *testing.T) *apiextensionsv1.CustomResourceDefinition {
	crd := readCRDs(t, "testdata/crds.yaml")[0]
	spec := crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["spec"].Properties
	spec["size"] = apiextensionsv1.JSONSchemaProps{XIntOrString: true, Default: &apiextensionsv1.JSON{Raw: []byte(`3`)}}
	spec["colour"] = apiextensionsv1.JSONSchemaProps{Type: "string"}
	delete(spec, "tags")
	return crd
}

func TestCRDDecidesWhatIsStoredWhateverTheGoType(t *testing.T) {
	cluster := newCluster(t, sim.Options{CRDs: []*apiextensionsv1.CustomResourceDefinition{widgetCRD(t)}})
	ctx, c := t.Context(), cluster.Client()
	w := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: WidgetSpec{Tags: []string{"a"}}}
	if err := c.Create(ctx, w, client.FieldValidation("Strict")); !apierrors.IsBadRequest(err) || !strings.Contains(err.Error(), `unknown field "spec.tags"`) {
		t.Errorf("strict create = %v, want an unknown field", err)
	}
	must(t, c.Create(ctx, w))
	if d := cmp.Diff(WidgetSpec{Size: 3}, w.Spec); d != "" {
		t.Errorf("created (-want +got):\n%s", d)
	}
	patch := func(spec string) *unstructured.Unstructured {
		u := untyped(exampleV1.WithKind("Widget"), "shop", "db")
		must(t, c.Patch(ctx, u, client.RawPatch("application/merge-patch+json", []byte(`{"spec":`+spec+`}`))))
		return u
	}
	if d := cmp.Diff(map[string]any{"size": int64(3), "colour": "red"}, patch(`{"colour":"red"}`).Object["spec"]); d != "" {
		t.Errorf("stored (-want +got):\n%s", d)
	}
	cluster.Objects()[0].(*Widget).Spec.Size = 9
	if got := cluster.Objects()[0].(*Widget); got.Spec.Size != 3 || got.Kind != "Widget" {
		t.Errorf("Objects gives %+v, want a Widget of size 3 with its kind", got)
	}
	unfit := patch(`{"size":"big"}`)
	if d := cmp.Diff([]client.Object{unfit}, cluster.Objects()); d != "" {
		t.Errorf("Objects, with a size that is no number (-want +got):\n%s", d)
	}
}

func TestBubblesShareCRDs(t *testing.T) {
	crds := readCRDs(t, "testdata/schemas.yaml")
	var bubbles sync.WaitGroup
	for range 4 {
		bubbles.Go(func() {
			synctest.Test(t, func(t *testing.T) {
				cluster, err := sim.New(sim.Options{CRDs: crds})
				must(t, err)
				c, index := cluster.Client(), untyped(exampleV1.WithKind("Index"), "shop", "a")
				edit{"spec|size", `1`}.apply(index, false)
				must(t, c.Apply(t.Context(), client.ApplyConfigurationFromUnstructured(index), client.FieldOwner("us")))
				edit{"status|copies", `2`}.apply(index, false)
				if err := c.Status().Update(t.Context(), index); !apierrors.IsInvalid(err) {
					t.Errorf("a status that breaks a rule gives %v, want Invalid", err)
				}
			})
		})
	}
	bubbles.Wait()
}

func TestBadCRDsAreNamed(t *testing.T) {
	good, scopeless := widgetCRD(t), widgetCRD(t)
	scopeless.Spec.Scope = ""
	for want, crds := range map[string][]*apiextensionsv1.CustomResourceDefinition{
		"CRDs[0]: the CRD is nil":                                                       {nil},
		`CRDs[0]: CRD "widgets.example.com" is invalid: spec.scope`:                     {scopeless},
		`CRDs[1]: CRD "widgets.example.com" has the name or the kind of an earlier one`: {good, good},
	} {
		if _, err := sim.New(sim.Options{CRDs: crds}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New = %v, want %q", err, want)
		}
	}
}
