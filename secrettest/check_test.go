package secrettest_test

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"pgregory.net/rapid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/secretkit/secretkit/internal/harness/schedule"
	"github.com/secretkit/secretkit/secrettest"
	"github.com/secretkit/secretkit/secrettest/internal/gallery"
)

type subject = secrettest.Subject

func TestBadSubjectsGetAClearError(t *testing.T) {
	idle := subjectOf(func(context.Context, secrettest.Env, *gallery.App) error {
		return reconcile.TerminalError(errors.New("no licence"))
	})
	for name, tc := range map[string]struct {
		edit func(*subject)
		want string
	}{
		"no scheme":              {func(s *subject) { s.Scheme = nil }, "Subject.Scheme is nil"},
		"no constructor":         {func(s *subject) { s.New = nil }, "Subject.New is nil"},
		"no owner":               {func(s *subject) { s.Owner = nil }, "Subject.Owner is nil"},
		"scheme without Secrets": {func(s *subject) { s.Scheme = runtime.NewScheme() }, "corev1.AddToScheme"},
		"scheme without the owner": {func(s *subject) {
			s.Scheme = runtime.NewScheme()
			_ = corev1.AddToScheme(s.Scheme)
		}, "add the kind to Subject.Scheme"},
		"nil owner": {func(s *subject) { s.Owner = func(*rapid.T) client.Object { return (*gallery.App)(nil) } }, "the owner is nil"},
		"invalid owner": {func(s *subject) {
			s.Owner = func(*rapid.T) client.Object { return &gallery.App{ObjectMeta: metav1.ObjectMeta{Name: "Not_Valid"}} }
		}, "creating a draw of Subject.Owner"},
		"an owner that is in the manifests too": {func(s *subject) { s.Owner, s.Manifests = drawSmallApp, manifests }, "App shop/db, which is in Subject.Manifests"},
		"nil object":                            {func(s *subject) { s.Objects = []client.Object{nil} }, "Subject.Objects[0] is nil"},
		"nil reconciler":                        {func(s *subject) { s.New = func(secrettest.Env) reconcile.Reconciler { return nil } }, "it returned nil"},
		"panicking New":                         {func(s *subject) { s.New = func(secrettest.Env) reconcile.Reconciler { panic("no config") } }, "no config"},
		"misspelt rule":                         {func(s *subject) { s.Skip = []secrettest.Rule{"no_leak"} }, `unknown rule "no_leak"`},
		"misspelt action":                       {func(s *subject) { s.Never = []secrettest.Action{"backup"} }, `unknown action "backup"`},
		"negative schedules":                    {func(s *subject) { s.Schedules = -1 }, "Subject.Schedules is -1"},
		"probe without reset":                   {func(s *subject) { s.Probe = func() map[string][]byte { return nil } }, "needs Subject.Reset"},
		"edits without reset":                   {func(s *subject) { s.EditOutside = func() {} }, "Subject.EditOutside needs Subject.Reset"},
		"misspelt stable key":                   {func(s *subject) { s.Stable = []string{"pasword"} }, `vacuous: Subject.Stable lists "pasword"`},
		"never reads a Secret":                  {func(s *subject) { s.New = idle.New }, "never read or wrote a Secret through Env.Client or Env.Live; its last error was: terminal error: no licence"},
		"blocks for ever": {func(s *subject) {
			s.New = subjectOf(func(context.Context, secrettest.Env, *gallery.App) error { select {} }).New
		}, "blocks for ever"},
		"setup without sources":     {func(s *subject) { s.Setup = func(manager.Manager) error { return nil } }, "Subject.Setup needs Subject.Sources"},
		"options without a manager": {func(s *subject) { s.Options = func(*manager.Options) {} }, "Subject.Options needs Subject.Setup"},
		"no such manifest":          {func(s *subject) { s.Manifests = []string{"testdata/none.yaml"} }, "testdata/none.yaml"},
		"no sample":                 {func(s *subject) { s.Owner, s.Manifests = nil, manifests[:1] }, "has no custom resource"},
		"an invariant with no name": {func(s *subject) { s.Invariants = []secrettest.Invariant{{}} }, "Subject.Invariants[0] needs a Name"},
		"an invariant named like a rule": {func(s *subject) {
			s.Invariants = []secrettest.Invariant{{Name: "quiet", Check: func(context.Context, client.Reader) error { return nil }}}
		}, `is named "quiet", and so is another rule`},
		"an operator with no controller": {func(s *subject) { s.New, s.Setup = nil, func(manager.Manager) error { return nil } }, "vacuous: the operator never read"},
		"failing setup": {func(s *subject) {
			s.Sources, s.Setup = drawSource, func(manager.Manager) error { return errors.New("no webhook") }
		}, "calling Subject.Setup: no webhook"},
		"setup adds no controller": {func(s *subject) {
			s.Sources, s.Setup = drawSource, func(manager.Manager) error { return nil }
		}, "vacuous: the manager"},
	} {
		t.Run(name, func(t *testing.T) {
			s := writing(password)
			s.Schedules = 4
			tc.edit(&s)
			if _, _, err := secrettest.Search(t, s, 1, ""); err == nil || !strings.Contains(err.Error(), tc.want) {
				t.Errorf("got %v, want an error with %q", err, tc.want)
			}
		})
	}
}

