package enginetest

import (
	"errors"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
)

func TestTheLibrarysAnnotationsDoNotMakeAnOwnerStale(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	app := pairs{"app": "db"}
	deployment := &appsv1.Deployment{Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: app},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: app},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db"}}},
		},
	}}
	budget := &unstructured.Unstructured{}
	budget.SetGroupVersionKind(policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"))
	for kind, k := range map[string]struct {
		blank        client.Object
		spec, status string
	}{
		"no generation":                       {&corev1.ConfigMap{}, `{"data":{"a":"b"}}`, ""},
		"annotations move the generation":     {deployment, `{"spec":{"replicas":2}}`, `{"status":{"replicas":1}}`},
		"unstructured, and a spec generation": {budget, `{"spec":{"minAvailable":2}}`, `{"status":{"expectedPods":1}}`},
	} {
		for change, c := range map[string]struct {
			patch, status          string
			staleValue, stalePrune bool
		}{
			"nothing else":       {},
			"the status":         {status: k.status, stalePrune: k.status != ""},
			"the spec":           {patch: k.spec, staleValue: true, stalePrune: true},
			"a label":            {patch: `{"metadata":{"labels":{"a":"b"}}}`, staleValue: true, stalePrune: true},
			"another annotation": {patch: `{"metadata":{"annotations":{"a":"b"}}}`, staleValue: true, stalePrune: true},
		} {
			t.Run(kind+"/"+change, func(t *testing.T) {
				w := newWorld(t)
				owner := k.blank.DeepCopyObject().(client.Object)
				owner.SetNamespace(w.owner.Namespace)
				owner.SetName(w.name)
				must(t, w.api.Create(ctx, owner))
				write := func(value string) error {
					_, err := w.Ensure(ctx, owner, secretkit.Secret{Name: w.name, Data: []policy.Entry{policy.Always("a", policy.Text(value))}})
					return err
				}
				must(t, write("first"))

				later, before := owner.DeepCopyObject().(client.Object), owner.DeepCopyObject()
				for _, patch := range []string{`{"metadata":{"annotations":{"secretkit/issued.other":""}}}`, c.patch} {
					if patch != "" {
						must(t, w.api.Patch(ctx, later, client.RawPatch(types.MergePatchType, []byte(patch))))
					}
				}
				if c.status != "" {
					must(t, w.api.Status().Patch(ctx, later, client.RawPatch(types.MergePatchType, []byte(c.status))))
				}
				isStale := func(err error) bool {
					if !errors.Is(err, secretkit.ErrStale) {
						must(t, err)
					}
					return err != nil
				}
				same(t, "a new value is refused", c.staleValue, isStale(write("second")))
				_, err := w.Cleaner(owner.GetNamespace()).Prune(ctx, owner, ownership.PruneOptions{})
				same(t, "Prune is refused", c.stalePrune, isStale(err))
				same(t, "the caller's owner", before, owner.DeepCopyObject())
			})
		}
	}
}
