package workload

import (
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const templateHashLabel = appsv1.DefaultDeploymentUniqueLabelKey

func planDeployment(d *appsv1.Deployment, pods podSet, now metav1.Time) (wanted podSet) {
	template, revision := &d.Spec.Template, templateHash(&d.Spec.Template)
	replicas := ptr.Deref(d.Spec.Replicas, 1)
	ready, updated := replicas, replicas
	available := appsv1.DeploymentCondition{Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable", Message: "Deployment has minimum availability."}
	progress := appsv1.DeploymentCondition{
		Status: corev1.ConditionTrue, Reason: "NewReplicaSetAvailable",
		Message: fmt.Sprintf(`ReplicaSet "%s-%s" has successfully progressed.`, d.Name, revision),
	}
	if d.Spec.Paused { // It scales the revision that is running, and starts no other.
		progress = appsv1.DeploymentCondition{Status: corev1.ConditionUnknown, Reason: "DeploymentPaused", Message: "Deployment is paused"}
		wasUpToDate := d.Status.ObservedGeneration == d.Generation && d.Status.UpdatedReplicas > 0
		switch pod := pods.anyLive(); {
		case pod != nil && pod.Labels[templateHashLabel] != revision:
			template, revision = templateOf(pod), pod.Labels[templateHashLabel]
			updated = 0
		case pod == nil && !wasUpToDate:
			// It has never run, or its old template was lost with its last pod.
			ready, updated = 0, 0
		}
	}
	if ready < replicas {
		available = appsv1.DeploymentCondition{Status: corev1.ConditionFalse, Reason: "MinimumReplicasUnavailable", Message: "Deployment does not have minimum availability."}
	}
	available.Type, progress.Type = appsv1.DeploymentAvailable, appsv1.DeploymentProgressing
	d.Status = appsv1.DeploymentStatus{
		ObservedGeneration:  d.Generation,
		Replicas:            ready,
		UpdatedReplicas:     updated,
		ReadyReplicas:       ready,
		AvailableReplicas:   ready,
		TerminatingReplicas: d.Status.TerminatingReplicas,
		CollisionCount:      d.Status.CollisionCount,
		Conditions:          []appsv1.DeploymentCondition{withTimes(d, available, now), withTimes(d, progress, now)},
	}
	for i := range min(int(ready), maxPods) {
		name := generatedName("Deployment", d.Name+"-"+revision+"-", i)
		pod := pods.named(name)
		if pod == nil || pod.Labels[templateHashLabel] != revision {
			pod = newPod(name, template, map[string]string{templateHashLabel: revision})
		}
		wanted = append(wanted, pod)
	}
	return wanted
}

// withTimes sets a condition's timestamps. It updates LastUpdateTime if the condition
// changed, and LastTransitionTime if its status changed.
func withTimes(d *appsv1.Deployment, c appsv1.DeploymentCondition, now metav1.Time) appsv1.DeploymentCondition {
	c.LastUpdateTime, c.LastTransitionTime = now, now
	for _, old := range d.Status.Conditions {
		if old.Type != c.Type || old.Status != c.Status {
			continue
		}
		if old.Reason == c.Reason && old.Message == c.Message {
			return old
		}
		c.LastTransitionTime = old.LastTransitionTime
	}
	return c
}
