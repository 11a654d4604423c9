package main

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/secretkit/secretkit/ownership"
)

const (
	port    = 6379
	confDir = "/etc/valkey/conf"
	tlsDir  = "/etc/valkey/tls"
)

// ensureServer runs Valkey. Its pod has no rollout annotation, because every login would fail
// during a restart. The operator reconfigures the running server instead.
func (p *pass) ensureServer(ctx context.Context) error {
	meta := metav1.ObjectMeta{Namespace: p.db.Namespace, Name: p.db.Name}
	pods := map[string]string{serverLabel: p.db.Name}
	service := &corev1.Service{ObjectMeta: meta}
	set := &appsv1.StatefulSet{ObjectMeta: meta}
	_, serviceErr := p.Secrets.EnsureObject(ctx, p.db, service, ownership.Options{}, func() error {
		service.Spec.Selector = pods
		service.Spec.Ports = []corev1.ServicePort{{Name: "valkey", Protocol: corev1.ProtocolTCP, Port: port, TargetPort: intstr.FromInt32(port)}}
		return nil
	})
	_, setErr := p.Secrets.EnsureObject(ctx, p.db, set, ownership.Options{}, func() error {
		if set.ResourceVersion == "" { // Set the spec only on create, to keep the API server's defaults.
			set.Spec = appsv1.StatefulSetSpec{
				ServiceName: p.db.Name, Selector: &metav1.LabelSelector{MatchLabels: pods},
				Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pods}, Spec: serverPod(p.db)},
			}
		}
		set.Spec.Template.Spec.Containers[0].Image = p.db.Spec.Image
		return nil
	})
	p.serverIsReady = set.Status.ReadyReplicas > 0
	return errors.Join(serviceErr, setErr)
}

func serverPod(db *Database) corev1.PodSpec {
	volume := func(role string) corev1.Volume {
		return corev1.Volume{Name: role, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: db.secretName(role)}}}
	}
	return corev1.PodSpec{
		Volumes: []corev1.Volume{volume("server-tls"), volume("server")},
		Containers: []corev1.Container{{
			Name:           "valkey",
			Args:           []string{"valkey-server", confDir + "/" + confFile},
			VolumeMounts:   []corev1.VolumeMount{{Name: "server-tls", MountPath: tlsDir}, {Name: "server", MountPath: confDir}},
			ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(port)}}},
		}},
	}
}
