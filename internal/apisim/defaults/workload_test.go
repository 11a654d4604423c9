package defaults_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/apisim/defaults"
)

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func drawPodSpec(t *rapid.T) corev1.PodSpec {
	return corev1.PodSpec{
		HostNetwork:                   rapid.Bool().Draw(t, "host network"),
		RestartPolicy:                 oneOf(t, "restart", "", corev1.RestartPolicyNever),
		DeprecatedServiceAccount:      oneOf(t, "account", "", "app"),
		TerminationGracePeriodSeconds: rapid.Ptr(rapid.Int64Range(0, 1), true).Draw(t, "grace"),
		Volumes:                       []corev1.Volume{{VolumeSource: oneOf(t, "volume", corev1.VolumeSource{}, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{}})}},
		Containers: []corev1.Container{{
			Image:          oneOf(t, "image", "db", "db:1", "registry:5000/db"),
			Ports:          []corev1.ContainerPort{{ContainerPort: 80, Protocol: oneOf(t, "protocol", "", corev1.ProtocolUDP)}},
			ReadinessProbe: oneOf(t, "probe", nil, &corev1.Probe{PeriodSeconds: 2}),
			Resources:      corev1.ResourceRequirements{Limits: corev1.ResourceList{"cpu": resource.MustParse(oneOf(t, "cpu", "1", "250m"))}},
		}},
	}
}

// drawObjects returns a Service, a Pod, and each kind that holds a pod template.
func drawObjects(t *rapid.T) []client.Object {
	template := corev1.PodTemplateSpec{Spec: drawPodSpec(t)}
	count := rapid.Ptr(rapid.Int32Range(0, 2), true).Draw(t, "count")
	job := batchv1.JobSpec{Template: template, Parallelism: count}
	return []client.Object{
		&corev1.Service{Spec: corev1.ServiceSpec{
			Type:            oneOf(t, "type", "", corev1.ServiceTypeLoadBalancer, corev1.ServiceTypeExternalName),
			SessionAffinity: oneOf(t, "affinity", "", corev1.ServiceAffinityClientIP),
			ExternalIPs:     oneOf(t, "external IPs", nil, []string{"192.0.2.1"}),
		}},
		&corev1.Pod{Spec: template.Spec},
		&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: template, Replicas: count}},
		&appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{Template: template, Replicas: count}},
		&appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Template: template, Replicas: count}},
		&appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: template}},
		&batchv1.Job{Spec: job},
		&batchv1.CronJob{Spec: batchv1.CronJobSpec{JobTemplate: batchv1.JobTemplateSpec{Spec: job}}},
	}
}

func defaulted[T client.Object](obj T) T {
	obj = obj.DeepCopyObject().(T)
	defaults.Set(obj)
	return obj
}

// fieldsOf returns the scalars that obj sets, by their paths.
func fieldsOf(t *rapid.T, obj client.Object) map[string]any {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		t.Fatal(err)
	}
	fields := map[string]any{}
	var add func(path string, value any)
	add = func(path string, value any) {
		switch value := value.(type) {
		case nil:
		case map[string]any:
			for key, member := range value {
				add(path+"."+key, member)
			}
		case []any:
			for i, item := range value {
				add(fmt.Sprintf("%s[%d]", path, i), item)
			}
		default:
			fields[path] = value
		}
	}
	add("", content)
	return fields
}

// Otherwise an operator that writes back what it has read would never settle.
func TestDefaultingWhatWasReadChangesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, obj := range drawObjects(t) {
			once := defaulted(obj)
			body, err := json.Marshal(once)
			if err != nil {
				t.Fatal(err)
			}
			read := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(client.Object)
			if err := json.Unmarshal(body, read); err != nil {
				t.Fatal(err)
			}
			if d := cmp.Diff(fieldsOf(t, once), fieldsOf(t, defaulted(read))); d != "" {
				t.Fatalf("%T (-defaulted once +twice):\n%s", obj, d)
			}
		}
	})
}

func TestDefaultingKeepsWhatWasSet(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		for _, obj := range drawObjects(t) {
			after := fieldsOf(t, defaulted(obj))
			for path, value := range fieldsOf(t, obj) {
				if after[path] != value {
					t.Fatalf("%s of a %T changes from %v to %v", path, obj, value, after[path])
				}
			}
		}
	})
}

func TestAPodIsTheSameFromATemplateAsOnItsOwn(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		spec := drawPodSpec(t)
		template := defaulted(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}).Spec.Template
		if d := cmp.Diff(defaulted(&corev1.Pod{Spec: spec}), defaulted(&corev1.Pod{Spec: template.Spec})); d != "" {
			t.Fatalf("pod (-on its own +from a template):\n%s", d)
		}
	})
}
