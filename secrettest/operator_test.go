package secrettest_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

var manifests = []string{"testdata/app-crd.yaml", "testdata/app.yaml"}

// operatorOf runs a script under a manager, on the sample App.
func operatorOf(run script, options ...builder.ForOption) subject {
	return subject{Scheme: gallery.Scheme, Manifests: manifests, Schedules: 30, Setup: func(mgr manager.Manager) error {
		env := secrettest.EnvOf(mgr)
		return builder.ControllerManagedBy(mgr).For(&gallery.App{}, options...).
			Owns(&corev1.Secret{}).Owns(&appsv1.Deployment{}).Owns(&batchv1.Job{}).
			Complete(reconcile.AsReconciler(env.Client, scripted{env, run}))
	}}
}

// inBothModes runs a test on the script as a whole operator, and as a reconciler.
func inBothModes(t *testing.T, run script, test func(*testing.T, subject)) {
	t.Run("operator", func(t *testing.T) { test(t, operatorOf(run)) })
	t.Run("reconciler", func(t *testing.T) {
		test(t, with(operatorOf(run), func(s *subject) { s.Setup, s.New = nil, subjectOf(run).New }))
	})
}

func keepPassword(ctx context.Context, env secrettest.Env, app *gallery.App) error {
	_, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { password(app, secret) })
	return err
}

// findIn returns the findings of one schedule.
func findIn(t *testing.T, s subject, steps ...schedule.Step) []secrettest.Finding {
	t.Helper()
	found, err := secrettest.FindIn(t, s, steps...)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestOnlyTheManagerDecidesWhenToReconcile(t *testing.T) {
	long(t)
	copyLabel := func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { secret.Data["team"] = []byte("is " + app.Labels["example.com/team"]) })
		return err
	}
	expect(t, operatorOf(copyLabel), "")
	expect(t, operatorOf(copyLabel, builder.WithPredicates(predicate.GenerationChangedPredicate{})), secrettest.HistoryFree)
}

func TestEffortFollowsTheCountOfCalls(t *testing.T) {
	long(t)
	t.Parallel()
	of := func(run script) subject { return operatorOf(run) }
	effort := func(reads, schedules, budget int) secrettest.Effort {
		s := of(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			for range reads {
				if err := env.Client.Get(ctx, client.ObjectKeyFromObject(app), &gallery.App{}); err != nil {
					return client.IgnoreNotFound(err)
				}
			}
			return keepPassword(ctx, env, app)
		})
		s.Schedules = schedules
		effort, err := secrettest.EffortOf(t, s, budget)
		if err != nil {
			t.Fatal(err)
		}
		return effort
	}
	if few := effort(0, 0, 100); few.Faults < 20 || few.FaultsTried != few.Faults {
		t.Errorf("with few calls: %+v, want every single fault tried", few)
	}
	busy, asked := effort(300, 0, 12), effort(300, 12, 12)
	if busy.FaultsTried == 0 || busy.FaultsTried >= busy.Faults || busy.Schedules >= asked.Schedules {
		t.Errorf("with many calls: %+v, want some faults, and less than the %+v of Subject.Schedules", busy, asked)
	}
	of = subjectOf // A manager's queue may or may not merge two events that come at once.
	if first, again := effort(300, 0, 12), effort(300, 0, 12); again != first {
		t.Errorf("the same check made the efforts %+v and %+v", first, again)
	}
}

func TestOptionsReachTheManager(t *testing.T) {
	s := operatorOf(keepPassword)
	s.Options = func(options *manager.Options) {
		// None of these may take effect.
		options.LeaderElection, options.HealthProbeBindAddress, options.Metrics.BindAddress = true, "no address", "no address"
		options.Cache.ByObject = map[client.Object]cache.ByObject{&corev1.Secret{}: {Label: labels.SelectorFromSet(labels.Set{"app": "gallery"})}}
	}
	// The filter hides the operator's own Secret from it.
	if got := ofRule(findIn(t, s, schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Restart}), secrettest.Converges); got.ID != "converges:Secret/auth:refused" {
		t.Errorf("found %q, want the create that is refused for ever", got.ID)
	}
}

