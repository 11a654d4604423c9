package sim_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/secrettest/sim"
)

// startManager runs a controller that keeps a Secret for each Widget, and
// watches Secrets by metadata only.
func startManager(t *testing.T, cluster *sim.Cluster, reconciles *atomic.Int64) {
	t.Helper()
	mgr, err := manager.New(cluster.Config(), manager.Options{
		Scheme:         scheme,
		Metrics:        metricsserver.Options{BindAddress: "0"},
		Controller:     config.Controller{SkipNameValidation: ptr.To(true)},
		Client:         client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}}}},
		LeaderElection: true, LeaderElectionID: "widgets", LeaderElectionNamespace: "system",
	})
	must(t, err)
	c := mgr.GetClient()
	must(t, builder.ControllerManagedBy(mgr).For(&Widget{}).Owns(&corev1.Secret{}, builder.OnlyMetadata).Complete(
		reconcile.AsReconciler(c, reconcile.ObjectReconciler[*Widget](widgetReconciler{c, reconciles}))))
	done := make(chan error)
	go func() { done <- mgr.Start(t.Context()) }()
	t.Cleanup(func() { must(t, <-done) })
}

type widgetReconciler struct {
	client     client.Client
	reconciles *atomic.Int64
}

func (r widgetReconciler) Reconcile(ctx context.Context, w *Widget) (reconcile.Result, error) {
	r.reconciles.Add(1)
	s := secret(w.Namespace, w.Name)
	_, err := controllerutil.CreateOrUpdate(ctx, r.client, s, func() error {
		s.Data = map[string][]byte{"size": fmt.Append(nil, w.Spec.Size)}
		return controllerutil.SetControllerReference(w, s, scheme)
	})
	if err != nil {
		return reconcile.Result{}, err
	}
	w.Status.Phase = "Ready"
	return reconcile.Result{}, r.client.Status().Update(ctx, w)
}

func TestManagerRunsOnConfig(t *testing.T) {
	// until waits for problem to return "".
	run := func(t *testing.T, until func(t *testing.T, problem func() string)) *atomic.Int64 {
		cluster := newCluster(t, sim.Options{})
		c, ctx := cluster.Client(), t.Context()
		w := &Widget{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "db"}, Spec: WidgetSpec{Size: 1}}
		must(t, c.Create(ctx, w))
		var reconciles atomic.Int64
		startManager(t, cluster, &reconciles)
		settled := func() string {
			s := &corev1.Secret{}
			must(t, client.IgnoreNotFound(c.Get(ctx, client.ObjectKeyFromObject(w), s)))
			must(t, c.Get(ctx, client.ObjectKeyFromObject(w), w))
			return cmp.Diff(fmt.Sprint("Ready ", w.Spec.Size), w.Status.Phase+" "+string(s.Data["size"]))
		}
		until(t, settled)
		edit := client.MergeFrom(w.DeepCopyObject().(*Widget))
		w.Spec.Size = 2
		must(t, c.Patch(ctx, w, edit))
		until(t, settled)
		must(t, c.Delete(ctx, secret("shop", "db")))
		until(t, settled)
		return &reconciles
	}
	t.Run("in real time", func(t *testing.T) { run(t, eventually) })
	t.Run("in a synctest bubble", func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			reconciles := run(t, func(t *testing.T, problem func() string) {
				time.Sleep(time.Minute)
				if p := problem(); p != "" {
					t.Fatal(p)
				}
			})
			before := reconciles.Load()
			time.Sleep(10 * time.Minute)
			if more := reconciles.Load() - before; more != 0 {
				t.Errorf("%d more reconciles, though the status writes change nothing", more)
			}
		})
	})
}

// watchSteps returns what a watch on team=a shows of a fixed series of writes.
func watchSteps(t *testing.T, c client.WithWatch, namespace, form string, opts func(start string) *metav1.ListOptions) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	in := func(name, team string) *corev1.Secret {
		s := secret(namespace, name)
		s.Labels = map[string]string{"team": team}
		return s
	}
	first, second := in("first", "a"), in("second", "a")
	must(t, c.Create(ctx, first))
	must(t, c.Create(ctx, second))
	w, err := c.Watch(ctx, listInForm(testKinds["Secret"], form), client.InNamespace(namespace),
		client.MatchingLabels{"team": "a"}, &client.ListOptions{Raw: opts(first.ResourceVersion)})
	must(t, err)
	defer w.Stop()

	var events []string
	readUntil := func(name string) {
		for e := range w.ResultChan() {
			obj, ok := e.Object.(client.Object)
			if !ok {
				t.Fatalf("the watch failed: %v", e.Object)
			}
			if e.Type == watch.Bookmark && obj.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "" {
				continue // a real server also sends bookmarks on a timer
			}
			events = append(events, fmt.Sprintf("%s %T %s %v %v", e.Type, obj, obj.GetName(), obj.GetLabels(), obj.GetAnnotations()))
			if obj.GetName() == name {
				return
			}
		}
		t.Fatalf("the watch ended after %q", events)
	}
	readUntil("second")
	must(t, c.Update(ctx, first)) // no change
	must(t, c.Create(ctx, in("other", "b")))
	must(t, c.Update(ctx, in("other", "a")))
	must(t, c.Update(ctx, in("first", "b")))
	second.Finalizers = []string{"example.com/hold"}
	must(t, c.Update(ctx, second))
	must(t, c.Delete(ctx, second))
	must(t, c.Update(ctx, in("second", "a")))
	must(t, c.Create(ctx, in("last", "a")))
	readUntil("last")
	return events
}

