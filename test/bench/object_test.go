package main

import (
	"context"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/ownership"
)

func setPods(d *appsv1.Deployment) {
	labels := map[string]string{"app": d.Name}
	d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: labels}, labels
	if len(d.Spec.Template.Spec.Containers) == 0 {
		d.Spec.Template.Spec.Containers = make([]corev1.Container, 1)
	}
	c := &d.Spec.Template.Spec.Containers[0]
	c.Name, c.Image, c.Args = "app", "example.com/app:1", []string{"serve", "--port=8000"}
	c.Env = []corev1.EnvVar{{Name: "A", Value: "1"}, {Name: "B", Value: "2"}, {Name: "C", Value: "3"}}
	c.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: 8000, Protocol: corev1.ProtocolTCP}}
}

func BenchmarkIdleDeployment(b *testing.B) {
	r := newRig(b, 1, 0)
	writer := &secretkit.Writer{Client: r.cached, Live: r.live}
	opts := ownership.Options{Inherit: metadata.Filter{Labels: []string{"example.com/*"}}}
	for _, w := range []struct {
		name, object string
		keep         func(*appsv1.Deployment) (controllerutil.OperationResult, error)
	}{
		{"EnsureObject", "ours", func(d *appsv1.Deployment) (controllerutil.OperationResult, error) {
			return writer.EnsureObject(r.ctx, r.owner, d, opts, func() error { setPods(d); return nil })
		}},
		{"CreateOrUpdate", "peers", func(d *appsv1.Deployment) (controllerutil.OperationResult, error) {
			return controllerutil.CreateOrUpdate(r.ctx, r.cached, d, func() error {
				r.inherit(&d.ObjectMeta)
				setPods(d)
				return controllerutil.SetControllerReference(r.owner, d, r.cached.Scheme())
			})
		}},
	} {
		key := client.ObjectKey{Namespace: r.owner.Namespace, Name: w.object}
		keep := func() error {
			_, err := w.keep(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}})
			return err
		}
		must(b, keep())
		must(b, wait.PollUntilContextTimeout(r.ctx, time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
			return r.cached.Get(ctx, key, &appsv1.Deployment{}) == nil, nil
		}))
		b.Run(w.name, func(b *testing.B) { r.loop(b, keep) })
	}
}
