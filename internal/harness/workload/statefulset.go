package workload

import (
	"cmp"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

const revisionLabel = appsv1.ControllerRevisionHashLabelKey

func planStatefulSet(s *appsv1.StatefulSet, pods podSet) (wanted podSet) {
	update := fit(s.Name, "-"+templateHash(&s.Spec.Template), maxLabel)
	current := cmp.Or(s.Status.CurrentRevision, update)
	onDelete := s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	partition := 0
	if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil && !onDelete {
		partition = int(ptr.Deref(rolling.Partition, 0))
	}
	replicas := ptr.Deref(s.Spec.Replicas, 1)
	// A missing pod below the partition is recreated at the current revision,
	// provided that another pod of that revision exists to copy the template from.
	model := pods.first(func(pod *corev1.Pod) bool { return pod.Labels[revisionLabel] == current })

	counts := map[string]int32{}
	for i := range min(int(replicas), maxPods) {
		ordinal := strconv.Itoa(i + int(ptr.Deref(s.Spec.Ordinals, appsv1.StatefulSetOrdinals{}).Start))
		pod := pods.named(fit(s.Name, "-"+ordinal, maxName))
		switch {
		case pod != nil && (onDelete || i < partition || pod.Labels[revisionLabel] == update):
		case i < partition && model != nil && current != update:
			pod = statefulPod(s, templateOf(model), current, ordinal)
		default:
			pod = statefulPod(s, &s.Spec.Template, update, ordinal)
		}
		wanted = append(wanted, pod)
		counts[pod.Labels[revisionLabel]]++
	}
	// Replicas beyond maxPods have no pod, but the partition applies to them too.
	// With OnDelete, they count as updated once all the pods are.
	if rest := replicas - maxPods; rest > 0 {
		held := min(max(int32(partition)-maxPods, 0), rest)
		if onDelete && counts[update] < maxPods {
			held = rest
		}
		counts[current] += held
		counts[update] += rest - held
	}
	// The real controller does not advance currentRevision with OnDelete.
	if !onDelete && counts[update] == replicas {
		current = update
	}

	s.Status = appsv1.StatefulSetStatus{
		ObservedGeneration: s.Generation,
		Replicas:           replicas,
		ReadyReplicas:      replicas,
		AvailableReplicas:  replicas,
		CurrentReplicas:    counts[current],
		UpdatedReplicas:    counts[update],
		CurrentRevision:    current,
		UpdateRevision:     update,
		CollisionCount:     ptr.To(ptr.Deref(s.Status.CollisionCount, 0)),
		Conditions:         s.Status.Conditions,
	}
	return wanted
}

func statefulPod(s *appsv1.StatefulSet, template *corev1.PodTemplateSpec, revision, ordinal string) *corev1.Pod {
	pod := newPod(fit(s.Name, "-"+ordinal, maxName), template, map[string]string{
		revisionLabel:                  revision,
		appsv1.StatefulSetPodNameLabel: fit(s.Name, "-"+ordinal, maxLabel),
		appsv1.PodIndexLabel:           ordinal,
	})
	pod.Spec.Hostname = hostname(s.Name, "-"+ordinal)
	pod.Spec.Subdomain = s.Spec.ServiceName
	// Each claim template is a volume, in place of any other of that name.
	var volumes []corev1.Volume
	for _, claim := range s.Spec.VolumeClaimTemplates {
		pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == claim.Name })
		source := &corev1.PersistentVolumeClaimVolumeSource{ClaimName: fit(claim.Name+"-"+s.Name, "-"+ordinal, maxName)}
		volumes = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: source}})
	}
	pod.Spec.Volumes = append(volumes, pod.Spec.Volumes...)
	return pod
}
