package workload_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit/internal/harness/workload"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

// situations hold on the simulated cluster and on the real server.
var situations = []struct {
	name string
	run  func(c *cluster)
}{
	{"Deployment is created, changed and scaled to zero", func(c *cluster) {
		d := deployment("db", 2)
		c.create(d)
		c.equal("events", c.event("Deployment", "db", "rolls out"), c.rollOut(d))
		s := d.Status
		c.equal("counts", []int32{2, 2, 2, 2}, []int32{s.Replicas, s.UpdatedReplicas, s.ReadyReplicas, s.AvailableReplicas})
		c.equal("reasons", []string{"MinimumReplicasAvailable", "NewReplicaSetAvailable"}, []string{s.Conditions[0].Reason, s.Conditions[1].Reason})
		pod := c.pods()[0]
		c.equal("phase", corev1.PodRunning, pod.Status.Phase)
		c.equal("ready", true, pod.Status.ContainerStatuses[0].Ready)
		c.equal("addresses", "", pod.Status.PodIP+pod.Status.HostIP)
		c.equal("controlled", true, metav1.IsControlledBy(&pod, d))
		c.equal("metadata", []string{"db", "a"}, []string{pod.Labels["app"], pod.Annotations["note"]})

		since := s.Conditions[0].LastTransitionTime
		c.change(d, func() { setImage(&d.Spec.Template, "v2") })
		c.rollOut(d)
		c.equal("images", times(2, "v2"), c.images())
		c.equal("observed generation", d.Generation, d.Status.ObservedGeneration)
		c.equal("available since", since, d.Status.Conditions[0].LastTransitionTime)

		c.change(d, func() { d.Spec.Replicas = ptr.To[int32](0) })
		c.rollOut()
		c.equal("pods", 0, len(c.pods()))
	}},
	{"deleted and failed pods come back, and the others stay", func(c *cluster) {
		c.create(deployment("db", 3))
		c.rollOut()
		before := c.pods()
		c.deletePod(0)
		before[1].Status.Phase = corev1.PodFailed
		c.must(c.Status().Update(ctx, &before[1]))
		c.equal("events", c.event("Deployment", "db", "replaces pods"), c.rollOut())
		c.equal("pods", 3, len(c.pods()))
		for i, pod := range c.pods() {
			c.equal("name", before[i].Name, pod.Name)
			c.equal("kept", i == 2, before[i].UID == pod.UID)
		}
	}},
	{"paused Deployment scales its old revision", func(c *cluster) {
		d := deployment("db", 1)
		c.create(d)
		c.rollOut()
		c.change(d, func() {
			d.Spec.Paused = true
			d.Spec.Replicas = ptr.To[int32](2)
			setImage(&d.Spec.Template, "v2")
		})
		c.equal("events", c.event("Deployment", "db", "is paused"), c.rollOut(d))
		c.equal("images", times(2, "v1"), c.images())
		c.equal("updated", int32(0), d.Status.UpdatedReplicas)
		c.change(d, func() { d.Spec.Paused = false })
		c.rollOut()
		c.equal("images", times(2, "v2"), c.images())
	}},
	{"Deployment is created paused", func(c *cluster) {
		d := deployment("db", 1)
		d.Spec.Paused = true
		c.create(d)
		c.rollOut(d)
		c.equal("pods", 0, len(c.pods()))
		c.equal("available", corev1.ConditionFalse, d.Status.Conditions[0].Status)
	}},
	{"StatefulSet has more replicas than get pods", func(c *cluster) {
		s := statefulSet("db", 40)
		c.create(s)
		c.rollOut(s)
		c.equal("pods", 16, len(c.pods()))
		c.equal("counts", []int32{40, 40, 40}, []int32{s.Status.ReadyReplicas, s.Status.UpdatedReplicas, s.Status.CurrentReplicas})
	}},
	{"StatefulSet starts at ordinal 5", func(c *cluster) {
		s := statefulSet("db", 1)
		s.Spec.Ordinals = &appsv1.StatefulSetOrdinals{Start: 5}
		c.create(s)
		c.rollOut(s)
		pod := c.pods()[0]
		c.equal("identity", []string{"db-5", "db-5", "peers", "data-db-5"},
			[]string{pod.Name, pod.Spec.Hostname, pod.Spec.Subdomain, pod.Spec.Volumes[0].PersistentVolumeClaim.ClaimName})
		c.equal("labels", map[string]string{
			"app":                                "db",
			"apps.kubernetes.io/pod-index":       "5",
			"controller-revision-hash":           s.Status.UpdateRevision,
			"statefulset.kubernetes.io/pod-name": "db-5",
		}, pod.Labels)
	}},
	{"partition holds pods back", func(c *cluster) {
		s := statefulSet("db", 3)
		s.Spec.UpdateStrategy = partitionAt(2)
		c.create(s)
		c.rollOut()
		c.change(s, func() { setImage(&s.Spec.Template, "v2") })
		c.rollOut()
		c.deletePod(0)
		c.rollOut(s)
		c.equal("images", []string{"v1", "v1", "v2"}, c.images())
		c.equal("current and updated", []int32{2, 1}, []int32{s.Status.CurrentReplicas, s.Status.UpdatedReplicas})
		c.change(s, func() { s.Spec.UpdateStrategy = partitionAt(0) })
		c.rollOut(s)
		c.equal("images", times(3, "v2"), c.images())
		c.equal("current revision", s.Status.UpdateRevision, s.Status.CurrentRevision)
	}},
	{"StatefulSet updates on delete", func(c *cluster) {
		s := statefulSet("db", 2)
		s.Spec.UpdateStrategy.Type = appsv1.OnDeleteStatefulSetStrategyType
		c.create(s)
		c.rollOut()
		c.change(s, func() { setImage(&s.Spec.Template, "v2") })
		c.rollOut()
		c.equal("images", times(2, "v1"), c.images())
		c.deletePod(0)
		c.rollOut(s)
		c.equal("images", []string{"v2", "v1"}, c.images())
		c.equal("updated", int32(1), s.Status.UpdatedReplicas)
	}},
	{"DaemonSet rolls, then updates on delete", func(c *cluster) {
		d := daemonSet("agent")
		c.create(d)
		c.equal("events", c.event("DaemonSet", "agent", "rolls out"), c.rollOut())
		c.change(d, func() { setImage(&d.Spec.Template, "v2") })
		c.rollOut()
		c.change(d, func() {
			d.Spec.UpdateStrategy = appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType}
			setImage(&d.Spec.Template, "v3")
		})
		c.rollOut(d)
		c.equal("images", times(1, "v2"), c.images())
		c.equal("updated", int32(0), d.Status.UpdatedNumberScheduled)
		c.deletePod(0)
		c.rollOut(d)
		c.equal("images", times(1, "v3"), c.images())
		c.equal("ready and updated", []int32{1, 1}, []int32{d.Status.NumberReady, d.Status.UpdatedNumberScheduled})
	}},
	{"Job completes once", func(c *cluster) {
		j := job("migrate")
		c.create(j)
		c.equal("events", c.event("Job", "migrate", "completes"), c.rollOut(j))
		c.equal("conditions", []string{"SuccessCriteriaMet=True", "Complete=True"}, conditions(j))
		c.equal("completion time", c.now.Unix(), j.Status.CompletionTime.Unix())
		c.equal("phase", corev1.PodSucceeded, c.pods()[0].Status.Phase)
		c.equal("label", "migrate", c.pods()[0].Labels[batchv1.JobNameLabel])
		c.deletePod(0)
		c.equal("events", []string{}, c.rollOut())
	}},
	{"indexed Job is suspended and resumed", func(c *cluster) {
		j := job("migrate")
		j.Spec.Suspend = ptr.To(true)
		j.Spec.CompletionMode = ptr.To(batchv1.IndexedCompletion)
		j.Spec.Completions = ptr.To[int32](3)
		j.Spec.BackoffLimitPerIndex = ptr.To[int32](1)
		c.create(j)
		c.equal("events", c.event("Job", "migrate", "is suspended"), c.rollOut())
		c.equal("pods", 0, len(c.pods()))
		c.change(j, func() { j.Spec.Suspend = ptr.To(false) })
		c.rollOut(j)
		c.equal("conditions", []string{"Suspended=False", "SuccessCriteriaMet=True", "Complete=True"}, conditions(j))
		c.equal("indexes", "0-2", j.Status.CompletedIndexes)
		c.equal("index of the last pod", "2", c.pods()[2].Annotations[batchv1.JobCompletionIndexAnnotation])
	}},
	{"Job is a work queue", func(c *cluster) {
		j := job("drain")
		j.Spec.Parallelism = ptr.To[int32](2)
		c.create(j)
		c.rollOut(j)
		c.equal("succeeded", int32(2), j.Status.Succeeded)
	}},
	{"workloads are not ours to run", func(c *cluster) {
		managed, waiting, failed, deleted := job("managed"), job("waiting"), job("failed"), deployment("deleted", 1)
		managed.Spec.ManagedBy = ptr.To("example.com/queue")
		waiting.Spec.Parallelism = ptr.To[int32](0)
		deleted.Finalizers = []string{"example.com/hold"}
		for _, obj := range []client.Object{managed, waiting, failed, deleted} {
			c.create(obj)
		}
		failed.Status.StartTime = &metav1.Time{Time: start}
		failed.Status.Conditions = []batchv1.JobCondition{{Type: batchv1.JobFailureTarget, Status: "True"}, {Type: batchv1.JobFailed, Status: "True"}}
		c.must(c.Status().Update(ctx, failed))
		c.must(c.Delete(ctx, deleted))
		before := c.objects()
		c.rollOut()
		c.equal("objects", before, c.objects())
	}},
	{"another's pod has the name", func(c *cluster) {
		c.create(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "db-0", Labels: template().Labels}, Spec: template().Spec})
		before := c.pods()[0]
		c.create(statefulSet("db", 2))
		c.rollOut()
		c.equal("the other pod", before, c.pods()[0])
		c.equal("pods", 2, len(c.pods()))
	}},
	{"finalizer holds an old pod", func(c *cluster) {
		s := statefulSet("db", 1)
		c.create(s)
		c.rollOut()
		pod := &c.pods()[0]
		c.change(pod, func() { pod.Finalizers = []string{"example.com/hold"} })
		c.change(s, func() { setImage(&s.Spec.Template, "v2") })
		c.rollOut()
		c.equal("images", times(1, "v1"), c.images())
		c.change(pod, func() { pod.Finalizers = nil })
		c.rollOut()
		c.equal("images", times(1, "v2"), c.images())
	}},
	{"names are as long as they can be", func(c *cluster) {
		for _, last := range []string{"a", "b"} {
			long := strings.Repeat("x", 57) + "." + strings.Repeat("y", 194) + last
			short := strings.Repeat("x", 62) + last
			for _, obj := range []client.Object{deployment(long, 2), daemonSet(long), statefulSet(short, 2), job(short)} {
				c.create(obj)
			}
		}
		c.rollOut()
		c.equal("pods", 12, len(c.pods()))
	}},
}

