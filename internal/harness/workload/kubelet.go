package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func hasEnded(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// hasReached reports whether a pod is in phase, and ready if that is Running.
// A pod that has ended counts too, since it cannot start again.
func hasReached(pod *corev1.Pod, phase corev1.PodPhase) bool {
	return hasEnded(pod) || pod.Status.Phase == phase && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// setStatus writes what the kubelet reports for a Running or a Succeeded pod,
// but no addresses.
func setStatus(pod *corev1.Pod, phase corev1.PodPhase, now metav1.Time) {
	running := phase == corev1.PodRunning
	status := &pod.Status
	status.Phase = phase
	status.StartTime = cmp.Or(status.StartTime, &now)

	ready := corev1.PodCondition{Status: corev1.ConditionTrue}
	if !running {
		ready = corev1.PodCondition{Status: corev1.ConditionFalse, Reason: "PodCompleted"}
	}
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodReadyToStartContainers, Status: ready.Status, LastTransitionTime: now},
		{Type: corev1.PodInitialized, Status: corev1.ConditionTrue, Reason: ready.Reason, LastTransitionTime: now},
		{Type: corev1.PodReady, Status: ready.Status, Reason: ready.Reason, LastTransitionTime: now},
		{Type: corev1.ContainersReady, Status: ready.Status, Reason: ready.Reason, LastTransitionTime: now},
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: now},
	}

	status.InitContainerStatuses = nil
	for _, c := range pod.Spec.InitContainers {
		sidecar := ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
		s := containerStatus(c, running && sidecar, now)
		// An init container that has finished is reported as ready.
		s.Ready = s.Ready || !sidecar
		status.InitContainerStatuses = append(status.InitContainerStatuses, s)
	}
	status.ContainerStatuses = nil
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, containerStatus(c, running, now))
	}
}

func containerStatus(c corev1.Container, running bool, now metav1.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: running, Started: &running}
	if running {
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: now}
	} else {
		status.State.Terminated = &corev1.ContainerStateTerminated{Reason: "Completed", StartedAt: now, FinishedAt: now}
	}
	return status
}
