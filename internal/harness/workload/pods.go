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

// newPod returns a pod made from a template, with more labels.
func newPod(template *corev1.PodTemplateSpec, labels map[string]string) *corev1.Pod {
	template = template.DeepCopy()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: template.Labels, Annotations: template.Annotations},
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

// deletePods deletes the pods that p does not keep. As the kubelet would, it
// also ends the grace period of those that someone else has deleted.
func (r *runner) deletePods(ctx context.Context, pods podSet, p plan) (changed bool, err error) {
	for _, pod := range pods {
		kept := slices.ContainsFunc(p.pods, func(w wantedPod) bool { return w.keep == pod })
		heldByFinalizer := pod.DeletionTimestamp != nil && ptr.Deref(pod.DeletionGracePeriodSeconds, 0) == 0
		if kept || heldByFinalizer {
			continue
		}
		if err := r.client.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID}); err != nil {
			return changed, err
		}
		changed = true
		r.taken[client.ObjectKeyFromObject(pod)] = len(pod.Finalizers) > 0
	}
	return changed, nil
}

// startPods creates the missing pods of p, and brings them all to its phase.
func (r *runner) startPods(ctx context.Context, owner client.Object, p plan) (changed bool, err error) {
	refused := false
	for _, want := range p.pods {
		var pod *corev1.Pod
		key := client.ObjectKey{Namespace: owner.GetNamespace(), Name: want.name}
		switch {
		case want.keep != nil && hasReached(want.keep, p.phase):
			continue
		case want.keep != nil:
			pod = want.keep.DeepCopy()
		case refused || r.taken[key]:
			continue
		default:
			if pod, err = r.createPod(ctx, owner, key, want.build()); err != nil {
				return changed, err
			}
			if pod == nil {
				refused = true
				continue
			}
			changed = true
		}
		setStatus(pod, p.phase, r.now)
		if err := r.client.Status().Update(ctx, pod); err != nil {
			return changed, err
		}
		changed = true
	}
	return changed, nil
}

// createPod returns the stored pod, or nil if it is invalid.
func (r *runner) createPod(ctx context.Context, owner client.Object, key client.ObjectKey, pod *corev1.Pod) (*corev1.Pod, error) {
	if len(pod.Spec.Containers) == 0 {
		return nil, nil
	}
	pod.Namespace = key.Namespace
	pod.Name = key.Name
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GetObjectKind().GroupVersionKind())}
	if err := r.client.Create(ctx, pod); apierrors.IsInvalid(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r.taken[key] = true
	return pod, nil
}
