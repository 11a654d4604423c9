package sim_test

import (
	"context"
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/secretkit/secretkit/secrettest/sim"
)

func benchmarkObjects() []client.Object {
	name := metav1.ObjectMeta{Namespace: "shop", Name: "db"}
	pod := corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "db", Image: "db:1"}}}}
	for i := range 20 {
		pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("SETTING_", i), Value: "on"})
	}
	return []client.Object{
		&corev1.Secret{ObjectMeta: name, Data: map[string][]byte{"settings": make([]byte, 2048)}},
		&corev1.Service{ObjectMeta: name, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}}},
		&appsv1.Deployment{ObjectMeta: name, Spec: appsv1.DeploymentSpec{Template: pod}},
		&appsv1.StatefulSet{ObjectMeta: name, Spec: appsv1.StatefulSetSpec{Template: pod}},
		&Widget{ObjectMeta: name},
	}
}

// BenchmarkConfig builds a cluster, a client and an informer for each of five
// kinds, and waits until the informers have seen 100 writes.
func BenchmarkConfig(b *testing.B) {
	for name, contentType := range map[string]string{"json": "application/json", "negotiated": ""} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				writeAndWatch(b, contentType)
			}
		})
	}
}

func writeAndWatch(b *testing.B, contentType string) {
	const rounds = 20
	cluster, err := sim.New(sim.Options{Scheme: scheme})
	must(b, err)
	config := cluster.Config()
	config.ContentType = contentType
	c, err := client.New(config, client.Options{Scheme: scheme})
	must(b, err)
	informers, err := cache.New(config, cache.Options{Scheme: scheme, Mapper: c.RESTMapper()})
	must(b, err)
	ctx, cancel := context.WithCancel(b.Context())
	objects := benchmarkObjects()
	seen := make(chan struct{}, rounds*len(objects))
	for _, obj := range objects {
		informer, err := informers.GetInformer(ctx, obj)
		must(b, err)
		_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { seen <- struct{}{} },
			UpdateFunc: func(_, _ any) { seen <- struct{}{} },
		})
		must(b, err)
	}
	stopped := make(chan error)
	go func() { stopped <- informers.Start(ctx) }()
	for round := range rounds {
		for _, obj := range objects {
			obj.SetLabels(map[string]string{"round": fmt.Sprint(round)})
			if round == 0 {
				must(b, c.Create(ctx, obj))
			} else {
				must(b, c.Update(ctx, obj))
			}
		}
		for range objects {
			<-seen
		}
	}
	cancel()
	must(b, <-stopped)
}

// BenchmarkDiscovery maps five kinds with a new client on a new cluster.
func BenchmarkDiscovery(b *testing.B) {
	objects := benchmarkObjects()
	for b.Loop() {
		cluster, err := sim.New(sim.Options{Scheme: scheme})
		must(b, err)
		c := overHTTP(b, cluster)
		for _, obj := range objects {
			_, err := c.IsObjectNamespaced(obj)
			must(b, err)
		}
	}
}
