package enginetest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/secretkit/secretkit"
)

// A fleet describes a workload in the terms that its three kinds share.
type fleet struct {
	oldTemplate, unobserved       bool
	want, total, updated, isReady int32
	// pods are "new" or "old", and then a phase, "terminating" or "unrelated". They run by default.
	pods []string
}

func (w *world) template() corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: pairs{"app": w.name}},
		Spec:       corev1.PodSpec{NodeName: "node", Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

// controlledBy returns the template as a workload's controller would complete it.
func controlledBy(template corev1.PodTemplateSpec, kind, name string) corev1.PodTemplateSpec {
	template = *template.DeepCopy()
	if kind == "Deployment" {
		kind, name = "ReplicaSet", name+"-7f9c"
		template.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = "7f9c"
	}
	group := "apps/v1"
	if kind == "Job" {
		group = "batch/v1"
	}
	template.OwnerReferences = []metav1.OwnerReference{{APIVersion: group, Kind: kind, Name: name, UID: "uid", Controller: ptr.To(true)}}
	return template
}

func (w *world) launch(kind string, f fleet, old, current corev1.PodTemplateSpec, edits ...func(client.Object)) client.Object {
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
			Status: appsv1.DeploymentStatus{ObservedGeneration: observed, Replicas: f.total, UpdatedReplicas: f.updated, ReadyReplicas: f.isReady, AvailableReplicas: f.isReady, UnavailableReplicas: f.want - f.isReady},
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
	for _, edit := range edits {
		edit(workload)
	}
	must(w.t, w.api.Create(ctx, workload.DeepCopyObject().(client.Object)))
	must(w.t, w.api.Status().Update(ctx, workload))
	for _, p := range f.pods {
		age, state, _ := strings.Cut(p, " ")
		w.startPod(controlledBy(map[string]corev1.PodTemplateSpec{"old": old, "new": current}[age], kind, w.name), cmp.Or(state, "Running"))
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
	case "Running", "Succeeded", "Failed", "Unknown":
		pod.Status.Phase = corev1.PodPhase(state)
		must(w.t, w.api.Status().Update(ctx, pod))
	}
}

func TestRolledOut(t *testing.T) {
	t.Parallel()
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
		"an old pod that has yet to start":    {beside("old Pending"), false},
		"a new pod that stays Pending":        {with(func(f *fleet) { f.isReady, f.pods = 1, []string{"new", "new Pending"} }), true},
		"one Pending, and one that crashes":   {with(func(f *fleet) { f.isReady, f.pods = 0, []string{"new", "new Pending"} }), false},
		"one Pending, and an old one running": {with(func(f *fleet) { f.isReady, f.pods = 1, []string{"new", "new Pending", "old"} }), false},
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

// stampedTwice returns a Result, and templates with an earlier stamp and with its own.
func (w *world) stampedTwice() (res secretkit.Result, old, current corev1.PodTemplateSpec) {
	old, current = w.template(), w.template()
	_, err := w.ensure(w.secret("old")).Stamp(ctx, &old, "db")
	must(w.t, err)
	res = w.ensure(w.secret("new"))
	_, err = res.Stamp(ctx, &current, "db")
	must(w.t, err)
	return res, old, current
}

func (w *world) rolledOut(res secretkit.Result, workload client.Object) bool {
	w.t.Helper()
	done, err := res.RolledOut(ctx, workload, "db")
	must(w.t, err)
	return done
}

func TestRolledOutTellsItsOwnPodsFromOthersThatMatch(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	for name, c := range map[string]struct {
		kind, suffix, state string // of the pod's workload, whose name is ours plus the suffix
		usesSecret, want    bool
	}{
		"a Job's pod":                        {"Job", "", "Running", true, true},
		"another Deployment's pod":           {"Deployment", "-canary", "Running", true, true},
		"another StatefulSet's pod":          {"StatefulSet", "-canary", "Running", false, true},
		"another's pod that is terminating":  {"Deployment", "-canary", "terminating", false, true},
		"an adopted ReplicaSet's last pod":   {"Deployment", "-renamed", "terminating", true, false},
		"an orphan that has yet to be taken": {"", "", "Running", false, false},
	} {
		for _, kind := range []string{"Deployment", "StatefulSet", "DaemonSet"} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				w := newWorld(t)
				res, old, current := w.stampedTwice()
				workload := w.launch(kind, fleet{want: 1, total: 1, updated: 1, isReady: 1, pods: []string{"new"}}, old, current)
				if c.kind != "" {
					old = controlledBy(old, c.kind, w.name+c.suffix)
				}
				if c.usesSecret {
					old.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: w.name}}
				}
				w.startPod(old, c.state)
				same(t, "RolledOut", c.want, w.rolledOut(res, workload))
			})
		}
	}
}

