package secretkit

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
)

// RolledOut reports whether every pod of a Deployment, StatefulSet or DaemonSet has the
// stamp that [Result.Stamp] sets for the same name and keys. It reads the workload and its
// pods from the API server, and uses only the kind, namespace and name of the workload
// argument. The namespace defaults to the Secret's.
//
// RolledOut is stricter than kubectl rollout status. It requires all of the following:
//
//   - The pod template has the stamp.
//   - The status is for the current generation, and counts every replica as updated and
//     available (ready, for a StatefulSet). This does not apply to a workload that is
//     scaled to zero.
//   - Each pod that matches the selector has the stamp or has finished. A terminating pod
//     has not finished, because it may still use the old value.
//
// RolledOut logs what it is waiting for at debug level. If the workload does not exist, the
// error satisfies apierrors.IsNotFound.
func (r Result) RolledOut(ctx context.Context, workload client.Object, name string, keys ...string) (bool, error) {
	stamp, err := r.stampOf(name, keys)
	if err != nil {
		return false, err
	}
	reader := r.stored.writer.Live
	w, err := readWorkload(ctx, reader, workload, r.stored.secret.Namespace)
	waitFor := func(what string) (bool, error) {
		logr.FromContextOrDiscard(ctx).V(1).Info("Not rolled out", "workload", workload.GetName(), "stamp", name, "cause", what)
		return false, nil
	}
	switch {
	case err != nil:
		return false, wrapSecretError(r.stored.key(), err)
	case !stamp.isOn(w.template.Annotations):
		return waitFor("its pod template lacks the stamp for this name and these keys")
	case !w.complete:
		return waitFor("its status is not complete")
	}
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return false, wrapSecretError(r.stored.key(), err)
	}
	found, err := anyUnfinishedPod(ctx, reader, func(pod *corev1.Pod) bool {
		return !stamp.isOn(pod.Annotations)
	}, client.InNamespace(w.namespace), client.MatchingLabelsSelector{Selector: selector})
	if found {
		return waitFor("a pod without the stamp has not finished")
	}
	return err == nil, wrapSecretError(r.stored.key(), err)
}

// A rollout holds the fields that the three workload kinds have in common.
type rollout struct {
	namespace string
	template  *corev1.PodTemplateSpec
	selector  *metav1.LabelSelector
	complete  bool // according to the workload's status
}

func readWorkload(ctx context.Context, reader client.Reader, workload client.Object, namespace string) (rollout, error) {
	kind, now := blankWorkload(workload)
	if now == nil || workload.GetName() == "" {
		return rollout{}, fault.Invalid.Errorf("the workload is a %T; pass a Deployment, a StatefulSet or a DaemonSet, with its name", workload)
	}
	key := client.ObjectKey{Namespace: cmp.Or(workload.GetNamespace(), namespace), Name: workload.GetName()}
	if err := live.About(key.Name, reader.Get(ctx, key, now)); apierrors.IsNotFound(err) {
		return rollout{}, fault.Preconditions.Errorf("%s %s: %w", kind, key, err)
	} else if err != nil {
		return rollout{}, fmt.Errorf("reading %s %s: %w", kind, key, err)
	}
	r := rollout{namespace: key.Namespace}
	switch w := now.(type) {
	case *appsv1.Deployment:
		s := w.Status
		r.template, r.selector = &w.Spec.Template, w.Spec.Selector
		r.complete = isComplete(w.Spec.Replicas, s.ObservedGeneration >= w.Generation && s.Replicas <= s.UpdatedReplicas, s.UpdatedReplicas, s.AvailableReplicas)
	case *appsv1.StatefulSet:
		s := w.Status
		r.template, r.selector = &w.Spec.Template, w.Spec.Selector
		r.complete = isComplete(w.Spec.Replicas, s.ObservedGeneration >= w.Generation, s.UpdatedReplicas, s.ReadyReplicas)
	case *appsv1.DaemonSet:
		s := w.Status
		r.template, r.selector = &w.Spec.Template, w.Spec.Selector
		r.complete = s.ObservedGeneration >= w.Generation && min(s.UpdatedNumberScheduled, s.NumberAvailable) >= s.DesiredNumberScheduled
	}
	return r, nil
}

func isComplete(replicas *int32, statusCurrent bool, updated, ready int32) bool {
	want := int32(1) // the API server's default
	if replicas != nil {
		want = *replicas
	}
	return want == 0 || statusCurrent && min(updated, ready) >= want
}

// blankWorkload returns an empty object of the workload's kind, or nil.
func blankWorkload(workload client.Object) (kind string, blank client.Object) {
	if live.IsNil(workload) {
		return "", nil
	}
	switch workload.(type) {
	case *appsv1.Deployment:
		kind = "Deployment"
	case *appsv1.StatefulSet:
		kind = "StatefulSet"
	case *appsv1.DaemonSet:
		kind = "DaemonSet"
	default: // It may be unstructured or metadata-only.
		if gvk := workload.GetObjectKind().GroupVersionKind(); gvk.Group == appsv1.GroupName {
			kind = gvk.Kind
		}
	}
	return kind, map[string]client.Object{
		"Deployment": &appsv1.Deployment{}, "StatefulSet": &appsv1.StatefulSet{}, "DaemonSet": &appsv1.DaemonSet{},
	}[kind]
}
