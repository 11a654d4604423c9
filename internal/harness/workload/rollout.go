package workload

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxPods is the most pods that one workload gets. Its status counts them all.
const maxPods = 16

// RollOut finishes the rollout of every Deployment, StatefulSet and DaemonSet in
// objects, and completes every Job. Objects is the cluster's current state,
// typed and with kinds set, and is not modified. Each event is a short phrase
// about a workload that changed.
//
// It respects paused, suspend, OnDelete and partition. It leaves alone workloads
// that are being deleted, Jobs that have ended, and pods of others. With nothing
// to do, it makes no call.
//
// A workload's status reports success even if a pod cannot be made, because the
// template has no containers, the name is taken, or the server refuses the pod
// as invalid. Each call tries one refused pod again.
//
// A workload that has changed since objects was read is left for the next call.
// On any other error, RollOut returns the events so far and can be called again.
func RollOut(ctx context.Context, c client.Client, objects []client.Object, now time.Time) (events []string, err error) {
	r := runner{client: c, now: metav1.NewTime(now).Rfc3339Copy(), taken: map[client.ObjectKey]bool{}}
	owned := map[types.UID]podSet{}
	for _, obj := range objects {
		if pod, ok := obj.(*corev1.Pod); ok {
			r.taken[client.ObjectKeyFromObject(pod)] = true
			if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
				owned[owner.UID] = append(owned[owner.UID], pod)
			}
		}
	}
	for _, obj := range objects {
		pods := owned[obj.GetUID()]
		if obj.GetDeletionTimestamp() != nil || !hasWork(obj, pods) {
			continue
		}
		r.event = ""
		err := r.rollOut(ctx, obj, pods)
		name := obj.GetObjectKind().GroupVersionKind().Kind + " " + client.ObjectKeyFromObject(obj).String()
		if r.event != "" {
			events = append(events, name+" "+r.event)
		}
		if err != nil && !isStale(err) {
			return events, fmt.Errorf("rolling out %s: %w", name, err)
		}
	}
	return events, nil
}

// hasWork reports whether obj is a workload that may have to change. Most calls find none,
// so it neither copies nor hashes a template.
func hasWork(obj client.Object, pods podSet) bool {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return obj.Status.ObservedGeneration != obj.Generation || !pods.areRunning(obj.Spec.Replicas)
	case *appsv1.StatefulSet:
		return obj.Status.ObservedGeneration != obj.Generation || !pods.areRunning(obj.Spec.Replicas)
	case *appsv1.DaemonSet:
		return obj.Status.ObservedGeneration != obj.Generation || !pods.areRunning(nil)
	case *batchv1.Job:
		return !leavesAlone(obj)
	}
	return false
}

// runner writes to the cluster.
type runner struct {
	client client.Client
	now    metav1.Time
	// taken holds the names of all pods, whoever owns them.
	taken map[client.ObjectKey]bool
	// event describes what has changed about the current workload.
	event string
}

const replacesPods = "replaces pods"

// rollOut finishes one workload. The plan for each kind sets the status of a copy, and returns
// the pods to keep or create. The status is written last, so that a current
// observedGeneration means that the old pods are deleted.
func (r *runner) rollOut(ctx context.Context, obj client.Object, pods podSet) error {
	var wanted podSet
	updated, phase, event := obj.DeepCopyObject().(client.Object), corev1.PodRunning, "rolls out"
	switch updated := updated.(type) {
	case *appsv1.Deployment:
		wanted = planDeployment(updated, pods, r.now)
		if updated.Spec.Paused {
			event = "is paused"
		}
	case *appsv1.StatefulSet:
		wanted = planStatefulSet(updated, pods)
	case *appsv1.DaemonSet:
		wanted = planDaemonSet(updated, pods)
	case *batchv1.Job:
		phase = corev1.PodSucceeded
		wanted, event = planJob(updated, pods, r.now)
	}
	if err := r.deletePods(ctx, pods, wanted); err != nil {
		return err
	}
	if err := r.startPods(ctx, obj, wanted, phase); err != nil || equality.Semantic.DeepEqual(obj, updated) {
		return err
	}
	if err := r.client.Status().Update(ctx, updated); err != nil {
		return err
	}
	r.event = event
	return nil
}

// isStale reports whether err means that the cluster has changed since it was read.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}
