package workload

import (
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// planJob reports false if the Job is to be left alone.
func planJob(job *batchv1.Job, pods podSet, now metav1.Time) (plan, bool) {
	switch {
	case hasCondition(job, batchv1.JobComplete), hasCondition(job, batchv1.JobFailed), hasCondition(job, batchv1.JobFailureTarget):
		return plan{}, false
	case ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName:
		return plan{}, false
	case ptr.Deref(job.Spec.Suspend, false):
		if hasCondition(job, batchv1.JobSuspended) {
			return plan{}, false
		}
		updated := withoutActivePods(job)
		setJobCondition(updated, batchv1.JobSuspended, corev1.ConditionTrue, "JobSuspended", "Job suspended", now)
		return plan{updated: updated, event: "is suspended"}, true
	case ptr.Deref(job.Spec.Parallelism, 1) == 0:
		// Such a Job waits until its parallelism is raised.
		return plan{}, false
	}

	// With no number of completions, all the parallel pods succeed.
	completions := ptr.Deref(job.Spec.Completions, ptr.Deref(job.Spec.Parallelism, 1))
	p := plan{phase: corev1.PodSucceeded, updated: completed(job, completions, now), event: "completes"}
	for i := range min(int(completions), maxPods) {
		prefix := job.Name + "-"
		if isIndexed(job) {
			prefix += strconv.Itoa(i) + "-"
		}
		want := wantedPod{name: generatedName("Job", prefix, i), build: func() *corev1.Pod { return jobPod(job, i) }}
		if j := slices.IndexFunc(pods, func(pod *corev1.Pod) bool { return pod.Name == want.name }); j >= 0 {
			want.keep = pods[j]
		}
		p.pods = append(p.pods, want)
	}
	return p, true
}

func completed(job *batchv1.Job, completions int32, now metav1.Time) *batchv1.Job {
	job = withoutActivePods(job)
	status := &job.Status
	if hasCondition(job, batchv1.JobSuspended) {
		setJobCondition(job, batchv1.JobSuspended, corev1.ConditionFalse, "JobResumed", "Job resumed", now)
	}
	// The server rejects Complete without SuccessCriteriaMet.
	for _, t := range []batchv1.JobConditionType{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete} {
		setJobCondition(job, t, corev1.ConditionTrue, batchv1.JobReasonCompletionsReached, "Reached expected number of succeeded pods", now)
	}
	if status.StartTime == nil {
		status.StartTime = &now
	}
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
	return job
}

func indexesBelow(n int32) string {
	switch n {
	case 0:
		return ""
	case 1:
		return "0"
	case 2:
		return "0,1"
	}
	return "0-" + strconv.Itoa(int(n)-1)
}

// withoutActivePods returns a copy of job whose status counts no running pods.
func withoutActivePods(job *batchv1.Job) *batchv1.Job {
	job = job.DeepCopy()
	job.Status.Active = 0
	job.Status.Ready = ptr.To[int32](0)
	job.Status.Terminating = ptr.To[int32](0)
	job.Status.UncountedTerminatedPods = &batchv1.UncountedTerminatedPods{}
	return job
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
	pod := newPod(&job.Spec.Template, labels)
	if isIndexed(job) {
		text := strconv.Itoa(index)
		metav1.SetMetaDataLabel(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, batchv1.JobCompletionIndexAnnotation, text)
		pod.Spec.Hostname = hostname(job.Name, "-"+text)
	}
	return pod
}

func isIndexed(job *batchv1.Job) bool {
	return ptr.Deref(job.Spec.CompletionMode, "") == batchv1.IndexedCompletion
}

func hasCondition(job *batchv1.Job, t batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == t && c.Status == corev1.ConditionTrue
	})
}

func setJobCondition(job *batchv1.Job, t batchv1.JobConditionType, status corev1.ConditionStatus, reason, message string, now metav1.Time) {
	job.Status.Conditions = slices.DeleteFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t })
	job.Status.Conditions = append(job.Status.Conditions, batchv1.JobCondition{
		Type: t, Status: status, Reason: reason, Message: message, LastProbeTime: now, LastTransitionTime: now,
	})
}
