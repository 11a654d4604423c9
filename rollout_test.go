package secretkit_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
)

// A fleet describes a workload in the terms that its three kinds share.
type fleet struct {
	oldTemplate, unobserved       bool
	want, total, updated, isReady int32
	pods                          []string // "new" or "old", and then a phase, "terminating" or "unrelated"
}

func (w *world) template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: pairs{"app": w.name}},
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

func (w *world) launch(kind string, f fleet, old, current corev1.PodTemplateSpec) client.Object {
	w.t.Helper()
	meta, selector := metav1.ObjectMeta{Namespace: w.owner.Namespace, Name: w.name}, &metav1.LabelSelector{MatchLabels: old.Labels}
	template, observed := current, int64(1)
	if f.oldTemplate {
		template = old
	}
	if f.unobserved {
		observed = 0
	}
	workload := map[string]client.Object{
		"Deployment": &appsv1.Deployment{
			ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Replicas: &f.want, Selector: selector, Template: template},
			Status: appsv1.DeploymentStatus{ObservedGeneration: observed, Replicas: f.total, UpdatedReplicas: f.updated, ReadyReplicas: f.isReady, AvailableReplicas: f.isReady},
		},
		"StatefulSet": &appsv1.StatefulSet{
			ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: &f.want, Selector: selector, Template: template},
			Status: appsv1.StatefulSetStatus{ObservedGeneration: observed, Replicas: f.total, UpdatedReplicas: f.updated, ReadyReplicas: f.isReady},
		},
		"DaemonSet": &appsv1.DaemonSet{
			ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template},
			Status: appsv1.DaemonSetStatus{ObservedGeneration: observed, DesiredNumberScheduled: f.want, UpdatedNumberScheduled: f.updated, NumberAvailable: f.isReady},
		},
	}[kind]
	must(w.t, w.api.Create(ctx, workload.DeepCopyObject().(client.Object)))
	must(w.t, w.api.Status().Update(ctx, workload))
	for _, p := range f.pods {
		age, state, _ := strings.Cut(p, " ")
		w.startPod(map[string]corev1.PodTemplateSpec{"old": old, "new": current}[age], state)
	}
	return workload
}

func (w *world) startPod(template corev1.PodTemplateSpec, state string) {
	w.t.Helper()
	pod := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	pod.Namespace, pod.GenerateName = w.owner.Namespace, "pod-"
	if state == "unrelated" {
		pod.Labels = nil
	}
	must(w.t, w.api.Create(ctx, pod))
	switch state {
	case "terminating":
		must(w.t, w.api.Delete(ctx, pod))
	case "Succeeded", "Failed", "Unknown":
		pod.Status.Phase = corev1.PodPhase(state)
		must(w.t, w.api.Status().Update(ctx, pod))
	}
}

