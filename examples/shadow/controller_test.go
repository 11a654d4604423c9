package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/secrettest/controlplane"
)

const (
	ownNamespace    = "shadow-system"
	sharedNamespace = "shadow-shared"
	minAge          = time.Hour
)

var shared = controlplane.Shared{Options: controlplane.Options{Scheme: newScheme(), CRDs: []string{"config/crd.yaml"}, GarbageCollector: true}}

func TestMain(m *testing.M) {
	if os.Getenv("RUN_OPERATOR") != "" {
		main()
		return
	}
	ctrl.SetLogger(logr.Discard())
	defer shared.Stop()
	defer second.Stop()
	m.Run()
}

// A testCluster is the control plane as one test sees it: with no App and no Secret.
type testCluster struct {
	*testing.T
	client.Client
	plane  *controlplane.ControlPlane
	role   *rest.Config
	tenant string
	flags  settings
}

var deployOnce sync.Once

func newCluster(t *testing.T) *testCluster {
	plane := shared.Get(t)
	deployOnce.Do(func() { plane.Create(t, "", "config/deploy.yaml") })
	c := &testCluster{T: t, Client: plane.Client, plane: plane, role: plane.AsRole(t, "config/role.yaml"), tenant: plane.Namespace(t)}
	c.flags = settings{namespace: ownNamespace, sharedNamespace: sharedNamespace, minAge: minAge, interval: time.Millisecond}
	var apps AppList
	c.must(c.List(t.Context(), &apps))
	for _, app := range apps.Items {
		c.must(client.IgnoreNotFound(c.Delete(t.Context(), &app)))
		c.removeFinalizers(&app)
	}
	c.must(c.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(ownNamespace)))
	c.must(c.DeleteAllOf(t.Context(), &corev1.Secret{}, client.InNamespace(sharedNamespace)))
	return c
}

func (c *testCluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *testCluster) equal(what string, got, want any) {
	c.Helper()
	if d := cmp.Diff(want, got, cmpopts.EquateEmpty()); d != "" {
		c.Fatalf("%s (-want +got):\n%s", what, d)
	}
}

func (c *testCluster) eventually(what string, done func() bool) {
	c.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.Fatalf("timed out waiting until %s", what)
		}
	}
}

func (c *testCluster) exists(obj client.Object) bool {
	err := c.Get(c.Context(), client.ObjectKeyFromObject(obj), obj)
	c.must(client.IgnoreNotFound(err))
	return !apierrors.IsNotFound(err)
}

func (c *testCluster) awaitGone(obj client.Object) {
	c.Helper()
	c.eventually(obj.GetName()+" is gone", func() bool { return !c.exists(obj) })
}

func (c *testCluster) patch(obj client.Object, mergePatch string) {
	c.Helper()
	c.must(c.Patch(c.Context(), obj, client.RawPatch(types.MergePatchType, []byte(mergePatch))))
}

