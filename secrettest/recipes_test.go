package secrettest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit"
	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/outcome"
	"github.com/secretkit/secretkit/ownership"
	"github.com/secretkit/secretkit/pki"
	"github.com/secretkit/secretkit/policy"
	"github.com/secretkit/secretkit/rotation"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

// setting is the annotation from which a recipe takes its token or its algorithm.
const setting = "example.com/setting"

// A recipe is code from the guides. It returns when it wants to be called again.
type recipe func(context.Context, *secretkit.Writer, *gallery.App) (time.Time, error)

func appSetTo(value string) *gallery.App {
	app := &gallery.App{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "shop"}}
	app.APIVersion, app.Kind = "gallery.example.com/v1", "App"
	if value != "" {
		app.Annotations = map[string]string{setting: value}
	}
	return app
}

func (r recipe) subject(settings ...string) subject {
	return subject{
		Scheme: gallery.Scheme, Schedules: 20,
		Owner: func(t *rapid.T) client.Object { return appSetTo(rapid.SampledFrom(settings).Draw(t, "setting")) },
		New: func(env secrettest.Env) reconcile.Reconciler {
			writer := &secretkit.Writer{Client: env.Client, Live: env.Live}
			return reconcile.Func(func(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
				app := &gallery.App{}
				if err := env.Client.Get(ctx, req.NamespacedName, app); err != nil || app.DeletionTimestamp != nil {
					return reconcile.Result{}, client.IgnoreNotFound(err)
				}
				at, err := r(ctx, writer, app)
				end := outcome.Of(ctx, err, outcome.Options{}).RequeueBy(time.Now(), at)
				return end.Result, end.Err
			})
		},
	}
}

// replayEdit checks the one schedule in which the setting changes.
func replayEdit(t *testing.T, s subject, from, to string) []secrettest.Finding {
	t.Helper()
	found, err := secrettest.Replay(t, s, "", func(first schedule.Schedule) schedule.Schedule {
		return first.WithOwner(0, appSetTo(from)).With(schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Edit, Object: appSetTo(to)})
	})
	must(t, err)
	return found
}

// mount runs a Deployment that mounts a Secret, and rolls when it changes.
func mount(ctx context.Context, writer *secretkit.Writer, app *gallery.App, res secretkit.Result) (rotation.Gate, error) {
	d := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: res.Name}}
	_, err := writer.EnsureObject(ctx, app, d, ownership.Options{}, func() error {
		if d.ResourceVersion == "" {
			d.Spec.Template = podTemplate(map[string]string{"app": res.Name})
			d.Spec.Template.Spec.Volumes = []corev1.Volume{{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: res.Name}}}}
			d.Spec.Selector = metav1.SetAsLabelSelector(d.Spec.Template.Labels)
		}
		_, err := res.Stamp(ctx, &d.Spec.Template, "secret")
		return err
	})
	return rotation.RolledOut(res, d, "secret"), err
}

// replacingCA gets a new CA when the setting changes. plan gets the gates of the servers and the clients.
func replacingCA(plan func(loaded []rotation.Gate) rotation.Plan) recipe {
	return func(ctx context.Context, writer *secretkit.Writer, app *gallery.App) (time.Time, error) {
		ca, err := writer.Ensure(ctx, app, secretkit.Secret{Name: app.Name + "-ca", Data: []policy.Entry{
			pki.CA{CommonName: "db-ca", Token: policy.Text(app.Annotations[setting])}.Entry(),
		}})
		if err != nil {
			return time.Time{}, err
		}
		issuer := pki.Issuer{CA: ca}
		var loaded []rotation.Gate
		for _, name := range []string{app.Name + "-server", app.Name + "-client"} {
			tls, err := writer.Ensure(ctx, app, secretkit.Secret{Name: name, Data: []policy.Entry{issuer.Leaf(pki.Leaf{CommonName: name}), issuer.Bundle("ca.crt")}})
			if err != nil {
				return time.Time{}, err
			}
			gate, err := mount(ctx, writer, app, tls)
			if err != nil {
				return time.Time{}, err
			}
			loaded = append(loaded, gate)
		}
		status, err := rotation.Drive(ctx, ca, pki.CACert, plan(loaded))
		return status.RecheckAt, err
	}
}