func TestClientsetsMeetFaults(t *testing.T) {
	long(t)
	inBothModes(t, func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, readErr := kubernetes.NewForConfigOrDie(env.Config).CoreV1().Secrets(app.Namespace).Get(ctx, "auth", metav1.GetOptions{})
		_, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) {
			if readErr != nil {
				secret.Data["password"] = []byte(rand.Text())
			}
		})
		return err
	}, func(t *testing.T, s subject) {
		s.Schedules = 100
		if got := expect(t, s, secrettest.Stable); !strings.Contains(got.String(), "its read of Secret shop/auth FAILS") {
			t.Errorf("the report has no failed read:\n%s", got)
		}
	})
}

func TestDiscoveryMeetsFaults(t *testing.T) {
	long(t)
	s := operatorOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		_, absent := kubernetes.NewForConfigOrDie(env.Config).ServerResourcesForGroupVersion("apps/v1")
		_, err := keep(ctx, env, app, "settings", func(secret *corev1.Secret) {
			once(secret, "apps", func() string { return fmt.Sprint(absent == nil) })
		})
		return err
	})
	if got := expect(t, s, secrettest.CrashSafe); !strings.Contains(got.String(), "its request for /apis/apps/v1 FAILS") {
		t.Errorf("the report has no failed request:\n%s", got)
	}
}

func TestEveryLoggerReachesNoLeak(t *testing.T) {
	for name, tell := range map[string]func(context.Context, secrettest.Env, string){
		"the context's": func(ctx context.Context, _ secrettest.Env, text string) { log.FromContext(ctx).Info(text) },
		"the global one": func(_ context.Context, _ secrettest.Env, text string) {
			log.Log.WithName("db").WithValues("password", text).V(1).Info("Synced")
		},
	} {
		s := operatorOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { password(app, secret) })
			tell(ctx, env, string(secret.Data["password"]))
			return err
		})
		if got := ofRule(findIn(t, s), secrettest.NoLeak); got.ID != "no-leak:Secret/auth:data.password:log" {
			t.Errorf("%s: found %q", name, got.ID)
		}
	}
}

func podTemplate(labels map[string]string) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: labels},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "example.com/app:1"}}},
	}
}

func deploy(ctx context.Context, env secrettest.Env, app *gallery.App, mutate func(*appsv1.Deployment)) (*appsv1.Deployment, error) {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, env.Client, d, func() error {
		if d.Spec.Selector == nil {
			d.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}
			d.Spec.Template = podTemplate(map[string]string{"app": "db"})
		}
		mutate(d)
		return controllerutil.SetControllerReference(app, d, gallery.Scheme)
	})
	return d, err
}

func TestWorkloadsRollOutAndJobsComplete(t *testing.T) {
	long(t)
	inBothModes(t, func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		if d, err := deploy(ctx, env, app, func(*appsv1.Deployment) {}); err != nil || d.Status.ReadyReplicas == 0 {
			return err
		}
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "migrate"}, Spec: batchv1.JobSpec{Template: podTemplate(nil)}}
		job.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
		_, err := controllerutil.CreateOrUpdate(ctx, env.Client, job, func() error { return own(app, job) })
		if err != nil || job.Status.Succeeded == 0 {
			return err
		}
		return keepPassword(ctx, env, app)
	}, func(t *testing.T, s subject) {
		s.Stable = []string{"password"}
		expect(t, s, "")
		s.Never = []secrettest.Action{secrettest.RollOut}
		if _, err := secrettest.FindIn(t, s); err == nil || !strings.Contains(err.Error(), "vacuous") {
			t.Errorf("without rollouts: got %v, want the check to be vacuous", err)
		}
	})
}