func (c *testCluster) removeFinalizers(app *App) {
	c.must(client.IgnoreNotFound(c.Patch(c.Context(), app, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`)))))
}

// app creates an App, and returns it with its shadow Secret.
func (c *testCluster) app(namespace, name string) (*App, *corev1.Secret) {
	c.Helper()
	app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: AppSpec{Username: "user"}}
	c.must(c.Create(c.Context(), app))
	return app, c.awaitReady(app)
}

func (c *testCluster) awaitReady(app *App) *corev1.Secret {
	c.Helper()
	secret := &corev1.Secret{}
	c.eventually(app.Name+" is ready", func() bool {
		c.must(c.Get(c.Context(), client.ObjectKeyFromObject(app), app))
		ready := meta.FindStatusCondition(app.Status.Conditions, "Ready")
		secret.Namespace, secret.Name = ownNamespace, app.Status.SecretName
		return ready != nil && ready.Status == metav1.ConditionTrue && ready.ObservedGeneration == app.Generation && c.exists(secret)
	})
	return secret
}

// awaitReason waits until the Ready condition has this reason for the current spec, and returns its message.
func (c *testCluster) awaitReason(app *App, reason string) string {
	c.Helper()
	var ready *metav1.Condition
	c.eventually(app.Name+" reports "+reason, func() bool {
		c.must(c.Get(c.Context(), client.ObjectKeyFromObject(app), app))
		ready = meta.FindStatusCondition(app.Status.Conditions, "Ready")
		return ready != nil && ready.Reason == reason && ready.ObservedGeneration == app.Generation
	})
	return ready.Message
}

// awaitData waits until the Secret has exactly this data, and reads it.
func (c *testCluster) awaitData(secret *corev1.Secret, want map[string][]byte) {
	c.Helper()
	c.eventually(secret.Name+" has the right data", func() bool { return c.exists(secret) && cmp.Equal(secret.Data, want) })
}

func secretAt(namespace, name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func (c *testCluster) wantSecrets(want ...*corev1.Secret) {
	c.Helper()
	var list corev1.SecretList
	c.must(c.List(c.Context(), &list, client.InNamespace(ownNamespace)))
	got, wanted := map[string]string{}, map[string]string{}
	for _, secret := range list.Items {
		got[secret.Name] = secret.ResourceVersion
	}
	for _, secret := range want {
		wanted[secret.Name] = secret.ResourceVersion
	}
	c.equal("Secrets and their versions", got, wanted)
}

// An operator runs under exactly config/role.yaml. It sweeps when the test says so.
type operator struct {
	stop func()
	// breakCleanUp fails the deletes that a reconcile makes, and not the sweeper's.
	breakCleanUp atomic.Bool
	failures     atomic.Int32

	elapsed  atomic.Int64
	sweepers []steppedSweeper // the home cluster's first
}

type steppedSweeper struct {
	proceed chan struct{}
	reports chan ownership.Report
}

type flakyClient struct {
	client.Client
	op *operator
}

func (f flakyClient) Delete(ctx context.Context, obj client.Object, opts ...client.DeleteOption) error {
	if f.op.breakCleanUp.Load() && controller.ReconcileIDFromContext(ctx) != "" {
		f.op.failures.Add(1)
		return errors.New("injected")
	}
	return f.Client.Delete(ctx, obj, opts...)
}

func testOptions() ctrl.Options {
	options, again := ctrl.Options{}, true
	options.Metrics.BindAddress, options.Controller.SkipNameValidation = "0", &again
	return options
}

// start returns after the operator's first sweep of each cluster.
func (c *testCluster) start() *operator {
	ctx, cancel := context.WithCancel(c.Context())
	op, options := &operator{}, testOptions()
	options.NewClient = func(config *rest.Config, opts client.Options) (client.Client, error) {
		inner, err := client.New(config, opts)
		return flakyClient{inner, op}, err
	}
	mgr, sweepers, err := newManager(ctx, c.role, options, c.flags)
	c.must(err)
	for _, sweeper := range sweepers {
		stepped := steppedSweeper{make(chan struct{}), make(chan ownership.Report, 2)}
		op.sweepers = append(op.sweepers, stepped)
		sweeper.Now = func() time.Time { return time.Unix(0, op.elapsed.Load()) }
		sweeper.OnSweep = func(report ownership.Report, err error) {
			// Stopping the operator may cut a sweep short, and a test may stop the second cluster.
			if err != nil && ctx.Err() == nil && !errors.Is(err, secretkit.ErrUnreachable) {
				c.Errorf("sweeping: %v", err)
			}
			stepped.reports <- report
			select {
			case <-stepped.proceed:
			case <-ctx.Done():
			}
		}
	}
	done := make(chan error, 1)
	go func() { done <- mgr.Start(ctx) }()
	op.stop = sync.OnceFunc(func() { cancel(); c.must(<-done) })
	c.Cleanup(op.stop)
	for _, sweeper := range op.sweepers {
		c.eventually("the first sweep", func() bool { return len(sweeper.reports) > 0 })
		<-sweeper.reports
	}
	return op
}

// sweepAfter moves the clock on, and returns the names that one sweep of each cluster deletes.
func (op *operator) sweepAfter(d time.Duration) (deleted []string) {
	op.elapsed.Add(int64(d))
	for _, sweeper := range op.sweepers {
		sweeper.proceed <- struct{}{}
		for _, key := range (<-sweeper.reports).Deleted {
			deleted = append(deleted, key.Name)
		}
	}
	return deleted
}

func TestSampleGetsACredentialThatGoesWithIt(t *testing.T) {
	c := newCluster(t)
	c.start()
	c.plane.Create(t, c.tenant, "config/sample.yaml")
	app := &App{ObjectMeta: metav1.ObjectMeta{Namespace: c.tenant, Name: "shop"}}
	first := c.awaitReady(app)
	c.equal("username", string(first.Data["username"]), "shop-backend")
	c.equal("length of the token", len(first.Data["token"]), 40)
	c.equal("owner references", len(first.OwnerReferences), 0)

	c.patch(app, `{"spec":{"username":"renamed"}}`)
	renamed := c.awaitReady(app)
	c.equal("data", renamed.Data, map[string][]byte{"username": []byte("renamed"), "token": first.Data["token"]})

	c.must(c.Delete(t.Context(), renamed))
	c.eventually("the Secret is made again", func() bool { return c.exists(renamed) })

	c.must(c.Delete(t.Context(), app))
	c.awaitGone(app)
	c.wantSecrets()
}

func TestAppWithALongNameOrInTheOperatorsNamespace(t *testing.T) {
	c := newCluster(t)
	c.start()
	long, _ := c.app(c.tenant, strings.Repeat("a", 253))
	local, secret := c.app(ownNamespace, "local")
	c.equal("has an owner reference", metav1.IsControlledBy(secret, local), true)
	for _, app := range []*App{long, local} {
		c.must(c.Delete(t.Context(), app, client.PropagationPolicy(metav1.DeletePropagationForeground)))
		c.awaitGone(app)
	}
	c.wantSecrets()
}

func TestFirstSweepAfterMinAgeDeletesWhatTheFinalizerMissed(t *testing.T) {
	failCleanUp := func(c *testCluster, op *operator, app *App) {
		op.breakCleanUp.Store(true)
		c.must(c.Delete(c.Context(), app))
		c.eventually("the clean-up has failed", func() bool { return op.failures.Load() > 0 })
		c.equal("the App is held", c.exists(app), true)
	}
	for name, lose := range map[string]func(*testCluster, *operator, *App) *operator{
		"the clean-up fails and the finalizer is removed by hand": func(c *testCluster, op *operator, app *App) *operator {
			failCleanUp(c, op, app)
			c.removeFinalizers(app)
			return op
		},
		"the App is forced out while the operator is down": func(c *testCluster, op *operator, app *App) *operator {
			op.stop()
			c.must(c.Delete(c.Context(), app))
			c.removeFinalizers(app)
			return c.start()
		},
		"the App is stuck in deletion": func(c *testCluster, op *operator, app *App) *operator {
			failCleanUp(c, op, app)
			return op
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			op := c.start()
			app, orphan := c.app(c.tenant, "shop")
			_, neighbours := c.app(c.tenant, "blog")
			_, namesakes := c.app(c.plane.Namespace(t), "shop")
			admins := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ownNamespace, Name: "admins"}}
			saved := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ownNamespace, Name: "saved", Labels: orphan.Labels, Annotations: orphan.Annotations}}
			c.must(errors.Join(c.Create(t.Context(), admins), c.Create(t.Context(), saved)))

			op = lose(c, op, app)
			c.equal("deleted at once", op.sweepAfter(0), []string{})
			c.equal("deleted just before MinAge", op.sweepAfter(minAge-1), []string{})
			c.wantSecrets(orphan, neighbours, namesakes, admins, saved)
			c.equal("deleted at MinAge", op.sweepAfter(1), []string{orphan.Name})
			c.awaitGone(app)
			c.wantSecrets(neighbours, namesakes, admins, saved)
		})
	}
}

func TestAppDeletedWhileTheOperatorIsDownIsFinalizedOnItsReturn(t *testing.T) {
	c := newCluster(t)
	op := c.start()
	app, _ := c.app(c.tenant, "shop")
	op.stop()
	c.must(c.Delete(t.Context(), app))
	c.equal("the App is held", c.exists(app), true)
	c.start()
	c.awaitGone(app)
	c.wantSecrets()
}

func TestAppCreatedAgainGetsAFreshCredentialAtOnce(t *testing.T) {
	c := newCluster(t)
	op := c.start()
	app, old := c.app(c.tenant, "shop")
	op.breakCleanUp.Store(true)
	c.must(c.Delete(t.Context(), app))
	c.removeFinalizers(app)

	_, fresh := c.app(c.tenant, "shop")
	if slices.Equal(fresh.Data["token"], old.Data["token"]) {
		t.Error("the new App has the old token")
	}
	c.wantSecrets(old, fresh)
	op.sweepAfter(0)
	op.sweepAfter(minAge)
	c.wantSecrets(fresh)
}

func TestProgramSweepsAsItsFlagsSay(t *testing.T) {
	c := newCluster(t)
	op := c.start()
	app, orphan := c.app(c.tenant, "shop")
	op.stop()
	c.must(c.Delete(t.Context(), app))
	c.removeFinalizers(app)

	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	c.must(os.WriteFile(kubeconfig, c.plane.Env.KubeConfig, 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0")
	c.must(err)
	c.must(free.Close())
	program := exec.CommandContext(t.Context(), os.Args[0], "--kubeconfig="+kubeconfig, "--namespace="+ownNamespace,
		"--leader-elect", "--leader-election-namespace="+ownNamespace, "--metrics-bind-address="+free.Addr().String(),
		"--sweep-interval=50ms", "--sweep-min-age=200ms")
	program.Env, program.Stderr = append(os.Environ(), "RUN_OPERATOR=1"), t.Output()
	c.must(program.Start())
	t.Cleanup(func() { _ = program.Wait() }) // the context has ended it

	c.awaitGone(orphan)
	c.app(c.tenant, "blog")
	c.eventually("the metrics show the sweep and the write", func() bool {
		resp, err := http.Get(fmt.Sprintf("http://%s/metrics", free.Addr()))
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		text, _ := io.ReadAll(resp.Body)
		return strings.Contains(string(text), "secretkit_swept_secrets_total 1\n") &&
			strings.Contains(string(text), `secretkit_writes_total{operation="created"} 1`+"\n")
	})
}

func TestBadFlagsAreRefusedAtStart(t *testing.T) {
	c := newCluster(t)
	empty := filepath.Join(t.TempDir(), "empty")
	c.must(os.WriteFile(empty, nil, 0o600))
	target := func(kubeconfig, home, name string) func(*settings) {
		return func(s *settings) { s.targetKubeconfig, s.homeName, s.targetName = kubeconfig, home, name }
	}
	for name, bad := range map[string]struct {
		edit func(*settings)
		want string
	}{
		"no namespace":              {func(s *settings) { s.namespace = "" }, "--namespace"},
		"a space in the namespace":  {func(s *settings) { s.namespace = "Shadow System" }, "--namespace"},
		"no shared namespace":       {func(s *settings) { s.sharedNamespace = "" }, "--shared-namespace"},
		"names with no kubeconfig":  {target("", "hub", "edge"), "set all of"},
		"a blank name for the home": {target(empty, " ", "edge"), "set all of"},
		"no name for the target":    {target(empty, "hub", ""), "set all of"},
		"a missing kubeconfig":      {target(empty+"-not", "hub", "edge"), "no such file"},
		"an empty kubeconfig":       {target(empty, "hub", "edge"), "--target-kubeconfig " + strconv.Quote(empty)},
	} {
		flags := c.flags
		bad.edit(&flags)
		if _, _, err := newManager(t.Context(), c.role, testOptions(), flags); err == nil || !strings.Contains(err.Error(), bad.want) {
			t.Errorf("%s: got %v, want an error with %q", name, err, bad.want)
		}
	}
}