func conditions(j *batchv1.Job) []string {
	var found []string
	for _, c := range j.Status.Conditions {
		found = append(found, fmt.Sprintf("%s=%s", c.Type, c.Status))
	}
	return found
}

func TestRollOut(t *testing.T) {
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) { s.run(simulated(t)) })
	}
}

func TestRollOutOnRealServer(t *testing.T) {
	var shared controlplane.Shared
	t.Cleanup(shared.Stop)
	plane := shared.Get(t)
	for _, s := range situations {
		t.Run(s.name, func(t *testing.T) {
			s.run(&cluster{WithWatch: plane.Client, t: t, namespace: plane.Namespace(t), now: start})
		})
	}
}

func TestMinimalWorkloadsGetStatusAndNoPods(t *testing.T) {
	c := simulated(t)
	name := metav1.ObjectMeta{Name: "bare"}
	d := &appsv1.Deployment{ObjectMeta: name}
	for _, obj := range []client.Object{d, &appsv1.StatefulSet{ObjectMeta: name}, &appsv1.DaemonSet{ObjectMeta: name}, &batchv1.Job{ObjectMeta: name}} {
		c.create(obj)
	}
	c.equal("events", 4, len(c.rollOut(d)))
	c.equal("ready", int32(1), d.Status.ReadyReplicas)
	c.equal("pods", 0, len(c.pods()))
}

