package defaults

import (
	"math"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Set sets the defaults of a workload or a Service, in place. It leaves other kinds
// alone. Repeating a call changes nothing.
func Set(obj runtime.Object) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		deployment(&o.Spec)
	case *appsv1.ReplicaSet:
		fillPtr(&o.Spec.Replicas, 1)
		podSpec(&o.Spec.Template.Spec)
	case *appsv1.StatefulSet:
		statefulSet(&o.Spec)
	case *appsv1.DaemonSet:
		daemonSet(o)
	case *batchv1.Job:
		job(o)
	case *batchv1.CronJob:
		cronJob(&o.Spec)
	case *corev1.Pod:
		pod(&o.Spec)
	case *corev1.PersistentVolumeClaim:
		claimSpec(&o.Spec)
		fill(&o.Status.Phase, corev1.ClaimPending)
	case *corev1.Service:
		service(&o.Spec)
	}
}

// fill sets a field that has its zero value.
func fill[T comparable](field *T, value T) {
	var zero T
	if *field == zero {
		*field = value
	}
}

// fillPtr sets a pointer field that is nil.
func fillPtr[T any](field **T, value T) {
	if *field == nil {
		*field = new(T)
		**field = value
	}
}

func deployment(s *appsv1.DeploymentSpec) {
	fillPtr(&s.Replicas, 1)
	fillPtr(&s.RevisionHistoryLimit, 10)
	fillPtr(&s.ProgressDeadlineSeconds, 600)
	fill(&s.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if s.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		fillPtr(&s.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		fillPtr(&s.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		fillPtr(&s.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
	podSpec(&s.Template.Spec)
}

func statefulSet(s *appsv1.StatefulSetSpec) {
	fillPtr(&s.Replicas, 1)
	fillPtr(&s.RevisionHistoryLimit, 10)
	fill(&s.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	// rollingUpdate is only added if the strategy's type is also unset.
	strategy := &s.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		fillPtr(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		fillPtr(&strategy.RollingUpdate.Partition, 0)
	}
	fillPtr(&s.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	fill(&s.PersistentVolumeClaimRetentionPolicy.WhenDeleted, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	fill(&s.PersistentVolumeClaimRetentionPolicy.WhenScaled, appsv1.RetainPersistentVolumeClaimRetentionPolicyType)
	for i := range s.VolumeClaimTemplates {
		claim := &s.VolumeClaimTemplates[i]
		claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		fill(&claim.Status.Phase, corev1.ClaimPending)
		claimSpec(&claim.Spec)
	}
	podSpec(&s.Template.Spec)
}

func daemonSet(d *appsv1.DaemonSet) {
	if !metav1.HasAnnotation(d.ObjectMeta, appsv1.DeprecatedTemplateGeneration) {
		metav1.SetMetaDataAnnotation(&d.ObjectMeta, appsv1.DeprecatedTemplateGeneration, "0")
	}
	fillPtr(&d.Spec.RevisionHistoryLimit, 10)
	strategy := &d.Spec.UpdateStrategy
	fill(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		fillPtr(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		fillPtr(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		fillPtr(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
	podSpec(&d.Spec.Template.Spec)
}

func job(j *batchv1.Job) {
	s := &j.Spec
	if s.Parallelism == nil {
		fillPtr(&s.Completions, 1)
	}
	fillPtr(&s.Parallelism, 1)
	if s.BackoffLimitPerIndex != nil {
		fillPtr(&s.BackoffLimit, math.MaxInt32)
	}
	fillPtr(&s.BackoffLimit, 6)
	fillPtr(&s.CompletionMode, batchv1.NonIndexedCompletion)
	fillPtr(&s.Suspend, false)
	fillPtr(&s.ManualSelector, false)
	if s.PodFailurePolicy != nil {
		fillPtr(&s.PodReplacementPolicy, batchv1.Failed)
	}
	fillPtr(&s.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	// The Job and its template share one map, so the labels that the server later
	// generates for the template also appear on the Job.
	if len(j.Labels) == 0 {
		j.Labels = s.Template.Labels
	}
	jobTemplate(s)
}

// jobTemplate sets the defaults that a Job has inside a CronJob too.
func jobTemplate(s *batchv1.JobSpec) {
	if s.PodFailurePolicy != nil {
		for _, rule := range s.PodFailurePolicy.Rules {
			for i := range rule.OnPodConditions {
				fill(&rule.OnPodConditions[i].Status, corev1.ConditionTrue)
			}
		}
	}
	podSpec(&s.Template.Spec)
}

func cronJob(s *batchv1.CronJobSpec) {
	fill(&s.ConcurrencyPolicy, batchv1.AllowConcurrent)
	fillPtr(&s.Suspend, false)
	fillPtr(&s.SuccessfulJobsHistoryLimit, 3)
	fillPtr(&s.FailedJobsHistoryLimit, 1)
	jobTemplate(&s.JobTemplate.Spec)
}
