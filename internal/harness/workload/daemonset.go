package workload

import (
	"cmp"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
)

// planDaemonSet plans for a cluster of one node.
func planDaemonSet(d *appsv1.DaemonSet, pods podSet) podSet {
	revision := templateHash(&d.Spec.Template)
	pod := pods.anyLive()
	if pod == nil || pod.Labels[revisionLabel] != revision && d.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
		pod = newPod(generatedName("DaemonSet/"+revision, d.Name+"-", 0), &d.Spec.Template, map[string]string{
			revisionLabel:             revision,
			"pod-template-generation": cmp.Or(d.Annotations[appsv1.DeprecatedTemplateGeneration], strconv.FormatInt(d.Generation, 10)),
		})
	}
	d.Status = appsv1.DaemonSetStatus{
		ObservedGeneration:     d.Generation,
		DesiredNumberScheduled: 1,
		CurrentNumberScheduled: 1,
		NumberReady:            1,
		NumberAvailable:        1,
		CollisionCount:         d.Status.CollisionCount,
		Conditions:             d.Status.Conditions,
	}
	if pod.Labels[revisionLabel] == revision {
		d.Status.UpdatedNumberScheduled = 1
	}
	return podSet{pod}
}
