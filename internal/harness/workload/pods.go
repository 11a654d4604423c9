package workload

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// podSet holds the pods that one workload controls.
type podSet []*corev1.Pod

// first returns the first pod that matches, has not ended and is not being
// deleted, or nil.
func (s podSet) first(matches func(*corev1.Pod) bool) *corev1.Pod {
	for _, pod := range s {
		if pod.DeletionTimestamp == nil && !hasEnded(pod) && matches(pod) {
			return pod
		}
	}
	return nil
}

func (s podSet) named(name string) *corev1.Pod {
	return s.first(func(pod *corev1.Pod) bool { return pod.Name == name })
}

func (s podSet) anyLive() *corev1.Pod {
	return s.first(func(*corev1.Pod) bool { return true })
}

// areRunning reports whether the pods are all ready, and as many as the replicas get.
func (s podSet) areRunning(replicas *int32) bool {
	return len(s) == min(int(ptr.Deref(replicas, 1)), maxPods) && !slices.ContainsFunc(s, func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || hasEnded(pod) || !hasReached(pod, corev1.PodRunning)
	})
}

// newPod returns a pod made from a template, with more labels.
func newPod(name string, template *corev1.PodTemplateSpec, labels map[string]string) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	for key, value := range labels {
		metav1.SetMetaDataLabel(&pod.ObjectMeta, key, value)
	}
	return pod
}

// templateOf reconstructs an earlier pod template from one of its pods.
func templateOf(pod *corev1.Pod) *corev1.PodTemplateSpec {
	return &corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}
}

// deletePods deletes the pods that are not wanted. As the kubelet would, it
// also ends the grace period of those that someone else has deleted.
func (r *runner) deletePods(ctx context.Context, pods, wanted podSet) error {
	for _, pod := range pods {
		heldByFinalizer := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
		if slices.Contains(wanted, pod) || heldByFinalizer {
			continue
		}
		if err := r.client.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}); err != nil {
			return err
		}
		r.event = replacesPods
		r.taken[client.ObjectKeyFromObject(pod)] = len(pod.Finalizers) > 0
	}
	return nil
}

// startPods creates the wanted pods that have no UID yet, and brings them all to a phase.
func (r *runner) startPods(ctx context.Context, owner client.Object, wanted podSet, phase corev1.PodPhase) error {
	refused := false
	for _, pod := range wanted {
		if hasReached(pod, phase) {
			continue
		}
		pod = pod.DeepCopy()
		if pod.UID == "" {
			pod.Namespace = owner.GetNamespace()
			pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
			if refused || r.taken[client.ObjectKeyFromObject(pod)] || len(pod.Spec.Containers) == 0 {
				continue
			}
			err := r.client.Create(ctx, pod)
			if refused = apierrors.IsInvalid(err); refused {
				continue
			} else if err != nil {
				return err
			}
			r.taken[client.ObjectKeyFromObject(pod)] = true
		}
		r.event = replacesPods
		setStatus(pod, phase, r.now)
		if err := r.client.Status().Update(ctx, pod); err != nil {
			return err
		}
	}
	return nil
}
