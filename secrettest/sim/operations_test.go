package sim_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var testKinds = map[string]schema.GroupVersionKind{
	"Secret":        corev1.SchemeGroupVersion.WithKind("Secret"),
	"ConfigMap":     corev1.SchemeGroupVersion.WithKind("ConfigMap"),
	"Deployment":    appsv1.SchemeGroupVersion.WithKind("Deployment"),
	"ReplicaSet":    appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
	"StatefulSet":   appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	"DaemonSet":     appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
	"Job":           batchv1.SchemeGroupVersion.WithKind("Job"),
	"CronJob":       batchv1.SchemeGroupVersion.WithKind("CronJob"),
	"Pod":           corev1.SchemeGroupVersion.WithKind("Pod"),
	"Service":       corev1.SchemeGroupVersion.WithKind("Service"),
	"Index":         exampleV1.WithKind("Index"),
	"Index v1beta1": {Group: exampleV1.Group, Version: "v1beta1", Kind: "Index"},
	"Widget":        exampleV1.WithKind("Widget"),
	"Gadget":        exampleV1.WithKind("Gadget"),
}

// An operation is one call, described so that it can be made on any cluster.
type operation struct {
	Verb, Kind, Name string
	Form             string // typed, unstructured or metadata
	Edits            []edit
	Age              int    // which earlier read the call starts from; 0 is the last
	UID, Version     bool   // whether it sends that read's UID and resourceVersion
	Manager          string // the field manager
	Policy           metav1.DeletionPropagation
	Status           bool
	Force            bool
	DryRun           bool
	Strict           bool
}

// An edit sets the field at a path, split at "|", to a JSON value. Null removes it.
type edit struct{ Path, Value string }

func edits(path string, values ...string) []edit {
	var all []edit
	for _, v := range values {
		all = append(all, edit{path, v})
	}
	return all
}

func owners(refs ...string) string { return "[" + strings.Join(refs, ",") + "]" }

const (
	ownerOne = `{"apiVersion":"v1","kind":"ConfigMap","name":"one","uid":"1","controller":true}`
	ownerTwo = `{"apiVersion":"v1","kind":"ConfigMap","name":"two","uid":"2"}`
	ownerToo = `{"apiVersion":"v1","kind":"ConfigMap","name":"too","uid":"3","controller":true}`
)

// usualEdits are valid alone; oddEdits are mostly not. "" is for every kind.
var usualEdits = map[string][][]edit{
	"": {
		edits("metadata|labels|team", `"a"`, `"b"`, `null`),
		edits("metadata|annotations|example.com/note", `"x"`, `""`, `null`),
		edits("metadata|finalizers", `["example.com/a"]`, `["example.com/b"]`, `["example.com/a","example.com/b"]`, `null`, `null`),
		edits("metadata|ownerReferences", owners(ownerOne), owners(ownerTwo), owners(ownerOne, ownerTwo), `null`),
	},
	"Secret": {
		edits("data|password", `"YQ=="`, `"/wA="`, `""`, `null`),
		edits("data|username", `"Yg=="`, `null`),
		edits("stringData|password", `"a"`, `"c"`),
		edits("immutable", `true`, `false`, `null`),
		edits("type", `"Opaque"`, `"kubernetes.io/basic-auth"`, `"example.com/own"`, `null`),
	},
	"ConfigMap": {
		edits("data|key", `"a"`, `""`, `null`),
		edits("binaryData|blob", `"/wA="`, `null`),
		edits("immutable", `true`, `false`, `null`),
	},
	"Deployment": {
		edits("spec|replicas", `1`, `2`),
		edits("spec|template|metadata|annotations|stamp", `"a"`, `"b"`, `null`),
		edits("status|observedGeneration", `1`, `2`),
	},
	"Widget": customEdits,
	"Gadget": customEdits,
}

var customEdits = [][]edit{
	edits("spec|size", `1`, `2`),
	edits("spec|tags", `["a"]`, `["b","a"]`),
	edits("status|phase", `"Ready"`, `"Failed"`),
}

var oddEdits = map[string][][]edit{
	"": {
		edits("metadata|labels|team", `"a:b"`, `"`+strings.Repeat("x", 64)+`"`),
		edits("metadata|annotations|cost centre", `"x"`),
		edits("metadata|labels", `{}`),
		edits("metadata|finalizers", `["bare"]`, `[]`, `["orphan","foregroundDeletion"]`),
		edits("metadata|ownerReferences", owners(ownerOne, ownerToo), owners(`{"apiVersion":"v1","kind":"Pod","name":"no-uid","uid":""}`)),
	},
	"Secret": {
		edits("data|..up", `"YQ=="`),
		edits("stringData|a b", `"a"`),
		edits("data", `{}`, `null`),
		edits("data|password", `"not base64"`, `5`),
		edits("type", `"kubernetes.io/tls"`, `"kubernetes.io/ssh-auth"`, `"kubernetes.io/dockerconfigjson"`),
	},
	"ConfigMap": {edits("binaryData|key", `"YQ=="`), edits("data|a/b", `"a"`)},
}

