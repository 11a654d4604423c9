package secrettest_test

import (
	"context"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/metadata"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
	"github.com/secretkit/secretkit/snapshot"
)

// An ending turns the error of a reconcile into its result.
type ending func(context.Context, client.Client, *gallery.App, error) (reconcile.Result, error)

// onTheLibrary is an operator that is written as the tutorial shows.
type onTheLibrary struct {
	*secretkit.Writer
	end ending
}

func (r onTheLibrary) Reconcile(ctx context.Context, app *gallery.App) (reconcile.Result, error) {
	return r.end(ctx, r.Client, app, r.ensureObjects(ctx, app))
}

func (r onTheLibrary) ensureObjects(ctx context.Context, app *gallery.App) error {
	inherit := ownership.Options{Inherit: metadata.Filter{Labels: []string{"*"}, Annotations: []string{"*"}}}
	secret, err := r.Ensure(ctx, app, secretkit.Secret{Name: app.Name, Ownership: inherit, Data: []policy.Entry{
		policy.Once("password", policy.Password(32)),
		policy.Always("host", policy.Text(app.Spec.Host)),
	}})
	if err != nil {
		return err
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: app.Name}}
	_, err = r.EnsureObject(ctx, app, deployment, inherit, func() error {
		if deployment.CreationTimestamp.IsZero() {
			deployment.Spec.Template = podTemplate(map[string]string{"app": "db"})
			deployment.Spec.Selector = metav1.SetAsLabelSelector(deployment.Spec.Template.Labels)
		}
		_, err := secret.Stamp(ctx, &deployment.Spec.Template, "database")
		return err
	})
	if err != nil {
		return err
	}
	return r.ensureCacheLogin(ctx, app, inherit)
}

// ensureCacheLogin keeps a Secret that an edit switches off and on.
func (r onTheLibrary) ensureCacheLogin(ctx context.Context, app *gallery.App, inherit ownership.Options) error {
	prune := ownership.PruneOptions{Family: "logins", DeleteGenerated: true}
	if app.Spec.Cache {
		want := secretkit.Secret{Name: app.Name + "-cache", Ownership: inherit, Data: []policy.Entry{policy.Once("password", policy.Password(32))}}
		want.Ownership.Family = prune.Family
		if _, err := r.Ensure(ctx, app, want); err != nil {
			return err
		}
		prune.Keep = []client.ObjectKey{{Name: want.Name}}
	}
	_, err := r.Cleaner().Prune(ctx, app, prune)
	return err
}

func TestOperatorsOnTheLibraryRaiseNoAlarm(t *testing.T) {
	long(t)
	for name, end := range map[string]ending{
		"with a condition": func(ctx context.Context, c client.Client, app *gallery.App, err error) (reconcile.Result, error) {
			end := outcome.Of(ctx, err, outcome.Options{})
			if end.Record(&app.Status.Conditions, app.Generation) {
				if err := c.Status().Update(ctx, app); client.IgnoreNotFound(err) != nil {
					end = outcome.Of(ctx, err, outcome.Options{})
				}
			}
			return end.Result, end.Err
		},
		"without a condition": func(ctx context.Context, _ client.Client, _ *gallery.App, err error) (reconcile.Result, error) {
			end := outcome.Of(ctx, err, outcome.Options{})
			return end.Result, end.Err
		},
		"returning every error": func(_ context.Context, _ client.Client, _ *gallery.App, err error) (reconcile.Result, error) {
			return reconcile.Result{}, err
		},
	} {
		build := func(env secrettest.Env) reconcile.Reconciler {
			return reconcile.AsReconciler(env.Client, onTheLibrary{&secretkit.Writer{Client: env.Client, Live: env.Live}, end})
		}
		for mode, s := range map[string]subject{
			"reconciler": {Owner: drawApp, New: build},
			"operator": {Manifests: manifests, Setup: func(mgr manager.Manager) error {
				return builder.ControllerManagedBy(mgr).For(&gallery.App{}).Owns(&corev1.Secret{}).Owns(&appsv1.Deployment{}).
					Complete(build(secrettest.EnvOf(mgr)))
			}},
		} {
			// Each ending runs in one mode, and in both for make gallery.
			if (mode == "operator") != (name == "without a condition") && *gallerySeeds == 0 {
				continue
			}
			t.Run(name+"/"+mode, func(t *testing.T) {
				t.Parallel()
				s.Scheme, s.Schedules = gallery.Scheme, 30
				secrettest.Check(t, s)
			})
		}
	}
}

// waiting is an operator that follows the user's password only after two known waits.
type waiting struct {
	*secretkit.Writer
	window rotation.Window
}

func (r waiting) Reconcile(ctx context.Context, app *gallery.App) (reconcile.Result, error) {
	password := policy.Rotating("password", policy.Password(32), policy.Triggers{Window: r.window})
	password.Staged = true
	password.Supplied = snapshot.New(r.Live).Supplied(app, "mine", "password")
	res, err := r.Ensure(ctx, app, secretkit.Secret{Name: app.Name, Data: []policy.Entry{password}})
	var status rotation.Status
	if err == nil {
		status, err = rotation.Drive(ctx, res, "password", rotation.Plan{
			Accept: func(context.Context, []policy.Data) error { return nil },
			Revoke: []rotation.Gate{rotation.After(24 * time.Hour)},
		})
	}
	end := outcome.Of(ctx, err, outcome.Options{}).RequeueBy(time.Now(), status.RecheckAt)
	return end.Result, end.Err
}

func TestRotationThatWaitsForAKnownTimeRaisesNoAlarm(t *testing.T) {
	long(t)
	t.Parallel()
	window, err := rotation.NewWindow("0 2 * * WED", time.Hour, "")
	if err != nil {
		t.Fatal(err)
	}
	secrettest.Check(t, subject{
		Scheme: gallery.Scheme, Owner: drawApp, Schedules: 20,
		Sources: func(t *rapid.T, _ client.Object) []*corev1.Secret {
			password := rapid.StringMatching(`[a-z0-9]{16}`).Draw(t, "password")
			return []*corev1.Secret{{ObjectMeta: metav1.ObjectMeta{Name: "mine"}, StringData: map[string]string{"password": password}}}
		},
		New: func(env secrettest.Env) reconcile.Reconciler {
			return reconcile.AsReconciler(env.Client, waiting{&secretkit.Writer{Client: env.Client, Live: env.Live}, window})
		},
	})
}
