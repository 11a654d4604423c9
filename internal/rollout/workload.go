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

func (w *Workload) String() string { return w.kind + " " + w.key.String() }

// A Lag is what keeps a workload from having rolled out. The zero Lag means that it has.
type Lag struct {
	// Text is for a person. It stays the same for as long as the same pods are behind.
	Text string
	// Old is true if a pod has the old values, and false if pods are only starting or unready.
	Old bool
}

// Lag compares the pods with a stamp of the Secret. isStamped gets the annotations of a pod or a
// template.
func (w *Workload) Lag(ctx context.Context, reader client.Reader, secret string, isStamped func(map[string]string) bool) (Lag, error) {
	if !isStamped(w.template.Annotations) {
		return Lag{fmt.Sprintf("the pod template of %s lacks the current stamp of Secret %s", w, secret), true}, nil
	}
	selector, err := metav1.LabelSelectorAsSelector(w.selector)
	if err != nil {
		return Lag{}, err
	}
	var old, unready []string
	var pending int32
	err = eachUnfinishedPod(ctx, reader, w.key.Namespace, func(pod *corev1.Pod) {
		switch {
		case !w.mayOwn(pod, secret):
		case !isStamped(pod.Annotations):
			old = append(old, pod.Name)
		case pod.DeletionTimestamp != nil:
		case pod.Status.Phase == corev1.PodPending:
			pending++
		case !slices.ContainsFunc(pod.Status.Conditions, isReady):
			unready = append(unready, pod.Name)
		}
	}, client.MatchingLabelsSelector{Selector: selector})
	needed := w.want
	if pending > 0 { // A StatefulSet creates no further pod while one is Pending.
		needed = min(w.want, w.updated)
	}
	var lag Lag
	switch {
	case err != nil:
		return Lag{}, err
	case len(old) > 0:
		lag = Lag{fmt.Sprintf("pod %s/%s of %s %s has old values of Secret %s", w.key.Namespace, slices.Min(old), w.kind, w.key.Name, secret), true}
	case !w.onlyCurrent:
		lag.Text = fmt.Sprintf("%s has not finished its rollout", w)
	case min(w.updated, w.ready+pending) < needed:
		lag.Text = fmt.Sprintf("%s lacks ready replicas", w)
	default:
		return Lag{}, nil
	}
	if len(unready) > 0 { // It is likely why the old pods stay, so it comes first.
		lag.Text = fmt.Sprintf("pod %s/%s is not ready with the new values, and %s", w.key.Namespace, slices.Min(unready), lag.Text)
	}
	return lag, nil
}

func isReady(c corev1.PodCondition) bool {
	return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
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

// ValidateWorkload returns an error unless ReadWorkload can read an object of this kind and name.
func ValidateWorkload(workload client.Object) error {
	if _, blank := blankWorkload(workload); blank == nil || workload.GetName() == "" {
		return fault.Invalid.Errorf("the workload is a %T; pass a Deployment, a StatefulSet or a DaemonSet, with its name", workload)
	}
	return nil
}

// ReadWorkload reads the workload of this kind and name. namespace is the default for its own.
func ReadWorkload(ctx context.Context, reader client.Reader, workload client.Object, namespace string) (*Workload, error) {
	if err := ValidateWorkload(workload); err != nil {
		return nil, err
	}
	kind, now := blankWorkload(workload)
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