func TestRefusedPod(t *testing.T) {
	outage := errors.New("outage")
	for _, tc := range []struct {
		name            string
		refusal, wanted error
		events          int
	}{
		{"invalid pod is skipped", apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "db", nil), nil, 1},
		{"lost race is left for the next call", apierrors.NewAlreadyExists(corev1.Resource("pods"), "db"), nil, 0},
		{"outage is returned", outage, outage, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := simulated(t)
			c.create(deployment("db", 3))
			creates := 0
			refusing := interceptor.NewClient(c, interceptor.Funcs{
				Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
					creates++
					return tc.refusal
				},
			})
			events, err := workload.RollOut(ctx, refusing, c.objects(), start)
			if !errors.Is(err, tc.wanted) {
				t.Fatalf("error is %v, want %v", err, tc.wanted)
			}
			c.equal("events and creates", []int{tc.events, 1}, []int{len(events), creates})
		})
	}
}

func TestIdleCallDoesNotDependOnTemplateSize(t *testing.T) {
	allocations := func(annotations int) float64 {
		c := simulated(t)
		d, s, ds := deployment("a", 2), statefulSet("b", 2), daemonSet("c")
		for obj, template := range map[client.Object]*corev1.PodTemplateSpec{d: &d.Spec.Template, s: &s.Spec.Template, ds: &ds.Spec.Template} {
			// Both copying and encoding allocate for each of these.
			for i := range annotations {
				template.Annotations[fmt.Sprint("key", i)] = "value"
			}
			c.create(obj)
		}
		c.rollOut()
		objects := c.objects()
		return testing.AllocsPerRun(10, func() {
			_, err := workload.RollOut(ctx, nil, objects, start)
			c.must(err)
		})
	}
	if small, large := allocations(0), allocations(200); large > small+20 {
		t.Errorf("an idle call makes %v allocations with large templates, and %v with small ones", large, small)
	}
}

