package workload

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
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
	r := runner{client: c, now: metav1.NewTime(now).Rfc3339Copy()}
	owned := r.indexPods(objects)
	for _, obj := range objects {
		if obj.GetDeletionTimestamp() != nil {
			continue
		}
		pods := owned[ownerKey{obj.GetNamespace(), obj.GetUID()}]
		p, ok := planFor(obj, pods, r.now)
		if !ok {
			continue
		}
		event, err := r.applyPlan(ctx, obj, pods, p)
		if event != "" {
			events = append(events, describe(obj)+" "+event)
		}
		if err != nil && !isStale(err) {
			return events, fmt.Errorf("rolling out %s: %w", describe(obj), err)
		}
	}
	return events, nil
}

// plan is the state that a workload should reach.
type plan struct {
	// pods are the pods to keep or create. The workload's other pods are deleted.
	pods  []wantedPod
	phase corev1.PodPhase
	// updated is a copy of the workload with its new status, or nil for no change.
	updated client.Object
	// event describes the change of status.
	event string
}

// wantedPod is a pod of a plan.
type wantedPod struct {
	name string
	// keep is the existing pod to keep, if there is one.
	keep *corev1.Pod
	// build returns the pod to create if keep is nil. It is only called when needed.
	build func() *corev1.Pod
}

func planFor(obj client.Object, pods podSet, now metav1.Time) (plan, bool) {
	switch obj := obj.(type) {
	case *appsv1.Deployment:
		return planDeployment(obj, pods, now), true
	case *appsv1.StatefulSet:
		return planStatefulSet(obj, pods), true
	case *appsv1.DaemonSet:
		return planDaemonSet(obj, pods), true
	case *batchv1.Job:
		return planJob(obj, pods, now)
	}
	return plan{}, false
}

// runner writes plans to the cluster.
type runner struct {
	client client.Client
	now    metav1.Time
	// taken holds the names of all pods, whoever owns them.
	taken map[client.ObjectKey]bool
}

type ownerKey struct {
	namespace string
	uid       types.UID
}

// indexPods fills r.taken, and returns the pods by their controller.
func (r *runner) indexPods(objects []client.Object) map[ownerKey]podSet {
	r.taken = map[client.ObjectKey]bool{}
	owned := map[ownerKey]podSet{}
	for _, obj := range objects {
		pod, ok := obj.(*corev1.Pod)
		if !ok {
			continue
		}
		r.taken[client.ObjectKeyFromObject(pod)] = true
		if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
			key := ownerKey{pod.Namespace, owner.UID}
			owned[key] = append(owned[key], pod)
		}
	}
	return owned
}

// applyPlan writes p to the cluster and describes what changed, even on error. It
// writes the status last, so that a current observedGeneration means that the old
// pods are deleted.
func (r *runner) applyPlan(ctx context.Context, owner client.Object, pods podSet, p plan) (event string, err error) {
	deleted, err := r.deletePods(ctx, pods, p)
	started := false
	if err == nil {
		started, err = r.startPods(ctx, owner, p)
	}
	if deleted || started {
		event = "replaces pods"
	}
	if err != nil || p.updated == nil {
		return event, err
	}
	if err := r.client.Status().Update(ctx, p.updated); err != nil {
		return event, err
	}
	return p.event, nil
}

// isStale reports whether err means that the cluster has changed since it was read.
func isStale(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

func describe(obj client.Object) string {
	return obj.GetObjectKind().GroupVersionKind().Kind + " " + client.ObjectKeyFromObject(obj).String()
}