func TestRolledOutWaitsWhileAnOldPodCouldStillStart(t *testing.T) {
	t.Parallel()
	newWorld := worlds(t)
	pending := fleet{want: 2, total: 2, updated: 2, isReady: 1, pods: []string{"new", "new Pending"}}
	firstPending := fleet{want: 3, total: 1, updated: 1, pods: []string{"new Pending"}}
	wantsMore := func(d client.Object) { d.(*appsv1.Deployment).Status.UnavailableReplicas++ }
	partition := func(n int32) func(client.Object) {
		return func(obj client.Object) {
			s := obj.(*appsv1.StatefulSet)
			s.Spec.UpdateStrategy.RollingUpdate = &appsv1.RollingUpdateStatefulSetStrategy{Partition: &n}
			s.Status.CurrentRevision, s.Status.UpdateRevision = "old", "new"
		}
	}
	for name, c := range map[string]struct {
		kind string
		fleet
		edit func(client.Object)
		want bool
	}{
		"an old ReplicaSet lacks a pod":         {"Deployment", pending, wantsMore, false},
		"it lacks one, and the others are up":   {"Deployment", fleet{want: 1, total: 1, updated: 1, isReady: 1, pods: []string{"new"}}, wantsMore, false},
		"it has yet to be scaled to zero":       {"Deployment", fleet{}, wantsMore, false},
		"a partition keeps the old revision":    {"StatefulSet", pending, partition(1), false},
		"a Pending pod holds back the next one": {"StatefulSet", firstPending, partition(0), true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			res, old, current := w.stampedTwice()
			same(t, "RolledOut", c.want, w.rolledOut(res, w.launch(c.kind, c.fleet, old, current, c.edit)))
		})
	}
}

// inPagesOfOne returns a reader that gets one item for each list request.
func (w *world) inPagesOfOne() client.Reader {
	return interceptor.NewClient(w.api, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			return c.List(ctx, list, append(slices.Clone(opts), client.Limit(1))...)
		},
	})
}

func TestRolledOutReadsEveryPageOfPods(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	res, old, current := w.stampedTwice()
	workload := w.launch("Deployment", fleet{want: 1, total: 1, updated: 1, isReady: 1, pods: []string{"new"}}, old, current)
	old.Name = "the-last"
	w.startPod(old, "Running")
	w.Live = w.inPagesOfOne()
	same(t, "RolledOut", false, w.rolledOut(res, workload))
}

func TestRolledOutSaysWhatItCannotTell(t *testing.T) {
	t.Parallel()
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
	t.Parallel()
	w := newWorld(t)
	named := func(name string) corev1.LocalObjectReference { return corev1.LocalObjectReference{Name: name} }
	pod, csi := w.template(), named("csi")
	pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{named("pull")}
	pod.Spec.Volumes = []corev1.Volume{
		{Name: "a", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "volume"}}},
		{Name: "b", VolumeSource: corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{Driver: "driver", NodePublishSecretRef: &csi}}},
		{Name: "d", VolumeSource: corev1.VolumeSource{FlexVolume: &corev1.FlexVolumeSource{Driver: "driver", SecretRef: ptr.To(named("flex"))}}},
		{Name: "e", VolumeSource: corev1.VolumeSource{AzureFile: &corev1.AzureFileVolumeSource{SecretName: "azure", ShareName: "share"}}},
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

	for _, name := range []string{"pull", "volume", "csi", "flex", "azure", "projected", "all", "one", "finished", "other"} {
		used, err := w.UsedByPods(w.owner.Namespace)(ctx, name)
		must(t, err)
		same(t, name, name != "finished" && name != "other", used)
	}
	used, err := w.UsedByPods(w.owner.Namespace, client.MatchingLabels{"app": "other"})(ctx, "pull")
	must(t, err)
	same(t, "among other pods", false, used)
}
