package sim

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// validateImmutable rejects changes to the immutable fields of workloads and
// Services.
func validateImmutable(obj, old client.Object) field.ErrorList {
	switch o := obj.(type) {
	case *appsv1.Deployment:
		return validateSelector(o.Spec.Selector, old.(*appsv1.Deployment).Spec.Selector)
	case *appsv1.ReplicaSet:
		return validateSelector(o.Spec.Selector, old.(*appsv1.ReplicaSet).Spec.Selector)
	case *appsv1.DaemonSet:
		return validateSelector(o.Spec.Selector, old.(*appsv1.DaemonSet).Spec.Selector)
	case *appsv1.StatefulSet:
		return validateStatefulSetChange(&o.Spec, &old.(*appsv1.StatefulSet).Spec)
	case *batchv1.Job:
		return validateJobChange(&o.Spec, old.(*batchv1.Job))
	case *corev1.Service:
		if ip, was := o.Spec.ClusterIP, old.(*corev1.Service).Spec.ClusterIP; ip != "" && was != "" && ip != was {
			return field.ErrorList{field.Invalid(specPath.Child("clusterIPs").Index(0), []string{ip}, "may not change once set")}
		}
	}
	return nil
}

func unchanged[T any](name string, is, was T) field.ErrorList {
	return apivalidation.ValidateImmutableField(is, was, specPath.Child(name))
}

// validateSelector rejects a change to a selector. It allows adding one, because a
// test may create a minimal workload without a selector, which a real API server
// would not store.
func validateSelector(is, was *metav1.LabelSelector) field.ErrorList {
	if was == nil {
		return nil
	}
	return unchanged("selector", is, was)
}

func validateStatefulSetChange(is, was *appsv1.StatefulSetSpec) field.ErrorList {
	if len(validateSelector(is.Selector, was.Selector)) == 0 && is.ServiceName == was.ServiceName &&
		is.PodManagementPolicy == was.PodManagementPolicy && equality.Semantic.DeepEqual(is.VolumeClaimTemplates, was.VolumeClaimTemplates) {
		return nil
	}
	return field.ErrorList{field.Forbidden(specPath, "updates to statefulset spec for fields other than 'replicas', 'ordinals', 'template', "+
		"'updateStrategy', 'revisionHistoryLimit', 'persistentVolumeClaimRetentionPolicy' and 'minReadySeconds' are forbidden")}
}

func validateJobChange(is *batchv1.JobSpec, old *batchv1.Job) field.ErrorList {
	was := &old.Spec
	template := &was.Template
	if ptr.Deref(was.Suspend, false) && old.Status.StartTime == nil {
		template = withScheduling(template, &is.Template)
	}
	errs := slices.Concat(
		validateSelector(is.Selector, was.Selector),
		unchanged("template", &is.Template, template),
		unchanged("completionMode", is.CompletionMode, was.CompletionMode),
		unchanged("podFailurePolicy", is.PodFailurePolicy, was.PodFailurePolicy),
		unchanged("backoffLimitPerIndex", is.BackoffLimitPerIndex, was.BackoffLimitPerIndex),
		unchanged("managedBy", is.ManagedBy, was.ManagedBy),
		unchanged("successPolicy", is.SuccessPolicy, was.SuccessPolicy))
	// An indexed Job can be resized, if it runs all its indexes at once.
	if ptr.Deref(is.CompletionMode, "") != batchv1.IndexedCompletion || !ptr.Equal(is.Completions, is.Parallelism) {
		errs = append(errs, unchanged("completions", is.Completions, was.Completions)...)
	}
	return errs
}

// withScheduling returns a copy of template in which the fields that may change
// before a Job starts are taken from from.
func withScheduling(template, from *corev1.PodTemplateSpec) *corev1.PodTemplateSpec {
	out := template.DeepCopy()
	out.Labels = from.Labels
	out.Annotations = from.Annotations
	out.Spec.NodeSelector = from.Spec.NodeSelector
	out.Spec.Tolerations = from.Spec.Tolerations
	out.Spec.SchedulingGates = from.Spec.SchedulingGates
	affinity := ptr.Deref(out.Spec.Affinity, corev1.Affinity{})
	affinity.NodeAffinity = ptr.Deref(from.Spec.Affinity, corev1.Affinity{}).NodeAffinity
	out.Spec.Affinity = &affinity
	if from.Spec.Affinity == nil && affinity == (corev1.Affinity{}) {
		out.Spec.Affinity = nil
	}
	return out
}
