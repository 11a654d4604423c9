package rollout

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// IsInUse is like [SecretsInUse] for one Secret. It skips the kinds of workload that the role may
// not read, and narrows the list of pods with opts.
func IsInUse(ctx context.Context, reader client.Reader, secret client.ObjectKey, opts ...client.ListOption) (bool, error) {
	// A running pod is the usual answer, and saves the requests that may be refused.
	u := usage{reader, secret.Namespace, sets.New[string]()}
	if err := u.addPods(ctx, opts...); err != nil || u.secrets.Has(secret.Name) {
		return err == nil, err
	}
	for _, kind := range workloadKinds {
		if err := u.addWorkloads(ctx, kind); err != nil && !apierrors.IsForbidden(err) {
			return false, err
		}
	}
	err := u.addPods(ctx, opts...)
	return u.secrets.Has(secret.Name), err
}

// SecretsInUse returns the names of the Secrets that a pod in the namespace has, or may
// still be started with.
func SecretsInUse(ctx context.Context, reader client.Reader, namespace string) (sets.Set[string], error) {
	u := usage{reader, namespace, sets.New[string]()}
	for _, kind := range workloadKinds {
		if err := u.addWorkloads(ctx, kind); err != nil {
			return nil, err
		}
	}
	return u.secrets, u.addPods(ctx)
}

// A workloadKind is a kind of object that starts pods from a template.
type workloadKind struct {
	gvk  schema.GroupVersionKind
	list client.ObjectList // empty
}

// workloadKinds has each kind before those that it creates, and pods are listed last. A
// template that is handed down between two lists is then seen in the later one.
var workloadKinds = []workloadKind{
	{batchv1.SchemeGroupVersion.WithKind("CronJob"), &batchv1.CronJobList{}},
	{batchv1.SchemeGroupVersion.WithKind("Job"), &batchv1.JobList{}},
	{appsv1.SchemeGroupVersion.WithKind("Deployment"), &appsv1.DeploymentList{}},
	{appsv1.SchemeGroupVersion.WithKind("ReplicaSet"), &appsv1.ReplicaSetList{}},
	{appsv1.SchemeGroupVersion.WithKind("StatefulSet"), &appsv1.StatefulSetList{}},
	{appsv1.SchemeGroupVersion.WithKind("DaemonSet"), &appsv1.DaemonSetList{}},
}

// A usage collects the Secrets that are in use in a namespace.
type usage struct {
	reader    client.Reader
	namespace string
	secrets   sets.Set[string]
}

func (u usage) add(pod *corev1.PodSpec) { u.secrets.Insert(secretsOf(pod)...) }

func (u usage) addPods(ctx context.Context, opts ...client.ListOption) error {
	return eachUnfinishedPod(ctx, u.reader, u.namespace, func(pod *corev1.Pod) { u.add(&pod.Spec) }, opts...)
}

func (u usage) addWorkloads(ctx context.Context, kind workloadKind) error {
	return eachListed(ctx, u.reader, kind.gvk, kind.list, func(obj runtime.Object) error {
		switch w := obj.(type) {
		case *batchv1.CronJob:
			u.add(&w.Spec.JobTemplate.Spec.Template.Spec)
		case *batchv1.Job:
			if !slices.ContainsFunc(w.Status.Conditions, endsJob) {
				u.add(&w.Spec.Template.Spec)
			}
		case *appsv1.Deployment:
			u.add(&w.Spec.Template.Spec)
		case *appsv1.ReplicaSet:
			// A Deployment keeps its earlier ReplicaSets at zero, as its history.
			if ptr.Deref(w.Spec.Replicas, 1) > 0 || metav1.GetControllerOfNoCopy(w) == nil {
				u.add(&w.Spec.Template.Spec)
			}
		case *appsv1.DaemonSet:
			u.add(&w.Spec.Template.Spec)
		case *appsv1.StatefulSet:
			u.add(&w.Spec.Template.Spec)
			if startsEarlierRevision(w) {
				return u.addRevision(ctx, w.Status.CurrentRevision)
			}
		}
		return nil
	}, client.InNamespace(u.namespace))
}

// addRevision adds the template of a StatefulSet's revision.
func (u usage) addRevision(ctx context.Context, name string) error {
	kind := appsv1.SchemeGroupVersion.WithKind("ControllerRevision")
	return eachListed(ctx, u.reader, kind, &appsv1.ControllerRevisionList{}, func(obj runtime.Object) error {
		var patch appsv1.StatefulSet
		if revision, ok := obj.(*appsv1.ControllerRevision); !ok || json.Unmarshal(revision.Data.Raw, &patch) != nil {
			return fmt.Errorf("revision %s/%s holds no pod template", u.namespace, name)
		}
		u.add(&patch.Spec.Template.Spec)
		return nil
	}, client.InNamespace(u.namespace), client.MatchingFields{"metadata.name": name})
}

func endsJob(c batchv1.JobCondition) bool {
	return c.Status == corev1.ConditionTrue && (c.Type == batchv1.JobComplete || c.Type == batchv1.JobFailed)
}

// startsEarlierRevision reports whether s would replace a lost pod with one of an earlier
// template.
func startsEarlierRevision(s *appsv1.StatefulSet) bool {
	strategy := s.Spec.UpdateStrategy
	switch {
	case s.Status.CurrentRevision == "":
		return false
	case s.Status.CurrentRevision == s.Status.UpdateRevision && s.Status.ObservedGeneration >= s.Generation:
		return false
	case strategy.RollingUpdate != nil:
		return ptr.Deref(strategy.RollingUpdate.Partition, 0) > 0
	}
	return strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && s.Status.CurrentReplicas > 0
}
