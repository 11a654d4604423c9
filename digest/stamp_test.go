package digest_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	"pgregory.net/rapid"

	"github.com/secretkit/secretkit/digest"
)

func TestAnyNamesGiveValidIndependentStamps(t *testing.T) {
	genName := rapid.OneOf(rapid.String(), rapid.StringMatching(`[a._/-]{0,4}`),
		rapid.Map(rapid.StringMatching(`[ab]{0,10}`), func(s string) string { return strings.Repeat("n", 50) + s }))
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfDistinct(genName, rapid.ID).Draw(t, "names")
		var template corev1.PodTemplateSpec
		first, second := digest.Of(nil), digest.Keyed(nil, nil)
		for _, name := range names {
			if !digest.Stamp(&template, name, first) || digest.Stamp(&template, name, first) || !digest.Stamp(&template, name, second) {
				t.Fatalf("%q: want a change exactly when the digest changes", name)
			}
		}
		if errs := validation.ValidateAnnotations(template.Annotations, nil); len(errs) > 0 || len(template.Annotations) != len(names) {
			t.Fatalf("got %v for %d names: %v", template.Annotations, len(names), errs)
		}
	})
}

func TestConfigMapsDigestFollowsItsContentAlone(t *testing.T) {
	plain := &corev1.ConfigMap{Data: map[string]string{"a": "1"}, BinaryData: map[string][]byte{"b": {0xff}}}
	labelled := plain.DeepCopy()
	labelled.Labels = map[string]string{"team": "a"}
	want := digest.Of(map[string][]byte{"a": []byte("1"), "b": {0xff}})
	if digest.OfConfigMap(plain) != want || digest.OfConfigMap(labelled) != want {
		t.Errorf("got %v and %v, want %v", digest.OfConfigMap(plain), digest.OfConfigMap(labelled), want)
	}
}
