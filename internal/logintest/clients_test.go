//go:build unix

package logintest

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const replicas = 2

func clientsDeployment(namespace string) *appsv1.Deployment {
	labels := map[string]string{"app": "shop"}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop"},
		Spec: appsv1.DeploymentSpec{
			Replicas: ptr.To[int32](replicas),
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{
					NodeName: "node", // A pod on no node is deleted at once, and never terminates.
					Containers: []corev1.Container{{Name: "shop", Image: "shop", EnvFrom: []corev1.EnvFromSource{{
						SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: secretName}},
					}}}},
				},
			},
		},
	}
}

// clients acts as the Deployment's controller and as the kubelet.
type clients struct {
	t         *testing.T
	api       client.Client
	namespace string
	server    postgres

	pods   []*pod   // oldest first
	uris   []string // each that a pod has started with, in order
	logins atomic.Int64
}

// A pod logs in without pause, with the URI that the Secret had when it started.
type pod struct {
	object      *corev1.Pod
	terminating bool
	// tried delivers a value after a login, if someone is waiting.
	tried chan struct{}
	stop  func()
}

// roll takes one step of a rolling update, and writes the status. It reports whether the rollout
// was complete already. An old pod goes on logging in while it terminates, when the status no
// longer counts it.
func (c *clients) roll() (complete bool) {
	d := clientsDeployment(c.namespace)
	must(c.t, c.api.Get(c.t.Context(), client.ObjectKeyFromObject(d), d))
	isCurrent := func(p *pod) bool { return maps.Equal(p.object.Annotations, d.Spec.Template.Annotations) }
	switch {
	case len(c.pods) > replicas && c.pods[0].terminating:
		c.pods[0].stop()
		must(c.t, c.api.Delete(c.t.Context(), c.pods[0].object, client.GracePeriodSeconds(0)))
		c.pods = c.pods[1:]
	case len(c.pods) > replicas:
		must(c.t, c.api.Delete(c.t.Context(), c.pods[0].object))
		c.pods[0].terminating = true
	case len(c.pods) < replicas || !isCurrent(c.pods[0]):
		c.start(d.Spec.Template)
	default:
		complete = true
	}

	status := appsv1.DeploymentStatus{ObservedGeneration: d.Generation}
	for _, p := range c.pods {
		if p.terminating {
			continue
		}
		status.Replicas++
		if isCurrent(p) {
			status.UpdatedReplicas++
		}
	}
	status.ReadyReplicas, status.AvailableReplicas = status.Replicas, status.Replicas
	d.Status = status
	must(c.t, c.api.Status().Update(c.t.Context(), d))
	return complete
}

func (c *clients) start(template corev1.PodTemplateSpec) {
	ctx := c.t.Context()
	object := &corev1.Pod{ObjectMeta: *template.ObjectMeta.DeepCopy(), Spec: *template.Spec.DeepCopy()}
	object.Namespace, object.GenerateName = c.namespace, "shop-"
	must(c.t, c.api.Create(ctx, object))
	var secret corev1.Secret
	must(c.t, c.api.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: secretName}, &secret))
	object.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	must(c.t, c.api.Status().Update(ctx, object))

	uri, name := string(secret.Data["uri"]), object.Name
	if !slices.Contains(c.uris, uri) {
		c.uris = append(c.uris, uri)
	}
	var stopped atomic.Bool
	var running sync.WaitGroup
	p := &pod{object: object, tried: make(chan struct{}), stop: func() { stopped.Store(true); running.Wait() }}
	running.Go(func() {
		for !stopped.Load() {
			if err := c.server.logIn(context.WithoutCancel(ctx), uri); err != nil {
				c.t.Errorf("pod %s failed to log in: %v", name, err)
			}
			c.logins.Add(1)
			select {
			case p.tried <- struct{}{}:
			default:
			}
		}
	})
	c.pods = append(c.pods, p)
}

// awaitLogins returns once each pod has made a whole login, so that no state goes untried on a
// busy machine.
func (c *clients) awaitLogins() {
	var waiting sync.WaitGroup
	for _, p := range c.pods {
		waiting.Go(func() {
			<-p.tried // This one may have begun before the call.
			<-p.tried
		})
	}
	waiting.Wait()
}

func (c *clients) stop() {
	for _, p := range c.pods {
		p.stop()
	}
}
