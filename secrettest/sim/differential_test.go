package sim_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/secretkit/secretkit/secrettest/sim"
)

func TestRandomOperationsMatchTheRealServer(t *testing.T) { compareSeeded(t, 50, genOperations) }

func TestEdgeCasesMatchTheRealServer(t *testing.T) {
	quoted := func(n int) string { return `"` + strings.Repeat("x", n) + `"` }
	op := func(verb string, edits ...edit) operation {
		return operation{Verb: verb, Kind: "Secret", Name: "a", Form: "unstructured", Manager: "one", Edits: edits}
	}
	with := func(op operation, change func(*operation)) operation { change(&op); return op }
	forced := func(op operation) operation { op.Force = true; return op }
	status := func(op operation) operation { op.Status = true; return op }
	of := func(kind string, ops ...operation) []operation {
		for i := range ops {
			ops[i].Kind = kind
		}
		return ops
	}
	typed := func(name string, edits ...edit) []operation {
		return []operation{op("create", append(edits, edit{"type", `"kubernetes.io/` + name + `"`})...)}
	}
	recreated := func(last operation, version bool) []operation {
		last.Age, last.UID, last.Version = 1, true, version
		return []operation{op("create"), op("delete"), op("create"), last}
	}
	password, frozen := edit{"stringData|password", `"a"`}, edit{"immutable", `true`}
	held := edit{"metadata|finalizers", `["example.com/a"]`}

	for name, tc := range map[string]struct {
		ops  []operation
		want string // the last answer
	}{
		"values of exactly 1 MiB":                {[]operation{op("create", edit{"stringData|a", quoted(1 << 20)})}, "OK"},
		"values of one byte more":                {[]operation{op("create", edit{"stringData|a", quoted(1 << 20)}, password)}, "Invalid"},
		"annotations over 256 KiB":               {[]operation{op("create", edit{"metadata|annotations|a", quoted(1 << 18)})}, "Invalid"},
		"key of 254 characters":                  {[]operation{op("create", edit{"stringData|" + strings.Repeat("k", 254), `"a"`})}, "Invalid"},
		"null value":                             {[]operation{op("create", edit{"data", `{"a":null}`})}, "OK"},
		"repeated owner":                         {[]operation{op("create", edit{"metadata|ownerReferences", owners(ownerOne, ownerOne)})}, "OK"},
		"no name":                                {[]operation{op("create", edit{"metadata|name", `null`})}, "Invalid"},
		"no namespace":                           {[]operation{op("create", edit{"metadata|namespace", `null`})}, "not sent"},
		"get with no name":                       {[]operation{op("get", edit{"metadata|name", `null`})}, "not sent"},
		"tls with empty values":                  {typed("tls", edit{"data", `{"tls.crt":"","tls.key":""}`}), "OK"},
		"tls with no key":                        {typed("tls", edit{"data", `{"tls.crt":""}`}), "Invalid"},
		"ssh with an empty key":                  {typed("ssh-auth", edit{"data|ssh-privatekey", `""`}), "Invalid"},
		"ssh with a key":                         {typed("ssh-auth", edit{"data|ssh-privatekey", `"YQ=="`}), "OK"},
		"docker config that is an object":        {typed("dockerconfigjson", edit{"stringData|.dockerconfigjson", `"{}"`}), "OK"},
		"docker config that is a list":           {typed("dockerconfigjson", edit{"stringData|.dockerconfigjson", `"[]"`}), "Invalid"},
		"old docker config, not JSON":            {typed("dockercfg", edit{"stringData|.dockercfg", `"x"`}), "Invalid"},
		"token with no service account":          {typed("service-account-token"), "Invalid"},
		"immutable data changed":                 {[]operation{op("create", frozen), op("update", password)}, "Invalid"},
		"immutable labels changed":               {[]operation{op("create", frozen), op("update", edit{"metadata|labels|a", `"b"`})}, "OK"},
		"immutable and empty, sent an empty map": {[]operation{op("create", frozen), op("update", edit{"data", `{}`})}, "Invalid"},
		"locked delete that drops the last finalizer": {[]operation{
			op("create"),
			with(op("delete"), func(o *operation) { o.Policy = "Foreground" }),
			with(op("delete"), func(o *operation) { o.Policy, o.Version = "Background", true }),
		}, "Conflict"},
		"immutable ConfigMap, sent empty text":   {of("ConfigMap", op("create", frozen), op("update", edit{"data", `{}`})), "OK"},
		"immutable ConfigMap, sent empty binary": {of("ConfigMap", op("create", frozen), op("update", edit{"binaryData", `{}`})), "Invalid"},
		"apply that empties a custom spec":       {of("Widget", op("create", edit{"spec|size", `1`}), forced(op("apply", edit{"spec|size", `2`})), op("apply")), "Invalid"},
		"apply that empties a custom status": {of("Widget", op("create"), status(op("merge", edit{"status|phase", `"a"`})),
			status(forced(op("apply", edit{"status|phase", `"b"`}))), status(op("apply"))), "Invalid"},
		"dry run of a locked delete that drops the last finalizer": {[]operation{
			op("create"),
			with(op("delete"), func(o *operation) { o.Policy = "Foreground" }),
			with(op("delete"), func(o *operation) { o.Policy, o.Version, o.DryRun = "Background", true, true }),
		}, "OK"},
		"first apply changes nothing":    {[]operation{op("create", password), op("apply")}, "OK"},
		"data changed while freezing":    {[]operation{op("create"), op("update", frozen, password)}, "OK"},
		"update of a predecessor":        {recreated(op("update"), false), "Conflict"},
		"delete of a predecessor":        {recreated(op("delete"), false), "Conflict"},
		"patch of a predecessor":         {recreated(op("merge"), false), "Invalid"},
		"locked patch of a predecessor":  {recreated(op("merge"), true), "Conflict"},
		"create while a finalizer holds": {[]operation{op("create", held), op("delete"), op("create")}, "AlreadyExists"},
		"new finalizer after the delete": {[]operation{op("create", held), op("delete"), op("update", edit{"metadata|finalizers", `["example.com/b"]`})}, "Invalid"},
		"last finalizer removed":         {[]operation{op("create", held), op("delete"), op("update", edit{"metadata|finalizers", `null`}), op("get")}, "NotFound"},
		"patch that renames":             {[]operation{op("create"), op("json", edit{"metadata|name", `"b"`})}, "BadRequest"},
		"apply with no manager":          {[]operation{with(op("apply"), func(o *operation) { o.Manager = "" })}, "Invalid"},
		"apply over an earlier create":   {[]operation{op("create", password), op("apply", edit{"data|password", `"Yg=="`})}, "Conflict"},
		"two managers create, update and patch": {[]operation{
			op("create", password, edit{"metadata|labels|a", `"b"`}, held),
			with(op("update", edit{"data|b", `"YQ=="`}), func(o *operation) { o.Manager = "two" }),
			with(op("merge", edit{"data|password", `"Yg=="`}, edit{"metadata|labels", `null`}), func(o *operation) { o.Manager = "two" }),
			op("json", edit{"data|b", `"Yg=="`}),
		}, "OK"},
		"apply after managers are cleared": {[]operation{op("apply", edit{"data|a", `"YQ=="`}), op("merge", edit{"metadata|managedFields", `[{}]`}), op("apply", edit{"data|a", `"Yg=="`})}, "Conflict"},
	} {
		t.Run(name, func(t *testing.T) {
			script{tc.want, tc.ops}.compare(t)
		})
	}
}

