package trace_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/internal/harness/state"
	"github.com/secretkit/secretkit/internal/harness/trace"
)

func TestPodHasWhatItReadWhenItStarted(t *testing.T) {
	secret := func(name string, pairs ...string) client.Object {
		s := &corev1.Secret{TypeMeta: metav1.TypeMeta{Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{}}
		for i := 0; i < len(pairs); i += 2 {
			s.Data[pairs[i]] = []byte(pairs[i+1])
		}
		return s
	}
	pod := func(parts ...func(*corev1.Pod)) client.Object {
		p := &corev1.Pod{TypeMeta: metav1.TypeMeta{Kind: "Pod"}, Spec: corev1.PodSpec{Containers: make([]corev1.Container, 1)}}
		for _, part := range parts {
			part(p)
		}
		return p
	}
	env := func(name, key string, optional bool) func(*corev1.Pod) {
		ref := &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key, Optional: ptr.To(optional)}
		return func(p *corev1.Pod) {
			p.Spec.Containers[0].Env = append(p.Spec.Containers[0].Env, corev1.EnvVar{ValueFrom: &corev1.EnvVarSource{SecretKeyRef: ref}})
		}
	}
	volume := func(source corev1.VolumeSource) func(*corev1.Pod) {
		return func(p *corev1.Pod) { p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{VolumeSource: source}) }
	}
	db, onlyA := corev1.LocalObjectReference{Name: "db"}, []corev1.KeyToPath{{Key: "a", Path: "file"}}
	readsA, mounts := env("db", "a", false), volume(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db"}})
	first, second := secret("db", "a", "1", "b", "1"), secret("db", "a", "2", "b", "2")

	type want = map[string]string
	for name, tc := range map[string]struct {
		writes []client.Object
		want   want // nil if the pod is not running
	}{
		"env": {[]client.Object{first, pod(readsA), second}, want{"data.a": "1"}},
		"envFrom of an init container": {[]client.Object{first, pod(func(p *corev1.Pod) {
			p.Spec.InitContainers = []corev1.Container{{EnvFrom: []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: db}}}}}
		})}, want{"data.a": "1", "data.b": "1"}},
		"a volume": {[]client.Object{first, pod(mounts), second}, want{"data.a": "1 mounted", "data.b": "1 mounted"}},
		"a volume with items": {
			[]client.Object{first, pod(volume(corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: "db", Items: onlyA}}))}, want{"data.a": "1 mounted"},
		},
		"a projected volume": {[]client.Object{first, pod(volume(corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{
			Sources: []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{LocalObjectReference: db, Items: onlyA}}},
		}}))}, want{"data.a": "1 mounted"}},
		"env and a volume":            {[]client.Object{first, pod(readsA, mounts)}, want{"data.a": "1", "data.b": "1 mounted"}},
		"only a pull secret":          {[]client.Object{first, pod(func(p *corev1.Pod) { p.Spec.ImagePullSecrets = []corev1.LocalObjectReference{db} })}, want{}},
		"the Secret is missing":       {[]client.Object{pod(mounts)}, nil},
		"the Secret comes late":       {[]client.Object{pod(readsA), first, second}, want{"data.a": "1"}},
		"the key comes late":          {[]client.Object{secret("db", "b", "0"), pod(readsA), second}, want{"data.a": "2"}},
		"another Secret comes late":   {[]client.Object{first, pod(mounts, env("other", "c", false)), second, secret("other", "c", "3")}, want{"data.a": "2 mounted", "data.b": "2 mounted", "data.c": "3"}},
		"an optional key comes late":  {[]client.Object{pod(env("db", "a", true)), first}, want{}},
		"the pod's status changes":    {[]client.Object{first, pod(readsA), second, pod(readsA, func(p *corev1.Pod) { p.Status.Phase = corev1.PodRunning })}, want{"data.a": "1"}},
		"the pod has finished":        {[]client.Object{first, pod(readsA), pod(readsA, func(p *corev1.Pod) { p.Status.Phase = corev1.PodSucceeded }), second}, nil},
		"a new pod has the same name": {[]client.Object{first, pod(readsA), second, pod(readsA, func(p *corev1.Pod) { p.UID = "new" })}, want{"data.a": "2"}},
	} {
		var world trace.World
		flat, uids := map[state.ID]state.Object{}, map[state.ID]types.UID{}
		for _, obj := range tc.writes {
			next := state.Flatten(obj)
			world.Apply(trace.Write{ID: next.ID, Diff: state.Between(flat[next.ID], next), Replaced: uids[next.ID] != obj.GetUID()})
			flat[next.ID], uids[next.ID] = next, obj.GetUID()
		}
		var got want
		for _, loaded := range world.Pods {
			got = want{}
			for p, value := range loaded {
				got[p.Field] = value.Text + map[bool]string{true: " mounted"}[value.Mounted]
			}
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if world.Apply(trace.Write{ID: state.ID{Kind: "Pod"}, Gone: true}); len(world.Pods) > 0 {
			t.Errorf("%s: a deleted pod still runs", name)
		}
	}
}
