package sim

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/apisim/defaults"
)

var specPath = field.NewPath("spec")

// generate sets the values that the API server generates, which no field manager
// owns. On a create, old is nil.
func (c *Cluster) generate(r *request, obj, old client.Object) {
	switch o := obj.(type) {
	case *batchv1.Job:
		if old == nil && !ptr.Deref(o.Spec.ManualSelector, false) {
			r.sent = clone(o)
			generateSelector(o)
		}
	case *appsv1.DaemonSet:
		r.sent = clone(o)
		was, _ := old.(*appsv1.DaemonSet)
		countTemplates(o, was)
	case *corev1.Service:
		r.sent = clone(o)
		if was, ok := old.(*corev1.Service); ok {
			keepAllocated(&o.Spec, &was.Spec)
		}
		c.allocate(o)
	case *corev1.Pod:
		if old == nil {
			r.sent = clone(o)
			o.Status.Phase = corev1.PodPending
		}
	case *corev1.PersistentVolumeClaim:
		if old == nil {
			o.Status.Phase = corev1.ClaimPending
		}
	}
}

func generateSelector(job *batchv1.Job) {
	uid := string(job.UID)
	for key, value := range map[string]string{
		batchv1.JobNameLabel: job.Name, "job-name": job.Name,
		batchv1.ControllerUidLabel: uid, "controller-uid": uid,
	} {
		if !metav1.HasLabel(job.Spec.Template.ObjectMeta, key) {
			metav1.SetMetaDataLabel(&job.Spec.Template.ObjectMeta, key, value)
		}
	}
	if job.Spec.Selector == nil {
		job.Spec.Selector = &metav1.LabelSelector{}
	}
	if _, ok := job.Spec.Selector.MatchLabels[batchv1.ControllerUidLabel]; !ok {
		metav1.AddLabelToSelector(job.Spec.Selector, batchv1.ControllerUidLabel, uid)
	}
	defaults.Set(job) // A Job with no labels takes its template's.
}

// countTemplates updates the annotation that holds a DaemonSet's template generation.
func countTemplates(d, old *appsv1.DaemonSet) {
	count := func(d *appsv1.DaemonSet) int64 {
		n, _ := strconv.ParseInt(d.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64)
		return max(n, 1)
	}
	n := count(d)
	if old != nil {
		n = count(old)
		if !equality.Semantic.DeepEqual(d.Spec.Template, old.Spec.Template) {
			n++
		}
	}
	metav1.SetMetaDataAnnotation(&d.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.FormatInt(n, 10))
}

// dropClaimKinds clears the TypeMeta of a StatefulSet's volume claim templates. A
// real typed client never receives it, because protobuf does not encode it.
func dropClaimKinds(obj runtime.Object) {
	if s, ok := obj.(*appsv1.StatefulSet); ok {
		for i := range s.Spec.VolumeClaimTemplates {
			s.Spec.VolumeClaimTemplates[i].TypeMeta = metav1.TypeMeta{}
		}
	}
}