func twoRoles(ctx context.Context, writer *secretkit.Writer, app *gallery.App) (time.Time, error) {
	login := policy.Entry{
		Update: policy.Replace, Staged: true,
		When: policy.Triggers{MaxAge: 30 * 24 * time.Hour, Token: policy.Text(app.Annotations[setting])},
		Group: policy.Group{
			Keys: []string{"username", "password"},
			Generate: func(ctx context.Context, current, earlier policy.Data) (policy.Data, error) {
				role := "app_a"
				if string(current["username"]) == role {
					role = "app_b"
				}
				password, err := policy.Password(32)(ctx, earlier)
				return policy.Data{"username": []byte(role), "password": password}, err
			},
		},
	}
	dsn := policy.Always("dsn", policy.From("username", func(role []byte) ([]byte, error) { return []byte("host=db user=" + string(role)), nil }))
	res, err := writer.Ensure(ctx, app, secretkit.Secret{Name: app.Name + "-app", Data: []policy.Entry{login, dsn}})
	if err != nil {
		return time.Time{}, err
	}
	clients, stampErr := mount(ctx, writer, app, res)
	status, err := rotation.Drive(ctx, res, "password", rotation.Plan{
		Accept: func(context.Context, []policy.Data) error { return nil },
		Revoke: []rotation.Gate{clients},
	})
	return status.RecheckAt, errors.Join(stampErr, err)
}

func withAlgorithm(ctx context.Context, writer *secretkit.Writer, app *gallery.App) (time.Time, error) {
	algorithm := pki.Algorithm(app.Annotations[setting])
	ca, err := writer.Ensure(ctx, app, secretkit.Secret{Name: app.Name + "-ca", Data: []policy.Entry{pki.CA{CommonName: "db-ca", Algorithm: algorithm}.Entry()}})
	if err != nil {
		return time.Time{}, err
	}
	leaf := pki.Issuer{CA: ca}.Leaf(pki.Leaf{CommonName: "db", Algorithm: algorithm})
	tls, err := writer.Ensure(ctx, app, secretkit.Secret{Name: app.Name + "-tls", Data: []policy.Entry{leaf}})
	if err != nil {
		return time.Time{}, err
	}
	servers, stampErr := mount(ctx, writer, app, tls)
	status, err := rotation.Drive(ctx, ca, pki.CACert, rotation.Plan{Publish: []rotation.Gate{servers}, Revoke: []rotation.Gate{servers}})
	return status.RecheckAt, errors.Join(stampErr, err)
}

func TestRecipesOfTheGuidesRaiseNoAlarm(t *testing.T) {
	long(t)
	t.Parallel()
	for name, tc := range map[string]struct {
		recipe   recipe
		from, to string
	}{
		"a staged CA": {replacingCA(func(loaded []rotation.Gate) rotation.Plan { return rotation.Plan{Publish: loaded, Revoke: loaded} }), "1", "2"},
		"a CA that waits in Proposed": {replacingCA(func(loaded []rotation.Gate) rotation.Plan {
			return rotation.Plan{Publish: []rotation.Gate{rotation.After(24 * time.Hour)}, Revoke: loaded}
		}), "1", "2"},
		"two roles":               {twoRoles, "1", "2"},
		"an algorithm, then none": {withAlgorithm, string(pki.Ed25519), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := tc.recipe.subject(tc.from, tc.to)
			alarms := replayEdit(t, s, tc.from, tc.to)
			for seed := range seedCount(false) {
				alarms = append(alarms, findAll(t, s, seed+1)...)
			}
			if len(alarms) > 0 {
				t.Errorf("false alarm:\n%s", alarms)
			}
		})
	}
}

func TestCAThatIsRevokedBeforeTheRolloutIsFound(t *testing.T) {
	long(t)
	t.Parallel()
	hasty := replacingCA(func(loaded []rotation.Gate) rotation.Plan {
		return rotation.Plan{Publish: loaded, Revoke: []rotation.Gate{rotation.GateFunc(func(context.Context) (string, error) { return "", nil })}}
	})
	if found := replayEdit(t, hasty.subject("1", "2"), "1", "2"); ofRule(found, secrettest.Consistent).ID == "" {
		t.Errorf("found %s", found)
	}
}

