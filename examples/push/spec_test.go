package main

import (
	"net/url"
	"path"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/policy"
)

func TestBadSpecIsRefusedByTheServerAndByTheOperator(t *testing.T) {
	specs := map[string]PushSpec{
		"no source":               {Path: testPath},
		"two sources":             {Path: testPath, Generate: &Password{}, Secret: &SecretSource{Name: "source"}},
		"unknown update policy":   generated("Always"),
		"unknown deletion policy": {Path: testPath, Generate: &Password{}, DeletionPolicy: "Purge"},
	}
	for _, p := range []string{
		"", ".", "..", "../other/db", "db/../../other", "db/./app", "%2e%2e/other", "..%2fother", "db%2Fapp", "/other/db",
		"db//app", "db/", "db?version=1", "db#app", `..\db`, "db app", "db\n", "db/*", "db/+", "．．/other",
	} {
		specs["path "+p] = PushSpec{Path: p, Generate: &Password{}}
	}
	w := newWorld(t)
	for name, spec := range specs {
		push := &Push{ObjectMeta: w.meta("app"), Spec: spec}
		if err := w.plane.Client.Create(t.Context(), push.DeepCopy(), client.DryRunAll); !apierrors.IsInvalid(err) {
			t.Errorf("%q: the server gave %v, want Invalid", name, err)
		}

		// The fake client stands for a server whose CRD lacks the rules.
		lax := fake.NewClientBuilder().WithScheme(newScheme()).WithObjects(push).Build()
		store := &memoryStore{}
		err := (&Reconciler{Client: lax, Live: lax, Store: store}).push(t.Context(), push)
		if got := outcome.Of(t.Context(), err, outcome.Options{}).Condition; got.Reason != outcome.ReasonInvalidInput || len(store.paths) != 0 {
			t.Errorf("%q: the operator gave %s and wrote %d paths, want InvalidInput and none", name, got.Reason, len(store.paths))
		}
	}
}

func TestIgnoreNotFoundDoesNotHideAMissingSecret(t *testing.T) {
	empty := fake.NewClientBuilder().WithScheme(newScheme()).Build()
	for _, keys := range [][]string{nil, {"password"}} {
		push := &Push{Spec: PushSpec{Secret: &SecretSource{Name: "source", Keys: keys}}}
		push.Namespace, push.Name = "team", "app"
		_, err := push.entries(t.Context(), empty)
		got := outcome.Of(t.Context(), client.IgnoreNotFound(err), outcome.Options{}).Condition
		if got.Reason != outcome.ReasonPreconditionsNotMet || !strings.Contains(got.Message, "team/source") {
			t.Errorf("with the keys %q, the condition is %s %q", keys, got.Reason, got.Message)
		}
	}
}

func TestAcceptedPathStaysInItsNamespace(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "a", "b/", "b/", "/", ".", "..", "%2e", "%2f", "?", "#", `\`, "-", "_", " ", "\n"})
	rapid.Check(t, func(t *rapid.T) {
		push := &Push{}
		push.Namespace = "team"
		for _, parts := range rapid.SliceOfN(rapid.SliceOfN(part, 1, 6), 20, 20).Draw(t, "paths") {
			push.Spec.Path = strings.Join(parts, "")
			got, err := push.storePath()
			if err != nil {
				continue
			}
			parsed, err := url.Parse("/" + got)
			if want := "/team/" + push.Spec.Path; err != nil || path.Clean(parsed.Path) != want {
				t.Fatalf("%q is accepted, and is not %q once decoded and cleaned", got, want)
			}
		}
	})
}

func TestPathCannotChange(t *testing.T) {
	w := newWorld(t)
	w.create("app", generated(policy.None))
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"path":"other"}}`))
	if err := w.plane.Client.Patch(t.Context(), &Push{ObjectMeta: w.meta("app")}, patch); !apierrors.IsInvalid(err) {
		t.Errorf("got %v, want Invalid", err)
	}
}

func TestPoliciesWorkAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct {
		typed policy.Update
		want  string
	}{{"replace", "new"}, {"REPLACE", "new"}, {" Replace ", "new"}, {"none", "old"}, {"", "old"}} {
		t.Run(string(c.typed), func(t *testing.T) {
			w := newWorld(t)
			w.put(map[string]any{"a": "old"})
			w.setSecret("source", values{"a": "new", "b": marker})
			spec := fromSecret("source", c.typed)
			spec.DeletionPolicy = "delete "
			w.create("app", spec)
			w.settle("app")
			w.wantRemote(2, values{"a": c.want, "b": marker})
			w.delete("app")
			w.expect("app", gone, "")
			w.wantVersions(3)
		})
	}
}
