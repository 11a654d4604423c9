package workload_test

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/workload"
	"github.com/secretkit/secretkit/secrettest/sim"
)

var (
	ctx   = context.Background()
	start = time.Date(2030, 1, 2, 3, 4, 5, 6, time.UTC)
)

// tester is what testing.T and rapid.T share.
type tester interface {
	Helper()
	Fatalf(format string, args ...any)
}

// cluster is one namespace of a simulated or a real cluster.
type cluster struct {
	client.WithWatch
	t         tester
	namespace string
	now       time.Time
}

func simulated(t tester) *cluster {
	s, err := sim.New(sim.Options{})
	c := &cluster{t: t, namespace: "shop", now: start}
	c.must(err)
	c.WithWatch = s.Client()
	c.must(c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.namespace}}))
	return c
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatalf("%v", err)
	}
}

func (c *cluster) equal(what string, want, got any) {
	c.t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		c.t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

func (c *cluster) create(obj client.Object) {
	c.t.Helper()
	obj.SetNamespace(c.namespace)
	c.must(c.Create(ctx, obj))
}

func (c *cluster) read(obj client.Object) {
	c.t.Helper()
	c.must(c.Get(ctx, client.ObjectKeyFromObject(obj), obj))
}

// change reads obj, calls edit and writes obj back.
func (c *cluster) change(obj client.Object, edit func()) {
	c.t.Helper()
	c.read(obj)
	edit()
	c.must(c.Update(ctx, obj))
}

func (c *cluster) objects() []client.Object {
	var objects []client.Object
	for _, list := range []client.ObjectList{&appsv1.DeploymentList{}, &appsv1.StatefulSetList{}, &appsv1.DaemonSetList{}, &batchv1.JobList{}, &corev1.PodList{}} {
		c.must(c.List(ctx, list, client.InNamespace(c.namespace)))
		c.must(meta.EachListItem(list, func(item runtime.Object) error {
			gvk, err := c.GroupVersionKindFor(item)
			item.GetObjectKind().SetGroupVersionKind(gvk)
			objects = append(objects, item.(client.Object))
			return err
		}))
	}
	return objects
}

// rollOut calls RollOut, and checks that it leaves its input alone and that a
// second call needs no client. It reads the given objects again.
func (c *cluster) rollOut(refresh ...client.Object) []string {
	c.t.Helper()
	c.now = c.now.Add(time.Minute)
	objects, untouched := c.objects(), c.objects()
	events, err := workload.RollOut(ctx, c, objects, c.now)
	c.must(err)
	c.equal("input", untouched, objects)
	again, err := workload.RollOut(ctx, nil, c.objects(), c.now.Add(time.Hour))
	c.must(err)
	c.equal("events of a second call", []string{}, again)
	for _, obj := range refresh {
		c.read(obj)
	}
	return events
}

func (c *cluster) pods() []corev1.Pod {
	var list corev1.PodList
	c.must(c.List(ctx, &list, client.InNamespace(c.namespace)))
	return list.Items
}

// images returns the image of each pod, in the order of the pods' names.
func (c *cluster) images() []string {
	var images []string
	for _, pod := range c.pods() {
		images = append(images, pod.Spec.Containers[0].Image)
	}
	return images
}

func (c *cluster) deletePod(index int) {
	c.t.Helper()
	c.must(c.Delete(ctx, &c.pods()[index]))
}

func (c *cluster) event(kind, name, what string) []string {
	return []string{fmt.Sprintf("%s %s/%s %s", kind, c.namespace, name, what)}
}

func times(n int, image string) []string { return slices.Repeat([]string{image}, n) }

func template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "db"}, Annotations: map[string]string{"note": "a"}},
		Spec: corev1.PodSpec{
			InitContainers: []corev1.Container{{Name: "init", Image: "init"}},
			Containers:     []corev1.Container{{Name: "main", Image: "v1"}},
		},
	}
}

func selector() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: template().Labels}
}

func deployment(name string, replicas int32) *appsv1.Deployment {
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector(), Template: template()},
	}
}

func statefulSet(name string, replicas int32) *appsv1.StatefulSet {
	s := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.StatefulSetSpec{Replicas: &replicas, Selector: selector(), Template: template(), ServiceName: "peers"},
	}
	s.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: "/data"}}
	s.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		ObjectMeta: metav1.ObjectMeta{Name: "data"},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}}
	return s
}

func partitionAt(n int32) appsv1.StatefulSetUpdateStrategy {
	return appsv1.StatefulSetUpdateStrategy{
		Type:          appsv1.RollingUpdateStatefulSetStrategyType,
		RollingUpdate: &appsv1.RollingUpdateStatefulSetStrategy{Partition: ptr.To(n)},
	}
}

func daemonSet(name string) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.DaemonSetSpec{Selector: selector(), Template: template()},
	}
}

func job(name string) *batchv1.Job {
	j := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: batchv1.JobSpec{Template: template()}}
	j.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	return j
}

func setImage(template *corev1.PodTemplateSpec, image string) {
	template.Spec.Containers[0].Image = image
}
