package main

import (
	"bytes"
	"context"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A node plays the scheduler and the kubelet for the database example. Kubernetes' own
// controllers make the pods. A server's pod is a real valkey-server, run with the pod's
// arguments. A client's pod keeps logging in with what it read when it started.
type node struct {
	*demo
	address string // of the server
	logins  *tally
	pods    map[types.UID]*runningPod

	// rejected is a password with which a client crashes at its start, before any login.
	rejected string
	// crashed names the last pod that did so.
	crashed string
	// stuck names a pod that works on when it is told to terminate.
	stuck string
}

type runningPod struct {
	stop func()
	// remount is nil for a client, which reads its files only once.
	remount         func()
	remountAt, goAt time.Time
}

func (s *demo) node() *node {
	kubeconfig := filepath.Join(s.dir, "admin-kubeconfig")
	s.must(os.WriteFile(kubeconfig, s.adminKubeconfig, 0o600))
	s.start("kube-controller-manager", "--kubeconfig="+kubeconfig, "--controllers=deployment,replicaset,statefulset",
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=1000")
	return &node{demo: s, address: s.freeAddress(), logins: &tally{}, pods: map[types.UID]*runningPod{}}
}

// await also runs the node's pods while it waits.
func (n *node) await(what string, done func() bool) {
	n.demo.await(what, func() bool {
		n.sync()
		return done()
	})
}

func (n *node) listPods() []corev1.Pod {
	var list corev1.PodList
	n.must(n.client.List(n.ctx, &list, client.InNamespace("shop")))
	return list.Items
}

func (n *node) sync() {
	soon := func() time.Time { return time.Now().Add(rand.N(500 * time.Millisecond)) }
	for _, pod := range n.listPods() {
		running := n.pods[pod.UID]
		switch {
		case pod.Name == n.stuck:
		case pod.DeletionTimestamp != nil && running != nil && running.goAt.IsZero():
			running.goAt = soon() // A terminating pod works on for a while.
		case pod.DeletionTimestamp != nil && (running == nil || time.Now().After(running.goAt)):
			if running != nil {
				running.stop()
			}
			delete(n.pods, pod.UID)
			n.must(client.IgnoreNotFound(n.client.Delete(n.ctx, &pod, client.GracePeriodSeconds(0))))
		case pod.Spec.NodeName == "":
			// If the pod has gone or is going, the next list shows it.
			_ = n.client.SubResource("binding").Create(n.ctx, &pod, &corev1.Binding{Target: corev1.ObjectReference{Kind: "Node", Name: "node"}})
		case running == nil:
			n.startPod(&pod)
		case running.remount != nil && time.Now().After(running.remountAt):
			running.remount()
			running.remountAt = soon()
		}
		if n.pods[pod.UID] != nil && readiness(&pod) != corev1.ConditionTrue && n.isListening() {
			n.setReadiness(&pod, corev1.ConditionTrue)
		}
	}
}

// readiness is empty for a pod that has not started.
func readiness(pod *corev1.Pod) corev1.ConditionStatus {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status
		}
	}
	return ""
}

func (n *node) setReadiness(pod *corev1.Pod, ready corev1.ConditionStatus) {
	if readiness(pod) == ready {
		return
	}
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
	_ = n.client.Status().Update(n.ctx, pod) // After a conflict, the next list has it again.
}

func (n *node) isListening() bool {
	conn, err := net.DialTimeout("tcp", n.address, timeout)
	return err == nil && conn.Close() == nil
}

// secret returns nil for one that is absent.
func (n *node) secret(name string) map[string][]byte {
	var secret corev1.Secret
	n.must(client.IgnoreNotFound(n.client.Get(n.ctx, client.ObjectKey{Namespace: "shop", Name: name}, &secret)))
	return secret.Data
}

// startPod does nothing while a Secret is absent, or for a client, while there is no server yet.
func (n *node) startPod(pod *corev1.Pod) {
	for _, v := range pod.Spec.Volumes {
		if n.secret(v.Secret.SecretName) == nil {
			return
		}
	}
	container := pod.Spec.Containers[0]
	if len(container.Env) == 0 {
		n.startServer(pod)
		return
	}
	ref := container.Env[0].ValueFrom.SecretKeyRef
	with := credentials{password: string(n.secret(ref.Name)[ref.Key]), files: n.secret(pod.Spec.Volumes[0].Secret.SecretName)}
	if with.password == "" || !n.isListening() {
		return
	}
	if with.password == n.rejected { // The next sync restarts it, and it reads the Secret again.
		n.crashed = pod.Name
		n.setReadiness(pod, corev1.ConditionFalse)
		return
	}
	ctx, cancel := context.WithCancel(n.ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for ctx.Err() == nil {
			n.logins.count(with.logIn(n.address))
			time.Sleep(20 * time.Millisecond)
		}
	}()
	n.pods[pod.UID] = &runningPod{stop: func() { cancel(); <-ended }}
}

func (n *node) startServer(pod *corev1.Pod) {
	container, root := pod.Spec.Containers[0], filepath.Join(n.dir, string(pod.UID))
	remount := func() {
		for i, mount := range container.VolumeMounts {
			n.mount(n.secret(pod.Spec.Volumes[i].Secret.SecretName), root, mount.MountPath)
		}
	}
	remount()
	host, port, err := net.SplitHostPort(n.address)
	n.must(err)
	args := container.Args[1:]
	for i, arg := range args {
		if strings.HasPrefix(arg, "/") {
			args[i] = root + arg
		}
	}
	program := container.Args[0]
	if _, err := exec.LookPath(program); err != nil {
		program = "redis-server"
	}
	server := n.start(program, append(args, "--tls-port", port, "--bind", host, "--dir", root, "--set-proc-title", "no")...)
	n.pods[pod.UID] = &runningPod{stop: server.stop, remount: remount}
}

// mount replaces all the files at once, by a link, as the kubelet does. root stands for the container's /.
func (n *node) mount(files map[string][]byte, root, path string) {
	path = root + path
	n.must(os.MkdirAll(filepath.Dir(path), 0o700))
	dir, err := os.MkdirTemp(filepath.Dir(path), "files")
	n.must(err)
	for name, content := range files {
		n.must(os.WriteFile(filepath.Join(dir, name), bytes.ReplaceAll(content, []byte(`"/`), []byte(`"`+root+"/")), 0o600))
	}
	n.must(os.Symlink(dir, dir+".link"))
	n.must(os.Rename(dir+".link", path))
}

func (n *node) stopPods() {
	for _, running := range n.pods {
		running.stop()
	}
}