func TestAFinalizerMayWaitForAWorkloadThatNeverRollsOut(t *testing.T) {
	s := operatorOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		d, err := deploy(ctx, env, app, func(*appsv1.Deployment) {})
		switch {
		case err != nil:
			return err
		case app.DeletionTimestamp.IsZero():
			controllerutil.AddFinalizer(app, "example.com/drain")
		case d.Status.ReadyReplicas > 0:
			controllerutil.RemoveFinalizer(app, "example.com/drain")
		}
		return errors.Join(keepPassword(ctx, env, app), env.Client.Update(ctx, app))
	})
	s.Never = []secrettest.Action{secrettest.RollOut}
	if found := findIn(t, s); len(found) > 0 {
		t.Errorf("found %s", found)
	}
}

func TestFightsWithTheServerAreSeen(t *testing.T) {
	long(t)
	for name, tc := range map[string]struct {
		mutate func(*gallery.App, *appsv1.Deployment)
		want   string
	}{
		"over its defaults": {func(_ *gallery.App, d *appsv1.Deployment) {
			if want := podTemplate(nil).Spec; !equality.Semantic.DeepEqual(d.Spec.Template.Spec, want) {
				d.Spec.Template.Spec = want
				metav1.SetMetaDataAnnotation(&d.Spec.Template.ObjectMeta, "restart", rand.Text())
			}
		}, "converges:Deployment/<owner>:spec.template.metadata.annotations.restart"},
		"over an immutable field": {func(app *gallery.App, d *appsv1.Deployment) {
			d.Spec.Selector.MatchLabels["host"], d.Spec.Template.Labels["host"] = app.Spec.Host, app.Spec.Host
		}, "converges:Deployment/<owner>:refused"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothModes(t, func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
				_, err := deploy(ctx, env, app, func(d *appsv1.Deployment) { tc.mutate(app, d) })
				return errors.Join(err, keepPassword(ctx, env, app))
			}, func(t *testing.T, s subject) {
				if got := expect(t, s, secrettest.Converges); got.ID != tc.want {
					t.Errorf("found %q, want %q", got.ID, tc.want)
				}
			})
		})
	}
}