func TestPodsAfterAnyHistoryMatchFreshInstall(t *testing.T) {
	type spec struct {
		Replicas int32
		Image    string
	}
	genSpec := rapid.Custom(func(t *rapid.T) spec {
		return spec{rapid.Int32Range(0, 3).Draw(t, "replicas"), rapid.SampledFrom([]string{"v1", "v2"}).Draw(t, "image")}
	})
	podsAfter := func(t *rapid.T, history []spec) []string {
		c := simulated(t)
		d, s, ds := deployment("db", 1), statefulSet("db", 1), daemonSet("db")
		for _, obj := range []client.Object{d, s, ds} {
			c.create(obj)
		}
		for _, next := range history {
			c.change(d, func() { d.Spec.Replicas = &next.Replicas; setImage(&d.Spec.Template, next.Image) })
			c.change(s, func() { s.Spec.Replicas = &next.Replicas; setImage(&s.Spec.Template, next.Image) })
			c.change(ds, func() { setImage(&ds.Spec.Template, next.Image) })
			if rapid.Bool().Draw(t, "roll out, then lose a pod") {
				c.rollOut()
				c.deletePod(rapid.IntRange(0, len(c.pods())-1).Draw(t, "pod"))
			}
		}
		c.rollOut()
		var pods []string
		for _, pod := range c.pods() {
			delete(pod.Labels, "pod-template-generation")
			pods = append(pods, fmt.Sprint(pod.Name, pod.Labels, pod.Spec.Containers[0].Image, pod.Status.Phase))
		}
		return pods
	}
	rapid.Check(t, func(t *rapid.T) {
		history := rapid.SliceOfN(genSpec, 1, 3).Draw(t, "history")
		fresh := podsAfter(t, history[len(history)-1:])
		(&cluster{t: t}).equal("pods", fresh, podsAfter(t, history))
	})
}
