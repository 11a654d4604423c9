package enginetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
)

// mounting returns a pod template that refers to a Secret.
func (w *world) mounting(name string) corev1.PodTemplateSpec {
	template := w.template()
	template.Spec.Volumes = []corev1.Volume{{Name: "a", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}}}
	return template
}

// store creates an object with its status, in the owner's namespace and under the Secret's name.
func (w *world) store(obj client.Object) client.Object {
	w.t.Helper()
	obj.SetNamespace(w.owner.Namespace)
	obj.SetName(w.name)
	must(w.t, w.api.Create(ctx, obj.DeepCopyObject().(client.Object)))
	must(w.t, client.IgnoreNotFound(w.api.Status().Update(ctx, obj)))
	return obj
}

func jobOf(template corev1.PodTemplateSpec) batchv1.JobSpec {
	template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return batchv1.JobSpec{Template: template}
}

func (w *world) runJob(template corev1.PodTemplateSpec, status batchv1.JobStatus) client.Object {
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}, Spec: jobOf(template)}
	must(w.t, w.api.Create(ctx, job))
	job.Status = status
	must(w.t, w.api.Status().Update(ctx, job))
	return job
}

func TestVersionStaysWhileAPodHasItOrMayStartWithIt(t *testing.T) {
	t.Parallel()
	type template = corev1.PodTemplateSpec
	selector := func(t template) *metav1.LabelSelector { return &metav1.LabelSelector{MatchLabels: t.Labels} }
	replicaSet := func(replicas int32) func(*world, template) client.Object {
		return func(w *world, t template) client.Object {
			meta := metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "Deployment", Name: "web", UID: "uid", Controller: ptr.To(true)}}}
			return w.store(&appsv1.ReplicaSet{ObjectMeta: meta, Spec: appsv1.ReplicaSetSpec{Replicas: &replicas, Selector: selector(t), Template: t}})
		}
	}
	earlierRevision := func(partition int32) func(*world, template) client.Object {
		return func(w *world, t template) client.Object {
			patch, err := json.Marshal(map[string]any{"spec": map[string]any{"template": t}})
			must(w.t, err)
			w.store(&appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: patch}})
			strategy := appsv1.StatefulSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: &partition}}
			return w.store(&appsv1.StatefulSet{
				Spec:   appsv1.StatefulSetSpec{Selector: selector(t), Template: w.template(), UpdateStrategy: strategy},
				Status: appsv1.StatefulSetStatus{CurrentRevision: w.name, UpdateRevision: "newer"},
			})
		}
	}
	next := worlds(t)
	for name, c := range map[string]struct {
		stays bool
		start func(*world, template) client.Object
	}{
		"a pod": {true, func(w *world, t template) client.Object { return w.store(&corev1.Pod{Spec: t.Spec}) }},
		"a pod on a later page": {true, func(w *world, t template) client.Object {
			w.Live = w.inPagesOfOne()
			w.startPod(template{ObjectMeta: metav1.ObjectMeta{Name: "a-" + w.name}, Spec: w.template().Spec}, "")
			return w.store(&corev1.Pod{Spec: t.Spec})
		}},
		"a pod that has finished": {false, func(w *world, t template) client.Object {
			return w.store(&corev1.Pod{Spec: t.Spec, Status: corev1.PodStatus{Phase: corev1.PodSucceeded}})
		}},
		"a Job between attempts": {true, func(w *world, t template) client.Object { return w.runJob(t, batchv1.JobStatus{Failed: 1}) }},
		"a Job that has given up": {false, func(w *world, t template) client.Object {
			return w.runJob(t, batchv1.JobStatus{StartTime: ptr.To(metav1.Now()), Conditions: []batchv1.JobCondition{
				{Type: batchv1.JobFailureTarget, Status: corev1.ConditionTrue}, {Type: batchv1.JobFailed, Status: corev1.ConditionTrue},
			}})
		}},
		"a CronJob": {true, func(w *world, t template) client.Object {
			return w.store(&batchv1.CronJob{Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: jobOf(t)}}})
		}},
		"a Deployment that is scaled to zero": {true, func(w *world, t template) client.Object { return w.launch("Deployment", fleet{}, t, t) }},
		"a StatefulSet":                       {true, func(w *world, t template) client.Object { return w.launch("StatefulSet", fleet{}, t, t) }},
		"a DaemonSet":                         {true, func(w *world, t template) client.Object { return w.launch("DaemonSet", fleet{}, t, t) }},
		"a ReplicaSet that lacks its pod":     {true, replicaSet(1)},
		"a ReplicaSet in a rollout's history": {false, replicaSet(0)},
		"a revision that a partition keeps":   {true, earlierRevision(1)},
		"a revision that starts no more pods": {false, earlierRevision(0)},
	} {
		for _, usedByPods := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/UsedByPods=", usedByPods), func(t *testing.T) {
				w := next(t)
				inUse := func(s *secretkit.Secret) {
					if usedByPods {
						s.InUse = w.UsedByPods(w.owner.Namespace)
					}
				}
				old := w.publish("a", 1, inUse)
				user := c.start(w, w.mounting(old))
				if current := w.publish("b", 1, inUse); c.stays {
					w.hasVersions(old, current)
					must(t, w.api.Delete(ctx, user, client.GracePeriodSeconds(0), client.PropagationPolicy(metav1.DeletePropagationBackground)))
					w.publish("b", 1, inUse)
				}
				same(t, "versions in the end", 1, len(w.versions()))
				must(t, w.api.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(w.owner.Namespace), client.GracePeriodSeconds(0)))
			})
		}
	}
}

