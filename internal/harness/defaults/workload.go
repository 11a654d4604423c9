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

// Set gives obj its defaults, in place. It leaves other kinds alone, and
// repeating it changes nothing.
func Set(obj runtime.Object) {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		deployment(&o.Spec)
	case *appsv1.ReplicaSet:
		point(&o.Spec.Replicas, 1)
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

// point sets an optional field that is nil.
func point[T any](field **T, value T) {
	if *field == nil {
		*field = new(T)
		**field = value
	}
}

func deployment(s *appsv1.DeploymentSpec) {
	point(&s.Replicas, 1)
	point(&s.RevisionHistoryLimit, 10)
	point(&s.ProgressDeadlineSeconds, 600)
	fill(&s.Strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if s.Strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		point(&s.Strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		point(&s.Strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		point(&s.Strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
	podSpec(&s.Template.Spec)
}

func statefulSet(s *appsv1.StatefulSetSpec) {
	point(&s.Replicas, 1)
	point(&s.RevisionHistoryLimit, 10)
	fill(&s.PodManagementPolicy, appsv1.OrderedReadyPodManagement)
	// A strategy that names its type gets no rollingUpdate.
	strategy := &s.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		point(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		point(&strategy.RollingUpdate.Partition, 0)
	}
	point(&s.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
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
	point(&d.Spec.RevisionHistoryLimit, 10)
	strategy := &d.Spec.UpdateStrategy
	fill(&strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		point(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		point(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		point(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
	podSpec(&d.Spec.Template.Spec)
}

func job(j *batchv1.Job) {
	s := &j.Spec
	if s.Parallelism == nil {
		point(&s.Completions, 1)
	}
	point(&s.Parallelism, 1)
	if s.BackoffLimitPerIndex != nil {
		point(&s.BackoffLimit, math.MaxInt32)
	}
	point(&s.BackoffLimit, 6)
	point(&s.CompletionMode, batchv1.NonIndexedCompletion)
	point(&s.Suspend, false)
	point(&s.ManualSelector, false)
	if s.PodFailurePolicy != nil {
		point(&s.PodReplacementPolicy, batchv1.Failed)
	}
	point(&s.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	// The two share one map, so the labels that the server goes on to generate
	// for the template show on the Job as well.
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
	point(&s.Suspend, false)
	point(&s.SuccessfulJobsHistoryLimit, 3)
	point(&s.FailedJobsHistoryLimit, 1)
	jobTemplate(&s.JobTemplate.Spec)
}
