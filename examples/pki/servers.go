package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
)

const port = 5432

// podNames returns the pods that need a certificate: those that the spec asks for, and those that
// are being scaled away. The StatefulSet's status changes when one is gone, which enqueues c.
func (r *Reconciler) podNames(ctx context.Context, c *Cluster) (names []string, _ error) {
	var pods corev1.PodList
	if err := r.Live.List(ctx, &pods, client.InNamespace(c.Namespace), client.MatchingLabels(c.podLabels())); err != nil {
		return nil, fmt.Errorf("listing the pods: %w", err)
	}
	for i := range int32(maxReplicas) {
		name := fmt.Sprintf("%s-%d", c.Name, i)
		if i < c.Spec.Replicas || slices.ContainsFunc(pods.Items, func(pod corev1.Pod) bool { return pod.Name == name }) {
			names = append(names, name)
		}
	}
	return names, nil
}

// ensureServers writes the headless Service and the StatefulSet.
func (r *Reconciler) ensureServers(ctx context.Context, c *Cluster, tls, auth secretkit.Result) (*appsv1.StatefulSet, error) {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: c.Name}}
	_, serviceErr := r.EnsureObject(ctx, c, service, ownership.Options{}, func() error {
		service.Spec.ClusterIP = corev1.ClusterIPNone
		service.Spec.Selector = c.podLabels()
		service.Spec.Ports = []corev1.ServicePort{{Name: "sql", Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port)}}
		return nil
	})
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: c.Name}}
	_, setErr := r.EnsureObject(ctx, c, set, ownership.Options{}, func() error {
		if set.ResourceVersion == "" { // Set the spec only on create, to keep the API server's defaults.
			set.Spec = appsv1.StatefulSetSpec{
				ServiceName: c.Name, Selector: &metav1.LabelSelector{MatchLabels: c.podLabels()},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: c.podLabels()}, Spec: serverPod(tls.Name, auth.Name)},
			}
		}
		set.Spec.Replicas = new(c.Spec.Replicas)
		set.Spec.Template.Spec.Containers[0].Image = c.Spec.Image
		_, tlsErr := tls.Stamp(ctx, &set.Spec.Template, "tls", stampedKeys(c)...)
		_, authErr := auth.Stamp(ctx, &set.Spec.Template, "auth")
		return errors.Join(tlsErr, authErr)
	})
	return set, errors.Join(serviceErr, setErr)
}

// serverPod mounts the password's hash, and not the password. A server finds its own certificate
// by its host name, which is the pod's name.
func serverPod(tls, auth string) corev1.PodSpec {
	items := []corev1.KeyToPath{{Key: signingKey, Path: signingKey}, {Key: publicKeys, Path: publicKeys}, {Key: hashKey, Path: hashKey}}
	return corev1.PodSpec{
		Volumes: []corev1.Volume{
			{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: tls}}},
			{Name: "auth", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: auth, Items: items}}},
		},
		Containers: []corev1.Container{{
			Name:           "server",
			VolumeMounts:   []corev1.VolumeMount{{Name: "tls", MountPath: "/etc/db/tls"}, {Name: "auth", MountPath: "/etc/db/auth"}},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}},
		}},
	}
}