// An answer is what a call returned and what was stored afterwards.
type answer struct {
	Reason   string
	Code     int32
	Causes   []string
	Strict   string // what strict field validation found
	Returned []map[string]any
	Stored   []map[string]any
}

// compare runs ops on the real server, on Client and on Config. Built-in kinds
// go through Config in protobuf if they are typed, and in JSON if not.
func compare(t fataler, server *actor, ops []operation) []answer {
	t.Helper()
	sides := []*side{
		{name: "real", actor: server},
		{name: "Client", actor: &actor{client: newCluster(t, sim.Options{}).Client(), namespace: server.namespace}},
		{name: "Config", actor: &actor{client: overProtobuf(t, newCluster(t, sim.Options{})), namespace: server.namespace}},
	}
	var answers []answer
	for i, op := range ops {
		want, wantErr := sides[0].answer(t, op)
		if sides[0].wroteInvisibly {
			break
		}
		for _, s := range sides[1:] {
			got, gotErr := s.answer(t, op)
			dropUntracked(op.Kind, want.Returned, got.Returned)
			dropUntracked(op.Kind, want.Stored, got.Stored)
			if d := cmp.Diff(want, got); d != "" {
				t.Fatalf("after:\n%sreal: %v\n%s: %v\n(-real +%s):\n%s", describe(ops[:i+1]), wantErr, s.name, gotErr, s.name, d)
			}
		}
		answers = append(answers, want)
	}
	return answers
}

func describe(ops []operation) string {
	var text strings.Builder
	for _, op := range ops {
		fmt.Fprintf(&text, "  %.400s\n", fmt.Sprintf("%+v", op))
	}
	return text.String()
}