// oneIn is true about once in n draws, and shrinks to false.
func oneIn(t *rapid.T, n int, label string) bool {
	return rapid.Uint64().Draw(t, label)*0x9e3779b97f4a7c15>>32%uint64(n) == 1
}

func genOperation(kind string) *rapid.Generator[operation] {
	return rapid.Custom(func(t *rapid.T) operation {
		op := operation{
			Kind: kind, Name: "a",
			Verb: rapid.SampledFrom([]string{
				"update", "apply", "create", "merge", "delete", "strategic", "json", "update", "apply", "create", "get", "list", "deleteAll",
			}).Draw(t, "verb"),
			Form:    rapid.SampledFrom([]string{"typed", "unstructured", "metadata"}).Draw(t, "form"),
			Manager: rapid.SampledFrom([]string{"one", "two"}).Draw(t, "manager"),
			Policy:  rapid.SampledFrom([]metav1.DeletionPropagation{"", "Background", "", "Foreground", "Orphan"}).Draw(t, "policy"),
			Force:   rapid.Bool().Draw(t, "force"),
			UID:     oneIn(t, 3, "uid"),
			Status:  oneIn(t, 6, "status"),
			DryRun:  oneIn(t, 12, "dry run"),
		}
		op.Version = oneIn(t, 4, "version") != (op.Verb == "update")
		if oneIn(t, 4, "stale") {
			op.Age = rapid.IntRange(1, 4).Draw(t, "age")
		}
		if oneIn(t, 6, "other name") {
			op.Name = rapid.SampledFrom([]string{"a-b", "Not_Valid"}).Draw(t, "name")
		}
		for range rapid.IntRange(0, 3).Draw(t, "edits") {
			from := usualEdits
			if oneIn(t, 8, "odd") {
				from = oddEdits
			}
			field := rapid.SampledFrom(slices.Concat(from[kind], from[""])).Draw(t, "field")
			op.Edits = append(op.Edits, rapid.SampledFrom(field).Draw(t, "edit"))
		}
		return op
	})
}

// genOperations starts with a create, so that the rest has something to hit.
var genOperations = rapid.Custom(func(t *rapid.T) []operation {
	kind := rapid.SampledFrom([]string{"Secret", "Widget", "Secret", "Gadget", "Deployment", "ConfigMap"}).Draw(t, "kind")
	first := operation{Verb: "create", Kind: kind, Name: "a", Form: "typed", Manager: "one"}
	some := rapid.SliceOfN(genOperation(kind), 0, 15)
	return slices.Concat([]operation{first}, some.Draw(t, "some"), some.Draw(t, "more"), some.Draw(t, "yet more"))
})

// An actor makes calls on one cluster, and remembers what it has read there.
type actor struct {
	client    client.Client
	namespace string
	reads     map[string][]*unstructured.Unstructured // by name, latest first
}

