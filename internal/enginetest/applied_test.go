package enginetest

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes/scheme"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
)

var appliedOwner = &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db", UID: "uid"}}

func TestApplyAndOwnershipEachKeepAndRemoveTheirOwnKeys(t *testing.T) {
	t.Parallel()
	keys := func(names ...string) *rapid.Generator[pairs] {
		return rapid.MapOf(rapid.SampledFrom(names), rapid.Just("v"))
	}
	rapid.Check(t, func(t *rapid.T) {
		obj := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "app"}}
		manager, applyFirst := rapid.SampledFrom([]string{"", "named"}).Draw(t, "manager"), rapid.Bool().Draw(t, "Apply first")
		for range 4 {
			fixed, applied := keys("a", "b", "both").Draw(t, "fixed"), keys("x", "y", "both").Draw(t, "applied")
			calls := []func() (bool, error){
				func() (bool, error) {
					res, err := ownership.SetInheritedDataAndOwnership(appliedOwner, obj, scheme.Scheme, ownership.Options{
						Manager: manager, Fixed: metadata.Set{Labels: fixed, Annotations: fixed},
					})
					return res.Changed, err
				},
				func() (bool, error) { return metadata.Apply(obj, metadata.Set{Labels: applied, Annotations: applied}) },
			}
			if applyFirst {
				slices.Reverse(calls)
			}
			for _, call := range calls {
				_, err := call()
				must(t, err)
			}
			want := pairs(labels.Merge(fixed, applied))
			for _, keys := range []pairs{obj.Labels, obj.Annotations} {
				same(t, "labels or annotations", want, visible(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Labels: keys}}))
			}
			for _, call := range calls {
				changed, err := call()
				must(t, err)
				same(t, "a repeated call changes it", false, changed)
			}
		}
	})
}

func TestKeysOfApplyDoNotKeepASecretFromPrune(t *testing.T) {
	t.Parallel()
	for _, manager := range []string{"", "named"} {
		w := newWorld(t)
		want := w.secret("on")
		want.Ownership = ownership.Options{Manager: manager, Family: "old"}
		w.ensure(want)
		w.edit(func(s *corev1.Secret) {
			_, err := metadata.Apply(s, metadata.Set{Labels: pairs{"a": "b"}})
			must(t, err)
		})
		want.Ownership.Family = "new"
		w.ensure(want)
		same(t, "labels", pairs{"a": "b"}, visible(w.stored()))
		report, err := w.Cleaner().Prune(ctx, w.owner, ownership.PruneOptions{Manager: manager, Family: "new", DeleteGenerated: true})
		must(t, err)
		same(t, "deleted", []client.ObjectKey{w.key()}, report.Deleted)
	}
}

func TestKeysThatAReleaseOfApplyRecordedOpenUnchanged(t *testing.T) {
	t.Parallel()
	for name, record := range (pairs{
		"with no owner":          `{"v":1,"managers":{"":{"labels":["a"]}}}`,
		"beside a named manager": `{"v":1,"namespace":"shop","name":"app","owner":{"kind":"ConfigMap","namespace":"shop","name":"db","uid":"uid"},"managers":{"":{"labels":["a"]},"named":{"owns":true}}}`,
	}) {
		obj := &metav1.ObjectMeta{Namespace: "shop", Name: "app", Labels: pairs{"a": "v"}, Annotations: pairs{"secretkit/record": record}}
		changed, err := metadata.Apply(obj, metadata.Set{Labels: pairs{"a": "v"}})
		must(t, err)
		same(t, name+": changed", false, changed)
		_, err = metadata.Apply(obj, metadata.Set{})
		must(t, err)
		same(t, name+": labels once they are no longer wanted", nil, obj.Labels)
	}
}
