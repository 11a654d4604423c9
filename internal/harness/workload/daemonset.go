package workload

import (
	"cmp"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
)

const templateGenerationLabel = "pod-template-generation"

// planDaemonSet plans for a cluster of one node.
func planDaemonSet(d *appsv1.DaemonSet, pods podSet) plan {
	generation := cmp.Or(d.Annotations[appsv1.DeprecatedTemplateGeneration], strconv.FormatInt(d.Generation, 10))
	status := appsv1.DaemonSetStatus{
		ObservedGeneration:     d.Generation,
		DesiredNumberScheduled: 1,
		CurrentNumberScheduled: 1,
		UpdatedNumberScheduled: 1,
		NumberReady:            1,
		NumberAvailable:        1,
		CollisionCount:         d.Status.CollisionCount,
		Conditions:             d.Status.Conditions,
	}

	var want wantedPod
	switch pod := pods.anyLive(); {
	case pod != nil && isUpToDate(d, pod, generation):
		want = wantedPod{name: pod.Name, keep: pod}
	case pod != nil && d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		want = wantedPod{name: pod.Name, keep: pod}
		status.UpdatedNumberScheduled = 0
	default:
		revision := templateHash(&d.Spec.Template)
		want.name = generatedName("DaemonSet/"+revision, d.Name+"-", 0)
		want.build = func() *corev1.Pod {
			return newPod(&d.Spec.Template, map[string]string{revisionLabel: revision, templateGenerationLabel: generation})
		}
	}

	p := plan{pods: []wantedPod{want}, phase: corev1.PodRunning, event: "rolls out"}
	if !equality.Semantic.DeepEqual(&status, &d.Status) {
		updated := d.DeepCopy()
		status.DeepCopyInto(&updated.Status)
		p.updated = updated
	}
	return p
}

// isUpToDate reports whether pod has d's template. It hashes only if d has changed.
func isUpToDate(d *appsv1.DaemonSet, pod *corev1.Pod, generation string) bool {
	if d.Status.ObservedGeneration != d.Generation {
		return pod.Labels[revisionLabel] == templateHash(&d.Spec.Template)
	}
	return d.Status.UpdatedNumberScheduled > 0 || pod.Labels[templateGenerationLabel] == generation
}