// do returns what the call left in the caller's object or list.
func (a *actor) do(ctx context.Context, op operation) (runtime.Object, error) {
	gvk := testKinds[op.Kind]
	read := untyped(gvk, a.namespace, op.Name)
	if reads := a.reads[op.Name]; len(reads) > 0 {
		read = reads[min(op.Age, len(reads)-1)].DeepCopy()
	}
	body := untyped(gvk, a.namespace, op.Name)
	if op.Verb == "update" {
		body = read.DeepCopy()
		// Old managedFields would be taken as meant, and only one side has them all.
		if !op.Version || op.Status {
			body.SetManagedFields(nil)
		}
	}
	patching := op.Verb == "merge" || op.Verb == "strategic"
	if spec := leastSpecs[op.Kind]; spec != "" && body.Object["spec"] == nil && !patching {
		edit{"spec", spec}.apply(body, false)
	}
	body.SetUID("")
	body.SetResourceVersion("")
	var preconditions client.Preconditions
	if uid := read.GetUID(); op.UID && uid != "" {
		body.SetUID(uid)
		preconditions.UID = &uid
	}
	if version := read.GetResourceVersion(); op.Version && version != "" {
		body.SetResourceVersion(version)
		preconditions.ResourceVersion = &version
	}
	for _, e := range op.Edits {
		if op.Verb != "json" {
			e.apply(body, patching)
		}
	}
	var dryRun []string
	if op.DryRun {
		dryRun = []string{metav1.DryRunAll}
	}
	var validation string
	if op.Strict {
		validation = metav1.FieldValidationStrict
	}

	obj := inForm(body, op.Form)
	patch := func(patchType types.PatchType, content any) (runtime.Object, error) {
		data, err := json.Marshal(content)
		if err != nil {
			return nil, err
		}
		opts := client.PatchOptions{DryRun: dryRun, FieldManager: op.Manager, FieldValidation: validation}
		if op.Status {
			return obj, a.client.Status().Patch(ctx, obj, client.RawPatch(patchType, data), &client.SubResourcePatchOptions{PatchOptions: opts})
		}
		return obj, a.client.Patch(ctx, obj, client.RawPatch(patchType, data), &opts)
	}
	switch op.Verb {
	case "get":
		return obj, a.client.Get(ctx, client.ObjectKeyFromObject(obj), obj)
	case "list":
		list := listInForm(gvk, op.Form)
		return list, a.client.List(ctx, list, client.InNamespace(a.namespace), client.MatchingLabels(body.GetLabels()))
	case "create":
		return obj, a.client.Create(ctx, obj, &client.CreateOptions{DryRun: dryRun, FieldManager: op.Manager, FieldValidation: validation})
	case "update":
		opts := client.UpdateOptions{DryRun: dryRun, FieldManager: op.Manager, FieldValidation: validation}
		if op.Status {
			return obj, a.client.Status().Update(ctx, obj, &client.SubResourceUpdateOptions{UpdateOptions: opts})
		}
		return obj, a.client.Update(ctx, obj, &opts)
	case "merge":
		return patch(types.MergePatchType, body)
	case "strategic":
		return patch(types.StrategicMergePatchType, body)
	case "json":
		steps := []map[string]any{}
		for _, e := range op.Edits {
			step := map[string]any{"op": "add", "path": "/" + strings.NewReplacer("/", "~1", "|", "/").Replace(e.Path), "value": json.RawMessage(e.Value)}
			if e.Value == "null" {
				step["op"] = "remove"
			}
			steps = append(steps, step)
		}
		return patch(types.JSONPatchType, steps)
	case "apply":
		opts := client.ApplyOptions{DryRun: dryRun, FieldManager: op.Manager, Force: &op.Force}
		if op.Status {
			return body, a.client.Status().Apply(ctx, client.ApplyConfigurationFromUnstructured(body), &client.SubResourceApplyOptions{ApplyOptions: opts})
		}
		return body, a.client.Apply(ctx, client.ApplyConfigurationFromUnstructured(body), &opts)
	case "delete":
		opts := []client.DeleteOption{&client.DeleteOptions{DryRun: dryRun}, preconditions}
		if op.Policy != "" {
			opts = append(opts, client.PropagationPolicy(op.Policy))
		}
		return nil, a.client.Delete(ctx, obj, opts...)
	case "deleteAll":
		return nil, a.client.DeleteAllOf(ctx, obj, client.InNamespace(a.namespace), client.MatchingLabels(body.GetLabels()))
	}
	return nil, fmt.Errorf("unknown verb %q", op.Verb)
}

// look lists a kind, and remembers each object that has changed.
func (a *actor) look(ctx context.Context, kind string) (*unstructured.UnstructuredList, error) {
	list := listInForm(testKinds[kind], "unstructured").(*unstructured.UnstructuredList)
	err := a.client.List(ctx, list, client.InNamespace(a.namespace))
	if a.reads == nil {
		a.reads = map[string][]*unstructured.Unstructured{}
	}
	for _, item := range list.Items {
		if reads := a.reads[item.GetName()]; len(reads) == 0 || reads[0].GetResourceVersion() != item.GetResourceVersion() {
			a.reads[item.GetName()] = append([]*unstructured.Unstructured{item.DeepCopy()}, reads...)
		}
	}
	return list, err
}

func (e edit) apply(u *unstructured.Unstructured, keepNull bool) {
	var value any
	if err := utiljson.Unmarshal([]byte(e.Value), &value); err != nil {
		panic(err)
	}
	path := strings.Split(e.Path, "|")
	if value == nil && !keepNull {
		unstructured.RemoveNestedField(u.Object, path...)
		return
	}
	_ = unstructured.SetNestedField(u.Object, value, path...) // An earlier edit may have put a null in the way.
}

// inForm falls back to unstructured where the content fits no Go type.
func inForm(u *unstructured.Unstructured, form string) client.Object {
	obj, err := scheme.New(u.GroupVersionKind())
	if form == "metadata" {
		obj, err = &metav1.PartialObjectMetadata{}, nil
	}
	if form == "unstructured" || err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, obj) != nil {
		return u.DeepCopy()
	}
	return obj.(client.Object)
}

func listInForm(gvk schema.GroupVersionKind, form string) client.ObjectList {
	gvk.Kind += "List"
	list, err := scheme.New(gvk)
	switch {
	case form == "metadata":
		list = &metav1.PartialObjectMetadataList{}
	case form == "unstructured" || err != nil:
		list = &unstructured.UnstructuredList{}
	}
	list.GetObjectKind().SetGroupVersionKind(gvk)
	return list.(client.ObjectList)
}