// rotatingPassword is the guide's controller, with the Revoke gates that revoke returns.
func rotatingPassword(accept func(context.Context, []policy.Data) error, revoke func(clients rotation.Gate) []rotation.Gate) recipe {
	return func(ctx context.Context, writer *secretkit.Writer, app *gallery.App) (time.Time, error) {
		password := policy.Rotating("password", policy.Password(32), policy.Triggers{MaxAge: 30 * 24 * time.Hour, Token: policy.Text(app.Annotations[setting])})
		password.Staged = true
		res, err := writer.Ensure(ctx, app, secretkit.Secret{Name: app.Name + "-app", Data: []policy.Entry{password}})
		if err != nil {
			return time.Time{}, err
		}
		clients, stampErr := mount(ctx, writer, app, res)
		status, err := rotation.Drive(ctx, res, "password", rotation.Plan{Accept: accept, Revoke: revoke(clients)})
		return status.RecheckAt, errors.Join(stampErr, err)
	}
}

// asInTheGuide tests that controller as docs/guide/testing-rotation.md shows.
func asInTheGuide(revoke func(clients rotation.Gate) []rotation.Gate) subject {
	subject := recipe(nil).subject("1", "2")

	accepted := map[string]bool{}
	fakeServer := func(env secrettest.Env) func(context.Context, []policy.Data) error {
		return func(_ context.Context, values []policy.Data) error {
			return env.WriteOutside(func() error {
				clear(accepted)
				for _, v := range values {
					accepted[string(v["password"])] = true
				}
				return nil
			})
		}
	}

	key := client.ObjectKey{Namespace: "default", Name: "shop-app"}
	subject.Reset = func() { clear(accepted) }
	subject.Invariants = []secrettest.Invariant{
		secrettest.Logins(key, "password", func(data map[string][]byte) bool { return accepted[string(data["password"])] }),
		{Name: "rotated", Settled: true, Check: func(ctx context.Context, reader client.Reader) error {
			secret := &corev1.Secret{}
			err := reader.Get(ctx, key, secret)
			if secret.Data["password.next"] != nil || secret.Data["password.previous"] != nil {
				return errors.New("the rotation has not finished")
			}
			return client.IgnoreNotFound(err)
		}},
	}

	subject.New = func(env secrettest.Env) reconcile.Reconciler {
		return rotatingPassword(fakeServer(env), revoke).subject().New(env)
	}
	return subject
}

func TestGuideTellsARightPlanFromWrongOnes(t *testing.T) {
	long(t)
	t.Parallel()
	window, err := rotation.NewWindow("0 2 * * WED", time.Hour, "")
	must(t, err)
	waitsFor := func(what string) rotation.Gate {
		return rotation.GateFunc(func(context.Context) (string, error) { return what, nil })
	}
	for name, tc := range map[string]struct {
		revoke func(clients rotation.Gate) []rotation.Gate
		want   secrettest.Rule
	}{
		"it waits for the pods": {func(clients rotation.Gate) []rotation.Gate { return []rotation.Gate{clients} }, ""},
		"it also waits for a day and a window": {func(clients rotation.Gate) []rotation.Gate {
			return []rotation.Gate{clients, rotation.After(24 * time.Hour), window}
		}, ""},
		"it does not wait": {func(rotation.Gate) []rotation.Gate { return []rotation.Gate{waitsFor("")} }, "logins"},
		"it never revokes": {func(rotation.Gate) []rotation.Gate { return []rotation.Gate{rotation.After(9000 * time.Hour)} }, "rotated"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check := func(found []secrettest.Finding) {
				if ofRule(found, tc.want).Rule != tc.want || tc.want == "" && len(found) > 0 {
					t.Errorf("want a finding of %q, got:\n%s", tc.want, found)
				}
			}
			check(replayEdit(t, asInTheGuide(tc.revoke), "1", "2"))
			for seed := range seedCount(false) {
				check(findUntil(t, asInTheGuide(tc.revoke), seed+1, tc.want))
			}
		})
	}
}
