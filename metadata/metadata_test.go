package metadata_test

import (
	"encoding/json"
	"errors"
	"maps"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/metadata"
)

type pairs = map[string]string

var (
	genPairs = rapid.MapOf(rapid.SampledFrom([]string{"team", "tier", "example.com/a", "example.com/b"}), rapid.SampledFrom([]string{"", "a", "b"}))
	genSet   = rapid.Custom(func(t *rapid.T) metadata.Set {
		return metadata.Set{Labels: genPairs.Draw(t, "labels"), Annotations: genPairs.Draw(t, "annotations")}
	})
)

func same[T any](t rapid.TB, what string, want, got T) {
	t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

func apply(t rapid.TB, manager string, obj metav1.Object, want metadata.Set) bool {
	t.Helper()
	changed, err := metadata.ApplyAs(manager, obj, want)
	if err != nil {
		t.Fatal(err)
	}
	return changed
}

func TestSpecialKeysPassOnlyByName(t *testing.T) {
	for key, byName := range map[string]bool{
		"kubectl.kubernetes.io/last-applied-configuration": false,
		"kapp.k14s.io/original":                            false,
		"objectset.rio.cattle.io/applied":                  false,
		"secretkit/record":                                 false,
		"secretkit/owner-uid":                              false,
		"argocd.argoproj.io/instance":                      true,
		"argocd.argoproj.io/tracking-id":                   true,
		"app.kubernetes.io/instance":                       true,
		"app.kubernetes.io/managed-by":                     true,
		"kustomize.toolkit.fluxcd.io/name":                 true,
		"helm.toolkit.fluxcd.io/namespace":                 true,
		"meta.helm.sh/release-name":                        true,
		"kapp.k14s.io/app":                                 true,
		"applyset.kubernetes.io/part-of":                   true,
		"config.k8s.io/owning-inventory":                   true,
		"replicator.v1.mittwald.de/replicate-from":         true,
		"reflector.v1.k8s.emberstack.com/reflects":         true,
		"secret-generator.v1.mittwald.de/autogenerate":     true,
		"accurate.cybozu.com/propagate":                    true,
		"sealedsecrets.bitnami.com/managed":                true,
		"velero.io/backup-name":                            true,
		"velero.io/restore-name":                           true,
		"generate.kyverno.io/policy-name":                  true,
		"kopf.zalando.org/last-handled-configuration":      false,
		"app.oam.dev/last-applied-configuration":           false,
		"kubed.appscode.com/sync":                          true,
		"kubernetes.io/service-account.name":               true,
	} {
		t.Run(key, func(t *testing.T) {
			all := pairs{key: "x", "app.kubernetes.io/part-of": "shop"}
			owner := &metav1.ObjectMeta{Labels: all, Annotations: all}
			want := pairs{"app.kubernetes.io/part-of": "shop"}
			patterns := []string{"*", key + "*", "*" + key}
			same(t, "by pattern", metadata.Set{Labels: want, Annotations: want}, metadata.Inherit(owner, metadata.Filter{Labels: patterns, Annotations: patterns}))
			if byName {
				want = all
			}
			patterns = []string{"*", " " + key}
			same(t, "by name", metadata.Set{Labels: want, Annotations: want}, metadata.Inherit(owner, metadata.Filter{Labels: patterns, Annotations: patterns}))
		})
	}
}

func TestPatternsMatchAsRegexpDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pattern, key := rapid.StringMatching(`[ab/.*]{0,6}`).Draw(t, "pattern"), rapid.StringMatching(`[ab/.]{1,6}`).Draw(t, "key")
		want := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(key)
		got := metadata.Inherit(&metav1.ObjectMeta{Labels: pairs{key: ""}, Annotations: pairs{key: ""}}, metadata.Filter{Labels: []string{pattern}})
		same(t, "label passes", want, len(got.Labels) == 1)
		same(t, "annotations", nil, got.Annotations)
	})
}

