package input_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/secretkit/secretkit/internal/harness/input"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/internal/harness/state"
)

// referring has a sample that names one source and one Secret to write, and a name of at most 40 characters.
func referring() *input.Inputs {
	crd := strings.Replace(crdYAML, "{tls: {type: boolean},", `{tls: {type: boolean}, user: {type: string}, secretName: {type: string},
      passwordRef: {type: object, properties: {name: {type: string}, key: {type: string}, namespace: {type: string}}},`, 1)
	crd = strings.Replace(crd, "properties: {", "properties: {metadata: {type: object, properties: {name: {type: string, maxLength: 40}}}, ", 1)
	return fromManifests(crd, strings.Replace(database, "tls: true", "tls: true, user: login, secretName: out, passwordRef: {name: login, key: password}", 1), login)
}

func TestVariantsFollowTheReferencesOfASample(t *testing.T) {
	in := referring()
	start := in.First(seeded(1))
	got := map[schedule.Op][]string{}
	for _, st := range in.Variants(start) {
		var parts []string
		if st.Object != nil {
			for _, d := range state.Between(state.Flatten(start.Owners[0]), state.Flatten(st.Object)) {
				parts = append(parts, d.Field+"="+d.B)
			}
			parts = append(parts, fmt.Sprint("name:", len(st.Object.GetName())))
		}
		for _, source := range st.Sources {
			parts = append(parts, fmt.Sprint(source.Namespace, "/", source.Name, slices.Sorted(maps.Keys(source.Data))))
		}
		got[st.Op] = append(got[st.Op], strings.ReplaceAll(strings.Join(parts, " "), schedule.Filler, "N"))
	}
	want := map[schedule.Op][]string{
		schedule.Punctuate: {"default/login[password username]", "default/login[password username]", "default/login[password username]"},
		schedule.Misname:   {"spec.passwordRef.name=absent name:4", "spec.passwordRef.key=absent name:4"},
		schedule.Rename: {
			"spec.passwordRef.key=renamed-password spec.passwordRef.name=renamed-login name:4 default/renamed-login[renamed-password username]",
			"spec.secretName=renamed-out name:4",
		},
		schedule.LongName: {"name:40", "spec.passwordRef.name=login.NNNN name:4 default/login.NNNN[password username]", "spec.secretName=out.NNNN name:4"},
		schedule.Intrude:  {"spec.passwordRef.namespace=other-tenant name:4 other-tenant/login[password username]"},
	}
	if d := cmp.Diff(want, got); d != "" {
		t.Errorf("variants (-want +got):\n%s", d)
	}
}

func TestAReferenceIsRenamedOnlyWhereThatIsSafe(t *testing.T) {
	crd := strings.Replace(crdYAML, "{tls: {type: boolean},", `{tls: {type: boolean}, secretRef: {type: string}, secretPath: {type: string},
      configMapRef: {type: object, properties: {name: {type: string}}},`, 1)
	for spec, want := range map[string][]string{
		"secretRef: default/login":                     {"other-tenant/login", "default/renamed-login"},
		"configMapRef: {name: login}":                  {"other-tenant/login"},
		"secretRef: login, secretPath: login/password": {"other-tenant/login"},
	} {
		in := fromManifests(crd, strings.Replace(database, "tls: true", "tls: true, "+spec, 1), login)
		start := in.First(seeded(1))
		var got []string
		for _, st := range in.Variants(start) {
			if st.Op == schedule.Rename || st.Op == schedule.Intrude {
				got = append(got, state.Between(state.Flatten(start.Owners[0]), state.Flatten(st.Object))[0].B)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}
