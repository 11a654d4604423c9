package clustertest

import (
	"context"
	"errors"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/cluster"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
)

// startOperator sets a manager up as a user would. Its controller has one worker for all Apps.
func (w *world) startOperator() {
	opts := ctrl.Options{Scheme: w.home.Client.Scheme(), Cache: ownership.CacheOptions()}
	opts.Cache.DefaultNamespaces = map[string]cache.Config{w.namespace: {}, w.shadow: {}}
	opts.Metrics.BindAddress = "0"
	opts.Controller.SkipNameValidation = ptr.To(true)
	mgr, err := ctrl.NewManager(w.home.Config, opts)
	w.must(err)
	edge, err := cluster.New(w.edge.Config, ownership.ClusterOption(w.namespace))
	w.must(err)
	w.must(mgr.Add(edge))

	r := &reconciler{client: mgr.GetClient(), home: secretkit.NewWriter(mgr), database: w.database, shadow: w.shadow}
	r.edge = r.home.In(edge, "hub", "edge")
	for writer, seen := range map[*secretkit.Writer]*sweeps{r.home: &w.homeSweeps, r.edge: &w.edgeSweeps} {
		sweeper := writer.Sweeper(&App{})
		sweeper.Namespaces = []string{w.namespace, w.shadow}
		sweeper.Interval, sweeper.MinAge, sweeper.OnSweep = 200*time.Millisecond, -1, seen.add
		w.must(mgr.Add(sweeper))
	}
	owner, err := ownership.EnqueueOwner(mgr.GetScheme(), &App{})
	w.must(err)
	w.must(ctrl.NewControllerManagedBy(mgr).For(&App{}).
		Watches(&corev1.Secret{}, owner).
		WatchesRawSource(ownership.WatchIn(edge, &corev1.Secret{}, owner)).
		WatchesRawSource(ownership.WatchIn(edge, &appsv1.Deployment{}, owner)).
		Complete(r))

	running, stop := context.WithCancel(w.t.Context())
	done := make(chan error, 1)
	go func() { done <- mgr.Start(running) }()
	w.stopOperator = sync.OnceFunc(func() {
		stop()
		if err := <-done; err != nil {
			w.t.Errorf("the manager: %v", err)
		}
	})
	w.t.Cleanup(w.stopOperator)
}

type reconciler struct {
	client     client.Client
	home, edge *secretkit.Writer
	database   *database
	shadow     string
}

func (r *reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	app := &App{}
	if err := r.client.Get(ctx, req.NamespacedName, app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	status, err := r.rotate(ctx, app)
	opts := outcome.Options{RetryAfter: time.Second}
	if *long {
		opts = outcome.Options{}
	}
	end := outcome.Of(ctx, err, opts).RequeueBy(time.Now(), status.RecheckAt)
	changed := status.Record(&app.Status.Rotation)
	if end.Record(&app.Status.Conditions, app.Generation) || changed {
		if err := r.client.Status().Update(ctx, app); client.IgnoreNotFound(err) != nil {
			end = outcome.Of(ctx, err, opts)
		}
	}
	return end.Result, end.Err
}

func (r *reconciler) rotate(ctx context.Context, app *App) (rotation.Status, error) {
	password := policy.Rotating("password", policy.Password(32), policy.Triggers{Token: policy.Text(app.Spec.Token)})
	password.Staged = true
	writer, want := r.home, secretkit.Secret{Name: app.Name, Data: []policy.Entry{password}}
	switch app.Spec.Layout {
	case remote:
		writer = r.edge
	case homeOnly:
		want.Namespace = r.shadow // Here the home cluster's sweeper is responsible for it.
	}
	res, err := writer.Ensure(ctx, app, want)
	if res.Data == nil {
		return rotation.Status{}, err
	}
	plan := rotation.Plan{
		Accept:  func(_ context.Context, values []policy.Data) error { r.database.accept(app.Name, values); return nil },
		Publish: []rotation.Gate{holdIn(app, policy.Proposed)},
		Revoke:  []rotation.Gate{holdIn(app, policy.Published)},
	}
	if app.Spec.Layout != homeOnly {
		delivered, deliverErr := r.deliver(ctx, app, res)
		clients, clientsErr := r.ensureClients(ctx, app, delivered)
		plan.Revoke = append(plan.Revoke, rotation.RolledOut(delivered, clients, "db"))
		err = errors.Join(err, deliverErr, clientsErr)
	}
	status, driveErr := rotation.Drive(ctx, res, "password", plan)
	return status, errors.Join(err, driveErr)
}

const held = "the spec holds this stage"

func holdIn(app *App, stage policy.Stage) rotation.GateFunc {
	return func(context.Context) (string, error) {
		if app.Spec.HoldIn == stage {
			return held, nil
		}
		return "", nil
	}
}

// deliver returns the Secret in the second cluster.
func (r *reconciler) deliver(ctx context.Context, app *App, res secretkit.Result) (secretkit.Result, error) {
	switch app.Spec.Layout {
	case derived:
		return r.edge.Ensure(ctx, app, secretkit.Secret{Name: app.Name, Data: []policy.Entry{policy.Always("password", res.Source("password"))}})
	case copied:
		return r.edge.EnsureCopy(ctx, app, secretkit.Copy{Name: app.Name, From: client.ObjectKey{Name: res.Name}, Keys: []string{"password"}})
	}
	return res, nil
}

func (r *reconciler) ensureClients(ctx context.Context, app *App, res secretkit.Result) (*appsv1.Deployment, error) {
	labels := map[string]string{"app": app.Name}
	clients := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app.Name}, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: labels},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}}},
		},
	}}
	if res.Data == nil {
		return clients, nil
	}
	_, err := r.edge.EnsureObject(ctx, app, clients, ownership.Options{}, func() error {
		_, err := res.Stamp(ctx, &clients.Spec.Template, "db")
		return err
	})
	return clients, err
}