// dropUntracked hides the real managedFields of an object that was never applied,
// unless it is a Secret or a ConfigMap.
func dropUntracked(kind string, want, got []map[string]any) {
	if kind == "Secret" || kind == "ConfigMap" {
		return
	}
	for i := range min(len(want), len(got)) {
		managers, _, _ := unstructured.NestedMap(want[i], "metadata", "managedFields")
		applied := slices.ContainsFunc(slices.Collect(maps.Keys(managers)), func(key string) bool { return strings.HasPrefix(key, "Apply") })
		if _, tracked, _ := unstructured.NestedFieldNoCopy(got[i], "metadata", "managedFields"); !tracked && !applied {
			unstructured.RemoveNestedField(want[i], "metadata", "managedFields")
		}
	}
}

// A side is one cluster in a comparison.
type side struct {
	name string
	*actor
	aliases map[string]string
	applied bool
	// After an apply, the real server may store a write that changes nothing a
	// client sees but a time in managedFields. The comparison then ends.
	wroteInvisibly bool
}

func (s *side) answer(t fataler, op operation) (answer, error) {
	t.Helper()
	ctx := context.Background()
	returned, callErr := s.do(ctx, op)
	a := answer{Reason: "OK"}
	var status *apierrors.StatusError
	switch {
	case errors.As(callErr, &status):
		a.Reason, a.Code = string(status.ErrStatus.Reason), status.ErrStatus.Code
		if a.Reason == "" {
			a.Reason = "Unknown"
		}
		_, a.Strict, _ = strings.Cut(status.ErrStatus.Message, "strict decoding error: ")
		if details := status.ErrStatus.Details; details != nil {
			for _, cause := range details.Causes {
				if strings.HasPrefix(cause.Field, "metadata.ownerReferences") {
					// Releases of Kubernetes differ in how they word these.
					cause.Type, cause.Field = "", "metadata.ownerReferences"
				}
				a.Causes = append(a.Causes, fmt.Sprint(cause.Type, " ", cause.Field))
			}
			slices.Sort(a.Causes)
			a.Causes = slices.Compact(a.Causes)
		}
	case callErr != nil:
		a.Reason = "not sent"
	case returned != nil:
		a.Returned = s.portable(t, returned)
	}
	known := len(s.reads[op.Name])
	stored, err := s.look(ctx, op.Kind)
	must(t, err)
	a.Stored = s.portable(t, stored)
	if reads := s.reads[op.Name]; known > 0 && len(reads) > known {
		now, before := reads[0].DeepCopy(), reads[1]
		now.SetResourceVersion(before.GetResourceVersion())
		custom := op.Verb == "apply" && testKinds[op.Kind].Group == exampleV1.Group
		s.wroteInvisibly = (s.applied || custom) && cmp.Equal(s.portable(t, now), s.portable(t, before))
	}
	s.applied = s.applied || op.Verb == "apply" && callErr == nil
	return a, callErr
}

func (s *side) alias(value string) string {
	if s.aliases == nil {
		s.aliases = map[string]string{}
	}
	if s.aliases[value] == "" {
		s.aliases[value] = fmt.Sprint("#", len(s.aliases))
	}
	return s.aliases[value]
}

// portable replaces UIDs and resource versions with their order of appearance,
// so that it still shows when they change, and times with their presence.
func (s *side) portable(t fataler, obj runtime.Object) []map[string]any {
	t.Helper()
	items := []runtime.Object{obj}
	if meta.IsListType(obj) {
		var err error
		items, err = meta.ExtractList(obj)
		must(t, err)
	}
	var all []map[string]any
	for _, item := range items {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(item.DeepCopyObject())
		must(t, err)
		if _, untyped := item.(runtime.Unstructured); !untyped && meta.IsListType(obj) {
			// Whether typed items have a kind depends on the wire format.
			delete(content, "kind")
			delete(content, "apiVersion")
		}
		metadata := content["metadata"].(map[string]any)
		for _, field := range []string{"uid", "resourceVersion"} {
			if value, ok := metadata[field].(string); ok {
				metadata[field] = s.alias(value)
			}
		}
		for _, field := range []string{"creationTimestamp", "deletionTimestamp"} {
			metadata[field] = metadata[field] != nil
		}
		// The answer to an apply of a custom kind can have empty maps that no read shows.
		maps.DeleteFunc(metadata, func(_ string, value any) bool {
			return value == nil || cmp.Equal(value, map[string]any{}) || cmp.Equal(value, []any{})
		})
		if entries, ok := metadata["managedFields"].([]any); ok {
			managers := map[string]any{}
			for _, e := range entries {
				e := e.(map[string]any)
				managers[fmt.Sprint(e["operation"], " ", e["manager"], " ", e["subresource"])] = e["fieldsV1"]
			}
			metadata["managedFields"] = managers
		}
		s.hideGenerated(content)
		all = append(all, content)
	}
	return all
}
