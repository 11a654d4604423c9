package clustertest

import (
	"flag"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/secretkit/secretkit/secrettest/controlplane"
)

var (
	long = flag.Bool("clusters.long", false, "run every kind of outage, each for at least half a minute")

	homePlane = controlplane.Shared{Options: controlplane.Options{Scheme: homeScheme(), CRDs: []string{"testdata"}}}
	edgePlane controlplane.Shared
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	defer homePlane.Stop()
	defer edgePlane.Stop()
	m.Run()
}

// A world is an operator at home, and a second cluster, the edge.
type world struct {
	t          *testing.T
	home, edge *controlplane.ControlPlane
	// namespace exists in both clusters, and shadow only at home.
	namespace, shadow string

	database               *database
	homeSweeps, edgeSweeps sweeps
	stopOperator           func()
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, home: homePlane.Get(t), edge: edgePlane.Get(t), database: &database{t: t, logins: map[string]*login{}}}
	w.namespace, w.shadow = w.home.Namespace(t), w.home.Namespace(t)
	w.must(w.edge.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.namespace}}))
	w.startOperator()
	return w
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) same(what string, want, got any) {
	w.t.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		w.t.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

// await gives up early if the database has failed the test.
func (w *world) await(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if w.t.Failed() || time.Now().After(deadline) {
			var apps AppList
			w.must(w.home.Client.List(w.t.Context(), &apps, client.InNamespace(w.namespace)))
			for _, app := range apps.Items {
				w.t.Logf("%s: accepted %s; %+v", app.Name, w.database.history(app.Name), app.Status)
			}
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// stop ends the process of the API server. The function that it returns starts another on the
// same port and the same etcd.
func (w *world) stop(plane *controlplane.ControlPlane) (start func()) {
	server := plane.Env.ControlPlane.APIServer
	w.must(server.Stop())
	start = sync.OnceFunc(func() { w.must(server.Start()) })
	w.t.Cleanup(start)
	return start
}

// suspend stops the API server from running. Its connections stay open, and new ones are accepted.
func (w *world) suspend(plane *controlplane.ControlPlane) (resume func()) {
	noted, err := os.ReadFile(plane.Env.ControlPlane.APIServer.Path + ".pid")
	w.must(err)
	pid, err := strconv.Atoi(strings.TrimSpace(string(noted)))
	w.must(err)
	w.must(syscall.Kill(pid, syscall.SIGSTOP))
	resume = sync.OnceFunc(func() { w.must(syscall.Kill(pid, syscall.SIGCONT)) })
	w.t.Cleanup(resume)
	return resume
}

func (w *world) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: w.namespace, Name: name}
}

func (w *world) read(plane *controlplane.ControlPlane, obj client.Object) {
	w.t.Helper()
	w.must(plane.Client.Get(w.t.Context(), client.ObjectKeyFromObject(obj), obj))
}

func (w *world) app(name string) *App {
	w.t.Helper()
	app := &App{ObjectMeta: w.meta(name)}
	w.read(w.home, app)
	return app
}

// edit always changes the generation.
func (w *world) edit(name string, change func(*AppSpec)) {
	w.t.Helper()
	app := w.app(name)
	patch := client.MergeFrom(app.DeepCopyObject().(*App))
	change(&app.Spec)
	app.Spec.Edits++
	w.must(w.home.Client.Patch(w.t.Context(), app, patch))
}

func (w *world) edgeSecret(name string) *corev1.Secret {
	w.t.Helper()
	secret := &corev1.Secret{ObjectMeta: w.meta(name)}
	w.read(w.edge, secret)
	return secret
}

// startPod does the work of the Deployment's controller and of a kubelet: it starts a ready pod
// with the stored password, and reports the rollout as complete. Earlier pods stay.
func (w *world) startPod(app string, number int) {
	w.t.Helper()
	ctx, clients := w.t.Context(), &appsv1.Deployment{ObjectMeta: w.meta(app)}
	w.read(w.edge, clients)
	pod := &corev1.Pod{ObjectMeta: clients.Spec.Template.ObjectMeta, Spec: clients.Spec.Template.Spec}
	pod.Namespace, pod.Name = w.namespace, podName(app, number)
	password := w.edgeSecret(app).Data["password"]
	w.same("the password of pod "+pod.Name, number, w.database.number(app, password))
	w.database.with(app, func(l *login) { l.pods[pod.Name] = string(password) })
	w.must(w.edge.Client.Create(ctx, pod))
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
	w.must(w.edge.Client.Status().Update(ctx, pod))
	clients.Status = appsv1.DeploymentStatus{ObservedGeneration: clients.Generation, Replicas: 1, UpdatedReplicas: 1, ReadyReplicas: 1, AvailableReplicas: 1}
	w.must(w.edge.Client.Status().Update(ctx, clients))
}

func (w *world) endPod(app string, number int) {
	w.t.Helper()
	w.database.with(app, func(l *login) { delete(l.pods, podName(app, number)) })
	w.must(w.edge.Client.Delete(w.t.Context(), &corev1.Pod{ObjectMeta: w.meta(podName(app, number))}))
}

func podName(app string, number int) string { return fmt.Sprint(app, "-", number) }
