package workload

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	templateHashLabel = appsv1.DefaultDeploymentUniqueLabelKey
	// The message of a finished rollout has the ReplicaSet's name between these.
	progressPrefix = `ReplicaSet "`
	progressSuffix = `" has successfully progressed.`
)

func planDeployment(d *appsv1.Deployment, pods podSet, now metav1.Time) plan {
	if d.Spec.Paused {
		return planPausedDeployment(d, pods, now)
	}
	replicas := ptr.Deref(d.Spec.Replicas, 1)
	revision := deploymentRevision(d)
	progress := appsv1.DeploymentCondition{
		Status:  corev1.ConditionTrue,
		Reason:  "NewReplicaSetAvailable",
		Message: progressPrefix + d.Name + "-" + revision + progressSuffix,
	}
	return plan{
		pods:    deploymentPods(d, pods, &d.Spec.Template, revision, replicas),
		phase:   corev1.PodRunning,
		updated: withDeploymentStatus(d, replicas, replicas, progress, now),
		event:   "rolls out",
	}
}

// deploymentRevision returns the hash of d's template. If the status is up to date,
// it reads the hash from there to avoid hashing on every call.
func deploymentRevision(d *appsv1.Deployment) string {
	rest, ok := strings.CutPrefix(deploymentCondition(d, appsv1.DeploymentProgressing).Message, progressPrefix+d.Name+"-")
	revision, finished := strings.CutSuffix(rest, progressSuffix)
	if ok && finished && d.Status.ObservedGeneration == d.Generation {
		return revision
	}
	return templateHash(&d.Spec.Template)
}

// planPausedDeployment scales the revision that is running, and starts no other.
func planPausedDeployment(d *appsv1.Deployment, pods podSet, now metav1.Time) plan {
	p := plan{phase: corev1.PodRunning, event: "is paused"}
	replicas := ptr.Deref(d.Spec.Replicas, 1)
	observed := d.Status.ObservedGeneration == d.Generation
	upToDate := d.Status.UpdatedReplicas > 0
	switch pod := pods.anyLive(); {
	case pod != nil:
		revision := pod.Labels[templateHashLabel]
		if !observed {
			upToDate = revision == templateHash(&d.Spec.Template)
		}
		p.pods = deploymentPods(d, pods, templateOf(pod), revision, replicas)
	case observed && upToDate:
		p.pods = deploymentPods(d, pods, &d.Spec.Template, templateHash(&d.Spec.Template), replicas)
	default:
		// It has never run, or its old template was lost when its last pod was
		// deleted.
		replicas = 0
	}
	var updated int32
	if upToDate {
		updated = replicas
	}
	progress := appsv1.DeploymentCondition{Status: corev1.ConditionUnknown, Reason: "DeploymentPaused", Message: "Deployment is paused"}
	p.updated = withDeploymentStatus(d, replicas, updated, progress, now)
	return p
}

func deploymentPods(d *appsv1.Deployment, pods podSet, template *corev1.PodTemplateSpec, revision string, replicas int32) []wantedPod {
	build := func() *corev1.Pod { return newPod(template, map[string]string{templateHashLabel: revision}) }
	var wanted []wantedPod
	for i := range min(int(replicas), maxPods) {
		want := wantedPod{name: generatedName("Deployment", d.Name+"-"+revision+"-", i), build: build}
		if pod := pods.named(want.name); pod != nil && pod.Labels[templateHashLabel] == revision {
			want.keep = pod
		}
		wanted = append(wanted, want)
	}
	return wanted
}

// withDeploymentStatus returns a copy of d with a new status, or nil for no change.
func withDeploymentStatus(d *appsv1.Deployment, ready, updated int32, progress appsv1.DeploymentCondition, now metav1.Time) client.Object {
	missing := ptr.Deref(d.Spec.Replicas, 1) - ready
	available := appsv1.DeploymentCondition{Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable", Message: "Deployment has minimum availability."}
	if missing > 0 {
		available = appsv1.DeploymentCondition{Status: corev1.ConditionFalse, Reason: "MinimumReplicasUnavailable", Message: "Deployment does not have minimum availability."}
	}
	available.Type = appsv1.DeploymentAvailable
	progress.Type = appsv1.DeploymentProgressing
	status := appsv1.DeploymentStatus{
		ObservedGeneration:  d.Generation,
		Replicas:            ready,
		UpdatedReplicas:     updated,
		ReadyReplicas:       ready,
		AvailableReplicas:   ready,
		TerminatingReplicas: d.Status.TerminatingReplicas,
		CollisionCount:      d.Status.CollisionCount,
		Conditions:          []appsv1.DeploymentCondition{withTimes(d, available, now), withTimes(d, progress, now)},
	}
	if equality.Semantic.DeepEqual(&status, &d.Status) {
		return nil
	}
	d = d.DeepCopy()
	status.DeepCopyInto(&d.Status)
	return d
}

// withTimes sets a condition's timestamps. It updates LastUpdateTime if the condition
// changed, and LastTransitionTime if its status changed.
func withTimes(d *appsv1.Deployment, c appsv1.DeploymentCondition, now metav1.Time) appsv1.DeploymentCondition {
	old := deploymentCondition(d, c.Type)
	if old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message {
		return old
	}
	c.LastUpdateTime = now
	c.LastTransitionTime = now
	if old.Status == c.Status {
		c.LastTransitionTime = old.LastTransitionTime
	}
	return c
}

// deploymentCondition returns a condition of d, or the zero value.
func deploymentCondition(d *appsv1.Deployment, t appsv1.DeploymentConditionType) appsv1.DeploymentCondition {
	i := slices.IndexFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == t })
	if i < 0 {
		return appsv1.DeploymentCondition{}
	}
	return d.Status.Conditions[i]
}