func TestWatchMatchesTheRealServer(t *testing.T) {
	for name, opts := range map[string]func(string) *metav1.ListOptions{
		"from the start": func(string) *metav1.ListOptions { return &metav1.ListOptions{} },
		"from a version": func(start string) *metav1.ListOptions { return &metav1.ListOptions{ResourceVersion: start} },
		"as a watch-list": func(string) *metav1.ListOptions {
			return &metav1.ListOptions{SendInitialEvents: ptr.To(true), AllowWatchBookmarks: true, ResourceVersionMatch: metav1.ResourceVersionMatchNotOlderThan}
		},
	} {
		for _, form := range []string{"typed", "unstructured", "metadata"} {
			t.Run(name+", "+form, func(t *testing.T) {
				plane := still.Get(t)
				want := watchSteps(t, plane.Client, plane.Namespace(t), form, opts)
				for side, c := range map[string]client.WithWatch{
					"Client":   newCluster(t, sim.Options{}).Client(),
					"Config":   overHTTP(t, newCluster(t, sim.Options{})),
					"protobuf": overProtobuf(t, newCluster(t, sim.Options{})),
				} {
					if d := cmp.Diff(want, watchSteps(t, c, "shop", form, opts)); d != "" {
						t.Errorf("events (-real +%s):\n%s", side, d)
					}
				}
			})
		}
	}
}

func TestMapperAndDiscoveryMatchTheRealServer(t *testing.T) {
	_, lists, err := discovery.NewDiscoveryClientForConfigOrDie(still.Get(t).Config).ServerGroupsAndResources()
	must(t, err)
	cluster := newCluster(t, sim.Options{})
	for side, mapper := range map[string]meta.RESTMapper{"Client": cluster.Client().RESTMapper(), "Config": overHTTP(t, cluster).RESTMapper()} {
		compared := 0
		for _, list := range lists {
			for _, r := range list.APIResources {
				gvk := schema.FromAPIVersionAndKind(list.GroupVersion, r.Kind)
				if strings.Contains(r.Name, "/") || !scheme.Recognizes(gvk.GroupVersion().WithKind(r.Kind+"List")) && gvk.Group != exampleV1.Group {
					continue
				}
				compared++
				m, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
				must(t, err)
				if m.Resource.Resource != r.Name || (m.Scope.Name() == meta.RESTScopeNameNamespace) != r.Namespaced {
					t.Errorf("%s maps %s to %s in scope %s; the real server has %s, namespaced: %t", side, gvk, m.Resource.Resource, m.Scope.Name(), r.Name, r.Namespaced)
				}
				if list, err := mapper.RESTMapping(schema.GroupKind{Group: gvk.Group, Kind: r.Kind + "List"}, gvk.Version); err != nil || list.Scope != m.Scope {
					t.Errorf("%s: the list of %s has the mapping %v, %v", side, gvk, list, err)
				}
				if back, err := mapper.KindFor(m.Resource); back != gvk {
					t.Errorf("%s: KindFor(%s) = %s, %v", side, m.Resource, back, err)
				}
			}
		}
		if compared < 40 {
			t.Errorf("compared only %d kinds", compared)
		}
		if m, err := mapper.RESTMapping(schema.GroupKind{Group: "apps", Kind: "Deployment"}); err != nil || m.Resource.Version != "v1" {
			t.Errorf("%s: the preferred Deployment is %v, %v; want v1", side, m, err)
		}
		if _, err := mapper.RESTMapping(schema.GroupKind{Group: "example.net", Kind: "Unknown"}, "v1"); !meta.IsNoMatchError(err) {
			t.Errorf("%s: an unknown kind gives %v, want no match", side, err)
		}
	}
}

func TestClientsetSendsProtobuf(t *testing.T) {
	cfg := newCluster(t, sim.Options{}).Config()
	cfg.ContentType = runtime.ContentTypeProtobuf
	secrets := kubernetes.NewForConfigOrDie(cfg).CoreV1().Secrets("shop")
	s := secret("", "db")
	s.StringData = map[string]string{"user": "app"}
	s, err := secrets.Create(t.Context(), s, metav1.CreateOptions{})
	must(t, err)
	if string(s.Data["user"]) != "app" || s.Namespace != "shop" {
		t.Errorf("created %v", s)
	}
	if err := secrets.Delete(t.Context(), "db", *metav1.NewPreconditionDeleteOptions("other")); !apierrors.IsConflict(err) {
		t.Errorf("delete with another UID = %v, want Conflict", err)
	}
	must(t, secrets.Delete(t.Context(), "db", *metav1.NewPreconditionDeleteOptions(string(s.UID))))
}