func TestHighestLayerWinsAndClashesAreReported(t *testing.T) {
	got, clashes, err := metadata.Merge(
		metadata.Layer{Name: "low", Set: metadata.Set{Labels: pairs{"b": "1", "a": "1", "agreed": "1"}, Annotations: pairs{"a": "1"}}},
		metadata.Layer{Name: "middle", Set: metadata.Set{Labels: pairs{"a": "2", "own": "2"}}},
		metadata.Layer{Name: "high", Set: metadata.Set{Labels: pairs{"a": "3", "b": "", "agreed": "1"}, Annotations: pairs{"a": "3"}}},
	)
	same(t, "error", nil, err)
	same(t, "merged", metadata.Set{Labels: pairs{"a": "3", "b": "", "agreed": "1", "own": "2"}, Annotations: pairs{"a": "3"}}, got)
	same(t, "clashes", []metadata.Clash{
		{Kind: metadata.Label, Key: "a", Winner: "high", Loser: "low"},
		{Kind: metadata.Label, Key: "a", Winner: "high", Loser: "middle"},
		{Kind: metadata.Label, Key: "b", Winner: "high", Loser: "low"},
		{Kind: metadata.Annotation, Key: "a", Winner: "high", Loser: "low"},
	}, clashes)
}

func TestBadLayerIsNamedWithItsKey(t *testing.T) {
	for name, c := range map[string]struct {
		layer metadata.Layer
		want  string // empty if accepted
	}{
		"space in a key":          {metadata.Layer{Set: metadata.Set{Labels: pairs{"cost centre": "R&D", "z z": ""}}}, `user: label "cost centre": invalid key`},
		"bad label value":         {metadata.Layer{Set: metadata.Set{Labels: pairs{"centre": "R&D"}}}, `user: label "centre": invalid value`},
		"empty key":               {metadata.Layer{Set: metadata.Set{Annotations: pairs{"": "R&D"}}}, `user: annotation "": invalid key`},
		"our prefix":              {metadata.Layer{Set: metadata.Set{Annotations: pairs{"secretkit/record": "R&D"}}, Allow: []string{"*"}}, "reserved"},
		"our prefix in capitals":  {metadata.Layer{Set: metadata.Set{Annotations: pairs{"SecretKit/record": "R&D"}}}, "reserved"},
		"a service account":       {metadata.Layer{Set: metadata.Set{Annotations: pairs{"kubernetes.io/service-account.name": "R&D"}}}, "does not allow"},
		"another replicator":      {metadata.Layer{Set: metadata.Set{Annotations: pairs{"kubed.appscode.com/sync": ""}}, Allow: []string{"replicator.*"}}, "does not allow"},
		"an allowed replicator":   {metadata.Layer{Set: metadata.Set{Annotations: pairs{"kubed.appscode.com/sync": ""}}, Allow: []string{"kubed.*"}}, ""},
		"free text in annotation": {metadata.Layer{Set: metadata.Set{Annotations: pairs{"Example.com/Note": "R&D\n"}}}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			c.layer.Name = "user"
			_, _, err := metadata.Merge(c.layer)
			if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "R&D")) {
				t.Errorf("got %v, want %q and no value", err, c.want)
			}
		})
	}
}

func TestALabelIsValidJustIfApimachinerySaysSo(t *testing.T) {
	part := rapid.SampledFrom([]string{"a", "a", "b", "Z", "0", "-", ".", "_", "/", "é", strings.Repeat("x", 62), strings.Repeat("x.", 125)})
	rapid.Check(t, func(t *rapid.T) {
		for range 100 {
			text := strings.Join(rapid.SliceOfN(part, 0, 6).Draw(t, "parts"), "")
			valid := func(labels pairs) bool {
				_, _, err := metadata.Merge(metadata.Layer{Set: metadata.Set{Labels: labels}})
				return err == nil
			}
			same(t, "as a key", len(validation.IsQualifiedName(text)) == 0, valid(pairs{text: ""}))
			same(t, "as a value", len(validation.IsValidLabelValue(text)) == 0, valid(pairs{"a": text}))
		}
	})
}

func TestApplyUpgradeMatchesFreshInstall(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		theirs := pairs{"example.net/signed-by": "them"}
		fresh := &metav1.ObjectMeta{Labels: theirs, Annotations: theirs}
		upgraded := &metav1.ObjectMeta{Labels: theirs, Annotations: theirs}
		for _, old := range rapid.SliceOfN(genSet, 1, 4).Draw(t, "old") {
			apply(t, "", upgraded, old)
		}
		next, before := genSet.Draw(t, "next"), upgraded.DeepCopy()
		apply(t, "", fresh, next)
		changed := apply(t, "", upgraded, next)
		same(t, "metadata", fresh, upgraded)
		same(t, "changed", !cmp.Equal(before, upgraded), changed)
		same(t, "changed again", false, apply(t, "", upgraded, next))
		same(t, "others' keys", "themthem", upgraded.Labels["example.net/signed-by"]+upgraded.Annotations["example.net/signed-by"])
		same(t, "the map that obj shared", pairs{"example.net/signed-by": "them"}, theirs)

		apply(t, "", upgraded, metadata.Set{})
		same(t, "after wanting nothing", &metav1.ObjectMeta{Labels: theirs, Annotations: theirs}, upgraded)
	})
}