// countingLists returns c, and the number of list requests that it has made.
func countingLists(c client.WithWatch) (client.WithWatch, *int) {
	count := new(int)
	return interceptor.NewClient(c, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			*count++
			return c.List(ctx, list, opts...)
		},
	}), count
}

func TestVersionStaysAndIsReportedOnceUnderARoleThatCannotTell(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	user, err := client.NewWithWatch(shared.Get(t).As(t, rbacv1.Role{Rules: []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"secrets", "configmaps"}, Verbs: []string{"get"}},
		{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"list"}},
	}}), client.Options{})
	must(t, err)
	old := w.publish("a", 1)
	recorder := events.NewFakeRecorder(20)
	live, lists := countingLists(user)
	w.Live, w.Recorder = live, recorder
	var logged int
	logging := logr.NewContext(ctx, funcr.New(func(_, _ string) { logged++ }, funcr.Options{}))
	var res secretkit.Result
	for range 4 {
		res, err = w.EnsureVersioned(logging, w.owner, w.secret("b"), 1)
		must(t, err)
	}
	w.hasVersions(old, res.Name)
	same(t, "list requests and log lines", []int{1, 1}, []int{*lists, logged})
	close(recorder.Events)
	var warnings []bool
	for event := range recorder.Events {
		if strings.HasPrefix(event, "Warning VersionLeft") {
			warnings = append(warnings, strings.Contains(event, old) && strings.Contains(event, `cannot list resource "cronjobs"`))
		}
	}
	same(t, "warnings that name the version and the verb", []bool{true}, warnings)

	// UsedByPods asks for no more than the pods.
	w.Recorder = nil
	w.hasVersions(w.publish("b", 1, func(s *secretkit.Secret) { s.InUse = w.UsedByPods(w.owner.Namespace) }))
}

func TestVersionExpiresOnceTheListSucceedsAgain(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	old := w.publish("a", 1)
	w.Live = getter(func(key client.ObjectKey, obj client.Object) error { return w.api.Get(ctx, key, obj) })
	w.hasVersions(old, w.publish("b", 1))
	w.Live = w.live()
	w.hasVersions(w.publish("b", 1))
}

func TestVersionsExpireWithASchemeThatLacksTheWorkloads(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	scheme := runtime.NewScheme()
	schemeErr := corev1.AddToScheme(scheme)
	live, err := client.New(shared.Get(t).Config, client.Options{Scheme: scheme})
	must(t, errors.Join(schemeErr, err))
	w.Live = live
	used := w.publish("a", 1)
	w.runJob(w.mounting(used), batchv1.JobStatus{})
	w.publish("b", 1)
	w.hasVersions(used, w.publish("c", 1))
}
