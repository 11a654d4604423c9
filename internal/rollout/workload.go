// Package rollout finds out what pods have loaded: whether a workload has rolled out, and which
// Secrets are in use. It reads from the API server, and writes nothing.
package rollout

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/fault"
	"github.com/secretkit/secretkit/internal/live"
	"github.com/secretkit/secretkit/internal/own"
)

// A Workload is what a Deployment, a StatefulSet and a DaemonSet have in common.
type Workload struct {
	kind     string
	key      client.ObjectKey
	template *corev1.PodTemplateSpec
	selector *metav1.LabelSelector

	// These come from the status.
	onlyCurrent          bool // no earlier template has a pod or may start one
	want, updated, ready int32
}

// TemplateAnnotations returns the annotations of the pod template.
func (w *Workload) TemplateAnnotations() map[string]string { return w.template.Annotations }

// WaitsFor returns what keeps the pods from all having a stamp of the Secret, or "". isStamped gets
// the annotations of a pod or a template.
func (w *Workload) WaitsFor(ctx context.Context, reader client.Reader, secret string, isStamped func(map[string]string) bool) (string, error) {
	switch {
	case !isStamped(w.template.Annotations):
		return "its pod template lacks the stamp for this name and these keys", nil
	case !w.onlyCurrent:
		return "its status is not complete", nil
	}
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return "", err
	}
	var old string
	var pending int32
	err = eachUnfinishedPod(ctx, reader, w.key.Namespace, func(pod *corev1.Pod) {
		switch {
		case !w.mayOwn(pod, secret):
		case !isStamped(pod.Annotations):
			old = pod.Name
		case pod.Status.Phase == corev1.PodPending && pod.DeletionTimestamp == nil:
			pending++
		}
	}, client.MatchingLabelsSelector{Selector: selector})
	needed := w.want
	if pending > 0 { // A StatefulSet creates no further pod while one is Pending.
		needed = min(w.want, w.updated)
	}
	switch {
	case err != nil:
		return "", err
	case old != "":
		return "pod " + old + " lacks the stamp and has not finished", nil
	case min(w.updated, w.ready+pending) < needed:
		return "not every replica is ready", nil
	}
	return "", nil
}

// mayOwn reports whether a pod that matches the selector may be the workload's. It goes by
// names, so that it needs no permission to read ReplicaSets.
func (w *Workload) mayOwn(pod *corev1.Pod, secret string) bool {
	ref := metav1.GetControllerOfNoCopy(pod)
	switch {
	case ref == nil, ref.Kind == w.kind && ref.Name == w.key.Name:
		return true
	// A Deployment can adopt a ReplicaSet of any name. Its status counts those pods, but only
	// until they begin to terminate.
	case pod.DeletionTimestamp != nil && slices.Contains(secretsOf(&pod.Spec), secret):
		return true
	case w.kind != "Deployment" || ref.Kind != "ReplicaSet":
		return false
	}
	name := ref.Name[:max(strings.LastIndex(ref.Name, "-"), 0)] // without the template's hash
	truncated := len(ref.Name) == validation.DNS1123SubdomainMaxLength && strings.HasPrefix(w.key.Name, name)
	return name == w.key.Name || truncated
}

// ReadWorkload reads the workload of this kind and name. namespace is the default for its own.
func ReadWorkload(ctx context.Context, reader client.Reader, workload client.Object, namespace string) (*Workload, error) {
	kind, now := blankWorkload(workload)
	if now == nil || workload.GetName() == "" {
		return nil, fault.Invalid.Errorf("the workload is a %T; pass a Deployment, a StatefulSet or a DaemonSet, with its name", workload)
	}
	key := client.ObjectKey{Namespace: cmp.Or(workload.GetNamespace(), namespace), Name: workload.GetName()}
	if err := live.About(key.Name, reader.Get(ctx, key, now)); apierrors.IsNotFound(err) {
		return nil, fault.Preconditions.Errorf("%s %s: %w", kind, key, err)
	} else if err != nil {
		return nil, fmt.Errorf("reading %s %s: %w", kind, key, err)
	}
	r := &Workload{kind: kind, key: key}
	switch w := now.(type) {
	case *appsv1.Deployment:
		s := w.Status
		r.template, r.selector = &w.Spec.Template, w.Spec.Selector
		r.want, r.updated, r.ready = ptr.Deref(w.Spec.Replicas, 1), s.UpdatedReplicas, s.AvailableReplicas
		// This is the number of pods that all its ReplicaSets want, whether or not they exist.
		wanted := s.AvailableReplicas + s.UnavailableReplicas
		r.onlyCurrent = (r.want == 0 || s.ObservedGeneration >= w.Generation) && s.Replicas <= r.updated && wanted <= r.want && r.want <= r.updated
	case *appsv1.StatefulSet:
		s := w.Status
		r.template, r.selector = &w.Spec.Template, w.Spec.Selector
		r.want, r.updated, r.ready = ptr.Deref(w.Spec.Replicas, 1), s.UpdatedReplicas, s.ReadyReplicas
		r.onlyCurrent = r.want == 0 || s.ObservedGeneration >= w.Generation && s.Replicas <= r.updated && !startsEarlierRevision(w)
	case *appsv1.DaemonSet:
		s := w.Status
		r.template, r.selector = &w.Spec.Template, w.Spec.Selector
		r.want, r.updated, r.ready = s.DesiredNumberScheduled, s.UpdatedNumberScheduled, s.NumberAvailable
		r.onlyCurrent = s.ObservedGeneration >= w.Generation && r.want <= r.updated
	}
	return r, nil
}

// blankWorkload returns an empty object of the workload's kind, or nil.
func blankWorkload(workload client.Object) (kind string, blank client.Object) {
	if own.IsNil(workload) {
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