func TestManagersNeverPruneEachOther(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		obj, wants := &metav1.ObjectMeta{}, map[string]pairs{}
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			manager := rapid.SampledFrom([]string{"", "a", "b/c"}).Draw(t, "manager")
			wants[manager] = rapid.MapOf(rapid.SampledFrom([]string{"x", "y", "z"}), rapid.Just("v")).Draw(t, "labels")
			apply(t, manager, obj, metadata.Set{Labels: wants[manager]})
			union := pairs{}
			for _, w := range wants {
				maps.Copy(union, w)
			}
			same(t, "labels", union, obj.Labels)
		}
	})
}

func TestApplyLeavesObjectUntouchedOnError(t *testing.T) {
	good := metadata.Set{Labels: pairs{"team": "a"}}
	for name, c := range map[string]struct {
		record     string
		want       metadata.Set
		unreadable bool
	}{
		"invalid label":            {`{"v":1}`, metadata.Set{Labels: pairs{"team": "a", "b c": ""}}, false},
		"our prefix":               {`{"v":1}`, metadata.Set{Labels: pairs{"secretkit/owner-uid": "a"}}, false},
		"no room for the record":   {`{"v":1}`, metadata.Set{Annotations: pairs{"big": strings.Repeat("x", 256<<10-20)}}, false},
		"truncated record":         {`{"v":1,"mana`, good, true},
		"empty record":             {``, good, true},
		"record with no version":   {`{}`, good, true},
		"text after the record":    {`{"v":1}x`, good, true},
		"record of a newer format": {`{"v":2,"managers":[]}`, good, true},
		"short salt":               {`{"v":1,"salt":"AA=="}`, good, true},
	} {
		t.Run(name, func(t *testing.T) {
			obj := &metav1.ObjectMeta{Annotations: pairs{"secretkit/record": c.record}}
			before := obj.DeepCopy()
			changed, err := metadata.Apply(obj, c.want)
			if changed || err == nil || errors.Is(err, metadata.ErrUnreadableRecord) != c.unreadable {
				t.Errorf("got %t, %v", changed, err)
			}
			same(t, "object", before, obj)
		})
	}
}

func TestSetEmbedsInAResource(t *testing.T) {
	var set metadata.Set
	same(t, "error", nil, json.Unmarshal([]byte(`{"labels":{"team":"a"},"annotations":null}`), &set))
	set.DeepCopy().Labels["team"] = "b"
	text, _ := json.Marshal(set)
	same(t, "JSON", `{"labels":{"team":"a"}}`, string(text))
}

func TestShortenedNamesAreValidAndDistinct(t *testing.T) {
	genName := rapid.Custom(func(t *rapid.T) string {
		return rapid.StringMatching(`[a1]`).Draw(t, "first") +
			strings.Repeat(rapid.SampledFrom([]string{"a", ".a", "-a"}).Draw(t, "unit"), rapid.SampledFrom([]int{0, 30, 60, 125, 250}).Draw(t, "times")) +
			rapid.StringMatching(`([.-]?[ab]){0,4}`).Draw(t, "end")
	})
	rapid.Check(t, func(t *rapid.T) {
		a, b := genName.Draw(t, "a"), genName.Draw(t, "b")
		same(t, "Name's problems", nil, validation.IsDNS1123Subdomain(metadata.Name(a)))
		same(t, "ShortName's problems", nil, validation.IsDNS1035Label(metadata.ShortName(a)))
		same(t, "Names equal", a == b, metadata.Name(a) == metadata.Name(b))
		same(t, "ShortNames equal", a == b, metadata.ShortName(a) == metadata.ShortName(b))
		same(t, "Name unchanged", len(a) <= 253, metadata.Name(a) == a)
		same(t, "ShortName unchanged", len(validation.IsDNS1035Label(a)) == 0, metadata.ShortName(a) == a)
	})
}