func TestOptionsChangeTheVerdict(t *testing.T) {
	long(t)
	publishes := func(key string, value func() string) subject {
		return subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { once(secret, key, value) })
			if err != nil {
				return err
			}
			return publish(ctx, env, app, string(secret.Data[key]))
		})
	}
	bug := func(name string) subject { return exhibitNamed(t, name).subject(false) }
	never := func(a secrettest.Action) func(*subject) { return func(s *subject) { s.Never = append(s.Never, a) } }
	for name, tc := range map[string]struct {
		subject       subject
		option        func(*subject)
		without, with secrettest.Rule
	}{
		"a skipped rule":               {bug("time in an annotation"), func(s *subject) { s.Skip = []secrettest.Rule{secrettest.Quiet} }, secrettest.Quiet, ""},
		"no edits":                     {bug("new password on edit"), never(secrettest.EditOwner), secrettest.Stable, ""},
		"no restore":                   {bug("owner reference only on create"), never(secrettest.Restore), secrettest.NoOrphans, ""},
		"no lag":                       {bug("cache miss taken for absence"), never(secrettest.LagCache), secrettest.Stable, ""},
		"no added keys":                {bug("label map replaced"), never(secrettest.AddKeys), secrettest.HandsOff, ""},
		"no taken name":                {bug("apply with force"), never(secrettest.TakeName), secrettest.HandsOff, ""},
		"no dropped finalizers":        {bug("sweeper spares old Secrets"), never(secrettest.DropFinalizers), secrettest.NoOrphans, ""},
		"no deleted output":            {bug("status says synced"), never(secrettest.DeleteOutput), secrettest.Repairs, ""},
		"no deleted namespace":         {bug("finalizer needs the source"), never(secrettest.DeleteNamespace), secrettest.Converges, ""},
		"no empty source":              {bug("index into an empty value"), never(secrettest.EmptySource), secrettest.Converges, ""},
		"no late source":               {bug("password invented for a late source"), never(secrettest.DeleteSource), secrettest.NoFallback, ""},
		"no second owner":              {bug("one name for every Secret"), never(secrettest.SecondOwner), secrettest.HandsOff, ""},
		"a source that is copied once": {bug("source copied only once"), func(s *subject) { s.Stable = []string{"token"} }, secrettest.HistoryFree, ""},
		"a retained copy": {
			bug("copy that is no longer listed"), func(s *subject) { s.Retained = func(*corev1.Secret) bool { return true } }, secrettest.HistoryFree, "",
		},
		"a public key": {
			publishes("invitation", rand.Text), func(s *subject) { s.Public = []string{"au*/invit*"} }, secrettest.NoLeak, "",
		},
		"a confidential key": {
			publishes("username", rand.Text), func(s *subject) { s.Confidential = []string{"username"} }, "", secrettest.NoLeak,
		},
		"a Secret from before an upgrade": {
			with(writing(func(_ *gallery.App, secret *corev1.Secret) {
				if secret.Data["format"] == nil {
					secret.Data["format"], secret.Data["password"] = []byte("2"), []byte(rand.Text())
				}
			}), func(s *subject) { s.Stable = []string{"password"} }),
			func(s *subject) {
				s.Objects = []client.Object{&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "auth"}, StringData: map[string]string{"password": "Old-1234"}}}
			}, "", secrettest.Stable,
		},
	} {
		t.Run(name, func(t *testing.T) {
			expect(t, tc.subject, tc.without)
			expect(t, with(tc.subject, tc.option), tc.with)
		})
	}
}