func TestRolledOut(t *testing.T) {
	newWorld := worlds(t)
	done := fleet{want: 2, total: 2, updated: 2, isReady: 2, pods: []string{"new", "new"}}
	with := func(change func(*fleet)) fleet { f := done; change(&f); return f }
	beside := func(pods ...string) fleet { return with(func(f *fleet) { f.pods = slices.Concat(f.pods, pods) }) }
	for name, c := range map[string]struct {
		fleet
		want bool
	}{
		"complete":                            {done, true},
		"complete before it was stamped":      {with(func(f *fleet) { f.oldTemplate, f.pods = true, []string{"old", "old"} }), false},
		"an old template, and no pod so far":  {with(func(f *fleet) { f.oldTemplate, f.pods = true, nil }), false},
		"a status from before the stamp":      {with(func(f *fleet) { f.unobserved = true }), false},
		"a replica that is not updated":       {with(func(f *fleet) { f.updated = 1 }), false},
		"a replica that is not ready":         {with(func(f *fleet) { f.isReady = 1 }), false},
		"an old pod that is terminating":      {beside("old terminating"), false},
		"an old pod that has yet to start":    {beside("old"), false},
		"an old pod on a lost node":           {beside("old Unknown"), false},
		"old pods that have finished":         {beside("old Failed", "old Succeeded"), true},
		"a new pod that is terminating":       {beside("new terminating"), true},
		"another workload's pod":              {beside("old unrelated"), true},
		"scaled to zero":                      {fleet{}, true},
		"scaled to zero, with a pod to go":    {fleet{pods: []string{"old terminating"}}, false},
		"scaled to zero, and not yet stamped": {fleet{oldTemplate: true}, false},
	} {
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				w := newWorld(t)
				old, current := w.template(), w.template()
				_, err := w.ensure(w.secret("old")).Stamp(ctx, &old, "db", "settings")
				must(t, err)
				res := w.ensure(w.secret("new"))
				_, err = res.Stamp(ctx, &current, "db", "settings")
				must(t, err)
				named := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: kind}, ObjectMeta: metav1.ObjectMeta{Name: w.name}}
				for _, workload := range []client.Object{w.launch(kind, c.fleet, old, current), named} {
					got, err := res.RolledOut(ctx, workload, "db", "settings")
					must(t, err)
					same(t, "RolledOut", c.want, got)
				}
			})
		}
	}
}

func TestRolledOutSaysWhatItCannotTell(t *testing.T) {
	w := newWorld(t)
	res := w.ensure(w.secret("on"))
	absent := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "absent"}}
	if done, err := res.RolledOut(ctx, absent, "db"); done || !apierrors.IsNotFound(err) {
		t.Errorf("for an absent workload: %t, %v", done, err)
	}
	errs := map[string]error{}
	_, errs["*v1.ConfigMap; pass a Deployment"] = res.RolledOut(ctx, w.owner, "db")
	_, errs["*v1.Deployment; pass a Deployment"] = res.RolledOut(ctx, (*appsv1.Deployment)(nil), "db")
	_, errs["not among the declared keys"] = res.RolledOut(ctx, absent, "db", "pasword")
	_, errs["the Result is empty"] = secretkit.Result{}.RolledOut(ctx, absent, "db")
	for cause, err := range errs {
		if err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got the error %v, want %q", err, cause)
		}
	}

	template := w.template()
	_, err := res.Stamp(ctx, &template, "db")
	must(t, err)
	workload := w.launch("Deployment", fleet{}, template, template)
	w.Live = getter(func(key client.ObjectKey, obj client.Object) error { return w.api.Get(ctx, key, obj) })
	done, err := res.RolledOut(ctx, workload, "db")
	fails(t, errors.ErrUnsupported, err)
	same(t, "RolledOut when the pods cannot be listed", false, done)
}

func TestUsedByPodsFindsEachKindOfReference(t *testing.T) {
	w := newWorld(t)
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	pod, csi := w.template(), named("csi")
	pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{named("pull")}
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "a", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "volume"}}},
		{Name: "b", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "driver", NodePublishSecretRef: &csi}}},
		{Name: "c", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: named("projected")}}},
		}}},
	}
	pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: named("all")}}}
	pod.Spec.InitContainers = []corev1.Container{{Name: "init", Image: "app", Env: []corev1.EnvVar{
		{Name: "A", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{LocalObjectReference: named("one"), Key: "a"}}},
	}}}
	w.startPod(pod, "terminating")
	finished := w.template()
	finished.Spec.ImagePullSecrets = []corev1.LocalObjectReference{named("finished")}
	w.startPod(finished, "Succeeded")

	for _, name := range []string{"pull", "volume", "csi", "projected", "all", "one", "finished", "other"} {
		used, err := w.UsedByPods(w.owner.Namespace)(ctx, name)
		must(t, err)
		same(t, name, name != "finished" && name != "other", used)
	}
	used, err := w.UsedByPods(w.owner.Namespace, client.MatchingLabels{"app": "other"})(ctx, "pull")
	must(t, err)
	same(t, "among other pods", false, used)
}