func TestAmbientKubeconfigLeadsToTheRun(t *testing.T) {
	var requests atomic.Int32
	usersCluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.Header().Set("Connection", "close") // A connection must not outlive the bubble that opened it.
	}))
	defer usersCluster.Close()
	kubeconfig := filepath.Join(t.TempDir(), "config")
	write(t, kubeconfig, fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "prod",
		"contexts": [{"name": "prod", "context": {"cluster": "prod"}}], "clusters": [{"name": "prod", "cluster": {"server": %q}}]}`, usersCluster.URL))
	t.Setenv("KUBECONFIG", kubeconfig)

	inBothModes(t, func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
		ambient, err := config.GetConfig()
		if err != nil {
			return err
		}
		c, err := client.New(ambient, client.Options{Scheme: gallery.Scheme})
		if err != nil {
			return err
		}
		return errors.Join(c.Get(ctx, client.ObjectKeyFromObject(app), &gallery.App{}), keepPassword(ctx, env, app))
	}, func(t *testing.T, s subject) {
		if found, err := secrettest.FindIn(t, s); err != nil || len(found) > 0 || requests.Load() > 0 {
			t.Errorf("the user's cluster got %d requests, and the check ended with %s, %v", requests.Load(), found, err)
		}
		if got := os.Getenv("KUBECONFIG"); got != kubeconfig {
			t.Errorf("afterwards KUBECONFIG is %q, want %q", got, kubeconfig)
		}
	})
}

func TestSetupMayUseTheTestsContext(t *testing.T) {
	s := operatorOf(keepPassword)
	setup := s.Setup
	s.Setup = func(mgr manager.Manager) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		return errors.Join(setup(mgr), mgr.GetFieldIndexer().IndexField(ctx, &gallery.App{}, "host", func(client.Object) []string { return nil }))
	}
	if found := findIn(t, s); len(found) > 0 {
		t.Errorf("found %s", found)
	}
}

func TestWaitingOnTheNetworkGetsAHint(t *testing.T) {
	long(t)
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	_, err = secrettest.FindIn(t, subjectOf(func(context.Context, secrettest.Env, *gallery.App) error {
		conn, err := net.Dial("tcp", silent.Addr().String())
		if err == nil {
			defer conn.Close()
			_, err = conn.Read(make([]byte, 1))
		}
		return reconcile.TerminalError(err)
	}))
	if err == nil || !strings.Contains(err.Error(), "waits on the network") || !strings.Contains(err.Error(), "RealTime") {
		t.Errorf("got %v, want the hint", err)
	}
}

// Before v0.25, stopping a manager whose queue has both a ready and a waiting item can deadlock.
func TestBusyManagersStop(t *testing.T) {
	s := with(operatorOf(nil), func(s *subject) {
		s.Setup = func(mgr manager.Manager) error {
			env := secrettest.EnvOf(mgr)
			return builder.ControllerManagedBy(mgr).For(&gallery.App{}).Owns(&corev1.Secret{}).
				Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
					_, err := reconcile.AsReconciler(env.Client, scripted{env, keepPassword}).Reconcile(ctx, request)
					return reconcile.Result{RequeueAfter: time.Second}, err
				}))
		}
		s.Manifests = append(s.Manifests[:2:2], filepath.Join(t.TempDir(), "more.yaml"))
		var more string
		for i := range 3 {
			more += fmt.Sprintf("---\n{apiVersion: gallery.example.com/v1, kind: App, metadata: {name: db, namespace: team%d}}\n", i)
		}
		write(t, s.Manifests[2], more)
	})
	var steps []schedule.Step
	for range 100 {
		steps = append(steps, schedule.Step{Op: schedule.Reconcile}, schedule.Step{Op: schedule.Restart})
	}
	if found := findIn(t, s, steps...); len(found) > 0 {
		t.Errorf("found %s", found)
	}
}

func TestAPredicateMayShareAMutexWithTheReconciler(t *testing.T) {
	s := with(operatorOf(nil), func(s *subject) {
		s.Setup = func(mgr manager.Manager) error {
			var mu sync.Mutex
			env := secrettest.EnvOf(mgr)
			informer, err := mgr.GetCache().GetInformer(context.Background(), &corev1.Secret{})
			if _, ok := informer.(toolscache.SharedIndexInformer); !ok {
				return errors.Join(err, fmt.Errorf("the informer is a %T", informer))
			}
			return builder.ControllerManagedBy(mgr).For(&gallery.App{}).Owns(&corev1.Secret{}).
				WithEventFilter(predicate.NewPredicateFuncs(func(client.Object) bool {
					mu.Lock()
					defer mu.Unlock()
					return true
				})).
				Complete(reconcile.AsReconciler(env.Client, scripted{env, func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
					mu.Lock()
					defer mu.Unlock()
					return errors.Join(keepPassword(ctx, env, app), keepPassword(ctx, env, app))
				}}))
		}
	})
	if found := findIn(t, s); len(found) > 0 {
		t.Errorf("found %s", found)
	}
}

func TestEnvOfAnotherManagerJustMakesTheCalls(t *testing.T) {
	mgr, err := manager.New(&rest.Config{Host: "http://127.0.0.1:1"}, manager.Options{Scheme: gallery.Scheme})
	if err != nil {
		t.Fatal(err)
	}
	errStore := errors.New("the store's own")
	if err := secrettest.EnvOf(mgr).WriteOutside(func() error { return errStore }); !errors.Is(err, errStore) {
		t.Errorf("got %v, want %v", err, errStore)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestAWatchMayListThroughACacheOfSomeNamespaces(t *testing.T) {
	s := exhibitNamed(t, "owner-only watch").operator(true)
	s.Schedules = 1
	s.Options = func(options *manager.Options) { options.Cache.DefaultNamespaces = map[string]cache.Config{"shop": {}} }
	expect(t, s, "")
}