func TestEveryGeneratedKeyHasToSurviveARestart(t *testing.T) {
	newTokenAtEachStart := func(env secrettest.Env) reconcile.Reconciler {
		token := rand.Text()
		return writing(func(app *gallery.App, secret *corev1.Secret) {
			password(app, secret)
			secret.Data["token"] = []byte(token)
		}).New(env)
	}
	for name, s := range map[string]subject{
		"no key is listed":       {Manifests: manifests},
		"another key is listed":  {Manifests: manifests, Stable: []string{"password"}},
		"the owner is generated": {Owner: drawApp},
	} {
		s.Scheme, s.New = gallery.Scheme, newTokenAtEachStart
		found := findIn(t, s, schedule.Step{Op: schedule.Settle}, schedule.Step{Op: schedule.Restart})
		if got, want := ofRule(found, secrettest.Stable).ID, "stable:Secret/auth:data.token"; got != want {
			t.Errorf("%s: found %q, want %q", name, got, want)
		}
	}
}

// These are the ways to break a rule that the gallery has no exhibit for.
func TestEachClauseOfARuleIsChecked(t *testing.T) {
	afterPassword := func(then func(context.Context, secrettest.Env, *gallery.App, *corev1.Secret) error) subject {
		return subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			secret, err := keep(ctx, env, app, "auth", func(secret *corev1.Secret) { password(app, secret) })
			if err != nil {
				return err
			}
			return then(ctx, env, app, secret)
		})
	}
	onSource := func(run func(context.Context, secrettest.Env, *corev1.Secret) error) subject {
		return with(subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			source := &corev1.Secret{}
			if err := env.Live.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: gallery.SourceName}, source); err != nil {
				return client.IgnoreNotFound(err)
			}
			return run(ctx, env, source)
		}), func(s *subject) { s.Sources = drawSource })
	}
	for name, tc := range map[string]struct {
		subject subject
		want    secrettest.Rule
	}{
		"a finalizer that stays": {afterPassword(func(ctx context.Context, env secrettest.Env, app *gallery.App, _ *corev1.Secret) error {
			controllerutil.AddFinalizer(app, "example.com/forever")
			return env.Client.Update(ctx, app)
		}), secrettest.Converges},
		"base64 in an annotation": {writing(func(_ *gallery.App, secret *corev1.Secret) {
			metav1.SetMetaDataAnnotation(&secret.ObjectMeta, "last", base64.StdEncoding.EncodeToString([]byte(once(secret, "password", rand.Text))))
		}), secrettest.NoLeak},
		"a password in a ConfigMap": {afterPassword(func(ctx context.Context, env secrettest.Env, app *gallery.App, secret *corev1.Secret) error {
			return client.IgnoreAlreadyExists(env.Client.Create(ctx, &corev1.ConfigMap{
				ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "settings"},
				Data:       map[string]string{"app.ini": "password=" + string(secret.Data["password"])},
			}))
		}), secrettest.NoLeak},
		"a password in an event of the old API": {afterPassword(func(_ context.Context, env secrettest.Env, app *gallery.App, secret *corev1.Secret) error {
			env.LegacyRecorder.Eventf(app, corev1.EventTypeNormal, "Synced", "data: %v", secret.Data)
			return nil
		}), secrettest.NoLeak},
		"a password in a debug log": {afterPassword(func(_ context.Context, env secrettest.Env, _ *gallery.App, secret *corev1.Secret) error {
			env.Log.V(5).Info("Synced", "data", secret.Data)
			return nil
		}), secrettest.NoLeak},
		"a password lost between a delete and a create": {with(subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			old := &corev1.Secret{}
			if err := env.Live.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: "auth"}, old); client.IgnoreNotFound(err) != nil {
				return err
			}
			if metav1.IsControlledBy(old, app) && string(old.Data["host"]) != app.Spec.Host {
				if err := env.Client.Delete(ctx, old); err != nil {
					return err
				}
			}
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "auth"}, Data: old.Data}
			if secret.Data == nil {
				secret.Data = map[string][]byte{"password": []byte(rand.Text())}
			}
			secret.Data["host"] = []byte(app.Spec.Host)
			if err := controllerutil.SetControllerReference(app, secret, gallery.Scheme); err != nil {
				return err
			}
			return client.IgnoreAlreadyExists(env.Client.Create(ctx, secret))
		}), func(s *subject) { s.Stable, s.Skip = []string{"password"}, []secrettest.Rule{secrettest.HandsOff} }), secrettest.Stable},
		"a source that is rewritten": {onSource(func(ctx context.Context, env secrettest.Env, source *corev1.Secret) error {
			source.Data["username"] = []byte("normalised")
			return env.Client.Update(ctx, source)
		}), secrettest.HandsOff},
		"a source that is deleted": {onSource(func(ctx context.Context, env secrettest.Env, source *corev1.Secret) error {
			return env.Client.Delete(ctx, source)
		}), secrettest.HandsOff},
		"a large map in one line, written once": {writing(func(_ *gallery.App, secret *corev1.Secret) {
			once(secret, "hosts", func() (text string) {
				hosts := map[int]bool{}
				for i := range 100 {
					hosts[i] = true
				}
				for i := range hosts {
					text += fmt.Sprint("db", i, ",")
				}
				return text
			})
		}), secrettest.Deterministic},
		"a checksum in map order, written once": {writing(func(_ *gallery.App, secret *corev1.Secret) {
			once(secret, "checksum", func() string {
				hash := sha256.New()
				for key := range map[string]bool{"a": true, "b": true, "c": true, "d": true, "e": true, "f": true} {
					hash.Write([]byte(key))
				}
				return fmt.Sprintf("%x", hash.Sum(nil))
			})
		}), secrettest.Deterministic},
		"a second Secret after a lost reply": {subjectOf(func(ctx context.Context, env secrettest.Env, app *gallery.App) error {
			if err := env.Live.Get(ctx, client.ObjectKeyFromObject(app), app); err != nil || app.Status.URL != "" {
				return client.IgnoreNotFound(err)
			}
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, GenerateName: "auth-"}}
			if err := errors.Join(controllerutil.SetControllerReference(app, secret, gallery.Scheme), env.Client.Create(ctx, secret)); err != nil {
				return err
			}
			return publish(ctx, env, app, secret.Name)
		}), secrettest.CrashSafe},
	} {
		t.Run(name, func(t *testing.T) {
			tc.subject.Never = []secrettest.Action{secrettest.Restore}
			tc.subject.Schedules = 100 // the default, whatever -rapid.checks says
			expect(t, tc.subject, tc.want)
		})
	}
}
