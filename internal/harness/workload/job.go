package workload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// leavesAlone reports whether a Job has ended, belongs to another controller, or waits.
func leavesAlone(job *batchv1.Job) bool {
	switch {
	case hasCondition(job, batchv1.JobComplete, batchv1.JobFailed, batchv1.JobFailureTarget),
		ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName:
		return true
	case ptr.Deref(job.Spec.Suspend, false):
		return hasCondition(job, batchv1.JobSuspended)
	}
	return ptr.Deref(job.Spec.Parallelism, 1) == 0
}

func planJob(job *batchv1.Job, pods podSet, now metav1.Time) (wanted podSet, event string) {
	job.Status.Active = 0
	job.Status.Ready, job.Status.Terminating = ptr.To[int32](0), ptr.To[int32](0)
	job.Status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{}
	if ptr.Deref(job.Spec.Suspend, false) {
		setJobCondition(job, batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended", now)
		return nil, "is suspended"
	}
	// With no number of completions, all the parallel pods succeed.
	completions := ptr.Deref(job.Spec.Completions, ptr.Deref(job.Spec.Parallelism, 1))
	complete(job, completions, now)
	for i := range min(int(completions), maxPods) {
		pod := jobPod(job, i)
		if j := slices.IndexFunc(pods, func(have *corev1.Pod) bool { return have.Name == pod.Name }); j >= 0 {
			pod = pods[j]
		}
		wanted = append(wanted, pod)
	}
	return wanted, "completes"
}

func complete(job *batchv1.Job, completions int32, now metav1.Time) {
	status := &job.Status
	if hasCondition(job, batchv1.JobSuspended) {
		setJobCondition(job, batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed", now)
	}
	// The server rejects Complete without SuccessCriteriaMet.
	for _, t := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
		setJobCondition(job, t, corev1.ConditionTrue, batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods", now)
	}
	status.StartTime = cmp.Or(status.StartTime, &now)
	status.CompletionTime = &now
	if now.Before(status.StartTime) {
		status.CompletionTime = status.StartTime
	}
	status.Succeeded = completions
	if isIndexed(job) {
		status.CompletedIndexes = indexesBelow(completions)
	}
	if job.Spec.BackoffLimitPerIndex != nil {
		status.FailedIndexes = ptr.To("")
	}
}

func indexesBelow(n int32) string {
	if n <= 2 {
		return strings.Join([]string{"0", "1"}[:max(n, 0)], ",")
	}
	return "0-" + strconv.Itoa(int(n)-1)
}

func jobPod(job *batchv1.Job, index int) *corev1.Pod {
	var labels map[string]string
	if !ptr.Deref(job.Spec.ManualSelector, false) {
		name := fit(job.Name, "", maxLabel)
		labels = map[string]string{
			batchv1.JobNameLabel:       name,
			batchv1.ControllerUidLabel: string(job.UID),
			"job-name":                 name,
			"controller-uid":           string(job.UID),
		}
	}
	if !isIndexed(job) {
		return newPod(generatedName("Job", job.Name+"-", index), &job.Spec.Template, labels)
	}
	text := strconv.Itoa(index)
	pod := newPod(generatedName("Job", job.Name+"-"+text+"-", index), &job.Spec.Template, labels)
	metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
	pod.Spec.Hostname = hostname(job.Name, "-"+text)
	return pod
}

func isIndexed(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func hasCondition(job *batchv1.Job, types ...batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return slices.Contains(types, c.Type) && c.Status == corev1.ConditionTrue
	})
}

func setJobCondition(job *batchv1.Job, t batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string, now metav1.Time) {
	job.Status.Conditions = slices.DeleteFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t })
	job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{
		Type: t, Status: status, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now,
	})
}
